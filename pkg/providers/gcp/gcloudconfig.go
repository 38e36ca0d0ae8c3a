package gcp

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/ini"
	"github.com/kubetoken/kubetoken/internal/source"
)

const (
	activeConfigVariable = "CLOUDSDK_ACTIVE_CONFIG_NAME"
	maxGcloudFileSize    = 16 << 20
)

// gcloudConfig is gcloud's configuration, read without running gcloud.
type gcloudConfig struct {
	chosen    bool
	dir, name string
	account   source.Setting
	// blanked are the variables that gcloud is run with an empty value for.
	blanked []string
	// texts are the configuration's properties and then the installation's, in order of precedence.
	texts []string
	files []ini.File
	// err is set if a file exists but could not be read.
	err error
}

// gcloudConfig returns an empty configuration unless --login is gcloud.
func (g *gke) gcloudConfig() *gcloudConfig {
	c := &gcloudConfig{chosen: g.Login == loginGcloud, blanked: g.blankedVariables()}
	if !c.chosen {
		return c
	}
	dir := gcloudDir()
	if dir == "" {
		c.err = errors.New("there is no home folder")
		return c
	}
	c.dir, c.err = filepath.Abs(dir)
	c.name = cmp.Or(g.Configuration, source.Variable(activeConfigVariable).Value,
		strings.TrimSpace(c.readText(c.dir, "active_config")), "default")
	c.readProperties(c.dir, "configurations", "config_"+c.name)
	program, _ := exec.LookPath("gcloud")
	if installed, err := filepath.EvalSymlinks(program); err == nil && program != "" {
		c.readProperties(filepath.Dir(installed), "..", "properties")
	}
	c.account = cmp.Or(source.Flag("--account", g.Account), c.property("core", "account"))
	return c
}

// blankedVariables returns the variables that are set and that gcloud would use in place of --account.
// An account that the user names takes precedence over whatever the shell holds.
func (g *gke) blankedVariables() []string {
	return slices.DeleteFunc([]string{
		gcloudTokenVariable, "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
	}, func(name string) bool { return g.Account == "" || os.Getenv(name) == "" })
}

func gcloudDir() string { return cmp.Or(source.Variable(configVariable).Value, defaultConfigDir()) }

func gcloudConfigurations() (names []string) {
	files, _ := os.ReadDir(filepath.Join(gcloudDir(), "configurations"))
	for _, file := range files {
		if name, ok := strings.CutPrefix(file.Name(), "config_"); ok {
			names = append(names, name)
		}
	}
	return names
}

func (c *gcloudConfig) read(path ...string) []byte {
	data, err := host.ReadFile(filepath.Join(path...), maxGcloudFileSize)
	if !errors.Is(err, fs.ErrNotExist) {
		c.err = errors.Join(c.err, err)
	}
	return data
}

func (c *gcloudConfig) readText(path ...string) string {
	return string(host.CleanText(c.read(path...)))
}

func (c *gcloudConfig) readProperties(path ...string) {
	text := c.readText(path...)
	file, err := ini.Parse(text)
	c.texts, c.files, c.err = append(c.texts, text), append(c.files, file), errors.Join(c.err, err)
}

// property returns a gcloud property. As in gcloud, a variable takes precedence, even if it is empty.
func (c *gcloudConfig) property(section, name string) source.Setting {
	variable := propertyVariable(section, name)
	if slices.Contains(c.blanked, variable) {
		return source.Setting{}
	}
	if _, set := os.LookupEnv(variable); set && c.chosen {
		return source.Variable(variable)
	}
	for _, file := range c.files {
		if value, found := file.Section(section)[name]; found {
			// gcloud doubles each percent sign when it saves a value.
			return source.Flag("gcloud's "+section+"/"+name, strings.ReplaceAll(value, "%%", "%"))
		}
	}
	return source.Setting{}
}

func propertyVariable(section, name string) string {
	return strings.ToUpper("CLOUDSDK_" + section + "_" + name)
}

// credentialFile returns the JSON file that holds the login in use, or "" if there is none to read.
func (c *gcloudConfig) credentialFile() string {
	if override := c.property("auth", "credential_file_override"); override.Given() {
		return override.Value
	}
	if path := c.loginFile("adc.json"); exists(path) {
		return path
	}
	return ""
}

// loginFile returns a path in the copy of the account's login that gcloud keeps for gsutil and bq. A login writes that
// copy and a revoke removes it. The main store, credentials.db, is no use in a cache key, since every run rewrites it.
func (c *gcloudConfig) loginFile(name string) string {
	folder := strings.ReplaceAll(c.account.Value, ":", "")
	// gcloud puts a dot before the names that Windows reserves.
	if prefix, _, _ := strings.Cut(strings.ToUpper(folder), "."); runtime.GOOS == "windows" &&
		slices.Contains([]string{"CON", "PRN", "AUX", "NUL"}, prefix) {
		folder = "." + folder
	}
	return filepath.Join(c.dir, "legacy_credentials", folder, name)
}

// state returns every setting and file that decides gcloud's identity, except a federation's subject token.
func (c *gcloudConfig) state() ([]string, error) {
	state := slices.Concat(machineIdentity(), []string{c.dir, c.name}, c.texts)
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		name := strings.ToUpper(pair)
		if strings.HasPrefix(name, "CLOUDSDK_") || strings.HasPrefix(name, "GCE_METADATA_") {
			state = append(state, pair)
		}
	}
	for _, path := range []string{
		c.property("auth", "access_token_file").Value, c.credentialFile(), c.loginFile("private_key.p12"),
	} {
		state = append(state, string(c.read(path)))
	}
	return state, c.err
}
