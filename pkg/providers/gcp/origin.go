package gcp

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	adcVariable    = "GOOGLE_APPLICATION_CREDENTIALS"
	configVariable = "CLOUDSDK_CONFIG"
	adcFileName    = "application_default_credentials.json"
)

// Each holds a path or the JSON itself.
var terraformCredentialVariables = []string{"GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON"}

// origin is the location of credentials in JSON.
type origin struct {
	// variable is empty for the file that `gcloud auth application-default login` writes.
	variable string
	// One of path and inline is set.
	path, inline string
}

func findCredentials(mode string) (origin, bool) {
	names, dirs := []string{adcVariable}, []string{defaultConfigDir()}
	if mode == auto {
		names = slices.Concat(terraformCredentialVariables, names)
		// gcloud writes the file under CLOUDSDK_CONFIG. Google's plugin does not look there, so "adc" does not.
		dirs = []string{source.Variable(configVariable).Value, defaultConfigDir()}
	}
	if given := source.Variable(names...); given.Given() {
		if text := strings.TrimSpace(string(host.CleanText([]byte(given.Value)))); strings.HasPrefix(text, "{") {
			return origin{variable: given.Name, inline: text}, true
		}
		// Without a home folder, reading the path says that it is missing.
		path, _ := host.ExpandPath(given.Value)
		return origin{variable: given.Name, path: path}, true
	}
	for _, dir := range dirs {
		if dir == "" {
			continue
		}
		// A file that exists but is unreadable must cause an error, and not a fallback to another identity.
		path := filepath.Join(dir, adcFileName)
		if _, err := os.Lstat(path); err == nil || (errors.Is(err, fs.ErrPermission) && exists(dir)) {
			return origin{path: path}, true
		}
	}
	return origin{}, false
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// defaultConfigDir is gcloud's folder when CLOUDSDK_CONFIG is unset, or "" without a home.
func defaultConfigDir() string {
	if appData := os.Getenv("APPDATA"); runtime.GOOS == "windows" && appData != "" {
		return filepath.Join(appData, "gcloud")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".config", "gcloud")
}

// isPath reports false for a value that could be a damaged or encoded key, which must not be shown.
func (o origin) isPath() bool {
	return o.path != "" && (filepath.IsAbs(o.path) || strings.EqualFold(filepath.Ext(o.path), ".json") ||
		exists(o.path))
}

func (o origin) String() string {
	switch {
	case o.variable == "":
		return o.path
	case o.isPath():
		return o.path + " (" + o.variable + ")"
	}
	return o.variable
}

func (o origin) read() ([]byte, error) {
	switch {
	case o.inline != "" && o.variable == adcVariable:
		return nil,
			credential.Errorf(credential.Malformed, "%s holds JSON, and must hold the path of a file", adcVariable).
				WithHint("put the JSON in GOOGLE_CREDENTIALS, or save it to a file")
	case o.inline != "":
		return []byte(o.inline), nil
	case !o.isPath():
		redact.Add(o.path)
		return nil,
			credential.Errorf(credential.Malformed, "%s is neither a JSON object nor the path of a file", o.variable).
				WithHint("check the path; a key must not be in base64 or wrapped in quotes")
	}
	data, err := host.ReadSecret("the credentials file "+o.String(), o.path)
	return host.CleanText(data), err
}
