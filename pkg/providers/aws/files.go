package aws

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/ini"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	maxConfigSize    = 16 << 20
	maxTokenFileSize = 1 << 20
)

// sharedFiles are the config file and the credentials file, as the AWS CLI reads them.
type sharedFiles struct {
	configPath, credentialsPath string

	inConfig, inCredentials map[string]settings
	ssoSessions, services   map[string]settings

	// unreadable is reported only when the file could decide who signs.
	unreadable error
}

type settings = ini.Settings

// pathIn returns the path in a variable, or fallback if the variable is unset.
// As in the AWS CLI, a variable that is set but empty means that there is no file.
func pathIn(variable, fallback string) string {
	if path, set := os.LookupEnv(variable); set {
		return strings.TrimSpace(path)
	}
	return fallback
}

func readSharedFiles() (*sharedFiles, error) {
	f := &sharedFiles{
		configPath:      expandPath(pathIn("AWS_CONFIG_FILE", "~/.aws/config")),
		credentialsPath: expandPath(pathIn("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")),
		inConfig:        map[string]settings{}, inCredentials: map[string]settings{},
		ssoSessions: map[string]settings{}, services: map[string]settings{},
	}
	config, err := f.read(f.configPath)
	if err != nil {
		return f, err
	}
	for _, section := range config {
		parts, _ := host.SplitPOSIX(section.Name)
		switch {
		case section.Name == "default":
			f.inConfig["default"] = section.Settings
		case len(parts) != 2:
		case strings.HasPrefix(section.Name, "profile"):
			f.inConfig[parts[1]] = section.Settings
		case strings.HasPrefix(section.Name, "sso-session"):
			f.ssoSessions[parts[1]] = section.Settings
		case strings.HasPrefix(section.Name, "services"):
			f.services[parts[1]] = section.Settings
		}
	}
	credentials, err := f.read(f.credentialsPath)
	for _, section := range credentials {
		f.inCredentials[section.Name] = section.Settings
	}
	return f, err
}

func (f *sharedFiles) read(path string) (ini.File, error) {
	sections, err := readINI(path)
	if _, failed := errors.AsType[*fs.PathError](err); failed {
		f.unreadable = cmp.Or(f.unreadable, err)
		return nil, nil
	}
	return sections, err
}

// checkPaths reports a variable that holds a file's content in place of its path. It is called only to explain another
// failure, because a missing file is not an error.
func (f *sharedFiles) checkPaths() error {
	return cmp.Or(host.CheckPath(f.configPath), host.CheckPath(f.credentialsPath))
}

// readINI treats anything but a regular file, such as /dev/null, as no file. The AWS CLI does the same.
func readINI(path string) (ini.File, error) {
	if !isRegularFile(path) {
		return nil, nil
	}
	text, err := host.ReadText(path, maxConfigSize)
	if err != nil {
		return nil, credential.Errorf(credential.Malformed, "%w", err)
	}
	sections, err := ini.Parse(string(text))
	if err != nil {
		return nil, credential.Errorf(credential.Malformed, "%s: %w", path, err).WithHint("correct the file")
	}
	return sections, nil
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// profile holds a profile's settings from both files. The credentials file takes precedence.
type profile struct {
	name string
	settings
	// ssoSession is the section that sso_session names, or nil. serviceEndpoints
	// holds the URLs, by service, of the section that services names.
	ssoSession, serviceEndpoints settings
}

func (f *sharedFiles) hasProfile(name string) bool {
	return f.inConfig[name] != nil || f.inCredentials[name] != nil
}

func (f *sharedFiles) profile(name string) profile {
	p := profile{name: name, settings: settings{}, serviceEndpoints: settings{}}
	maps.Copy(p.settings, f.inConfig[name])
	maps.Copy(p.settings, f.inCredentials[name])
	p.ssoSession = f.ssoSessions[p.settings["sso_session"]]
	for id, nested := range f.services[p.settings["services"]] {
		p.serviceEndpoints[id] = ini.Pairs(nested)["endpoint_url"]
	}
	return p
}

func (p profile) setting(key string) source.Setting {
	return source.Flag(key+" in profile "+p.name, p.settings[key])
}

func (p profile) malformed(format string, args ...any) *credential.Error {
	return credential.Errorf(credential.Malformed, "profile %q "+format, append([]any{p.name}, args...)...)
}

// readToken reads a file that holds one secret. setting names the file's origin in errors.
func readToken(setting, path string) (string, error) {
	data, err := host.ReadSecret(setting+" ("+path+")", expandPath(path))
	token := strings.TrimSpace(string(host.CleanText(data)))
	if err == nil && token == "" {
		err = credential.Errorf(credential.NoCredentials, "%s: %s is empty", setting, path)
	}
	return token, err
}
