package host

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// CheckPath refuses a value that is a file's content or a secret, where a path was expected. The error leaves the value
// out, and names the variable that holds it, if there is one. ExpandPath, AbsPath and the functions that read a file
// call CheckPath. For a list of paths, call it before the list is split.
func CheckPath(path string) error {
	kind := cmp.Or(redact.Content(path), redact.Content(filepath.Base(path)))
	if kind == "" {
		return nil
	}
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	redact.Add(path)
	return credential.Errorf(credential.Usage, "%s is content (%s), not a path", placeOf(path), kind).
		WithHint("save it in a file, and give that file's path")
}

func placeOf(value string) string {
	var names []string
	for _, variable := range os.Environ() {
		if name, held, _ := strings.Cut(variable, "="); strings.TrimSpace(held) == strings.TrimSpace(value) {
			names = append(names, name)
		}
	}
	return cmp.Or(strings.Join(names, " or "), "the value")
}

// ExpandPath replaces a leading ~ with the home folder. No shell does that in --flag=~/file, or in an exec plugin's
// arguments and variables. With an error, it returns path unchanged.
func ExpandPath(path string) (string, error) {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok || (rest != "" && !os.IsPathSeparator(rest[0])) {
		return path, CheckPath(path)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path, credential.Errorf(credential.NoCredentials, "cannot find %s: %w", path, err).
			WithHint("give the file's full path")
	}
	return filepath.Join(home, rest), nil
}

// DefaultKubeconfig returns the file that kubectl reads when none is named, for ExpandPath.
func DefaultKubeconfig() string {
	// On Windows kubectl looks in HOME, which Git Bash sets, before the profile folder.
	if home := os.Getenv("HOME"); runtime.GOOS == "windows" && home != "" {
		path := filepath.Join(home, ".kube", "config")
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return "~/.kube/config"
}

// AbsPath expands path and makes it absolute.
func AbsPath(path string) (string, error) {
	path, err := ExpandPath(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// GardenConfigPaths are in gardenlogin's order: its own file, and then gardenctl's. They may start with ~.
func GardenConfigPaths(getenv func(string) string) []string {
	var paths []string
	add := func(name string, dirs ...string) {
		for _, dir := range slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" }) {
			for _, extension := range []string{".json", ".yaml", ".yml"} {
				paths = append(paths, filepath.Join(dir, name+extension))
			}
		}
	}
	add(cmp.Or(getenv("GL_CONFIG_NAME"), "gardenlogin"), getenv("GL_HOME"), "~/.garden")
	add(cmp.Or(getenv("GCTL_CONFIG_NAME"), "gardenctl-v2"), getenv("GL_HOME"), "~/.garden", getenv("GCTL_HOME"))
	return paths
}
