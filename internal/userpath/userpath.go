// Package userpath reads paths as people type them.
package userpath

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Expand reads a leading ~ as the home folder. No shell does that in --flag=~/file,
// or for an exec plugin's arguments and variables. With an error it returns path as it is.
func Expand(path string) (string, error) {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok || (rest != "" && !os.IsPathSeparator(rest[0])) {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path, credential.Errorf(credential.NoCredentials, "cannot find %s: %w", path, err).WithHint("give the file's full path")
	}
	return filepath.Join(home, rest), nil
}

// DefaultKubeconfig returns the file that kubectl reads when none is named, for Expand.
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

// Abs expands path and makes it absolute.
func Abs(path string) (string, error) {
	path, err := Expand(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
