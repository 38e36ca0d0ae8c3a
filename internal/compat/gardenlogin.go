package compat

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
)

func gardenlogin() peer {
	return peer{
		name: "gardenlogin get-client-certificate", programs: []string{"gardenlogin", "kubectl-gardenlogin", "kubectl"},
		commands:  [][]string{{"get-client-certificate"}, {"gardenlogin", "get-client-certificate"}},
		translate: translateGardenlogin,
		syntax: func() syntax {
			return syntax{
				valued: "name namespace garden-cluster-identity expiration-seconds access-level config " +
					"certificate-cache-dir " + klogValued,
				switches: klogSwitches,
				short:    map[byte]string{'v': "v"},
				resolve:  eitherSeparator,
			}
		},
	}
}

// translateGardenlogin leaves the cluster's extension, and the list of gardens, to the gardener source.
func translateGardenlogin(flags values, getenv func(string) string) (Translation, error) {
	t := Translation{Args: []string{"gardener"}, Names: map[string]string{
		"--shoot": "--name", "--garden": "--garden-cluster-identity", "--garden-config": "--config",
		"--access": "--access-level", "--duration": "--expiration-seconds",
	}}
	// gardenlogin has no equivalent of these flags.
	for _, flag := range []string{"--kubeconfig", "--context", "--project", "--in-cluster"} {
		t.Names[flag] = "`kubetoken gardener " + flag + "`"
	}
	file, err := gardenloginSettings(flags["config"], getenv)
	if err != nil {
		return t, err
	}
	setting := func(name string) string {
		given := cmp.Or(flags[name], getenv("GL_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))))
		t.KeepArgs = t.KeepArgs || given == "" && file.get(name) != ""
		return cmp.Or(given, file.get(name))
	}
	seconds := cmp.Or(setting("expiration-seconds"), "900")
	if _, err := strconv.ParseUint(seconds, 10, 32); err != nil && !isPlaceholder(seconds) {
		return t, usagef("--expiration-seconds takes a whole number")
	}
	access := cmp.Or(setting("access-level"), "auto")
	if !listed("auto admin viewer", access) && !isPlaceholder(access) {
		return t, usagef("--access-level must be auto, admin or viewer")
	}
	t.add("shoot", setting("name"), "namespace", setting("namespace"), "garden", setting("garden-cluster-identity"),
		"garden-config", flags["config"], "access", access, "duration", seconds+"s")
	return t, nil
}

// gardenloginSettings reads the file in which any flag can be given a default, accessLevel among them.
func gardenloginSettings(named string, getenv func(string) string) (settings, error) {
	home := cmp.Or(getenv("HOME"), getenv("USERPROFILE"))
	expand := func(path string) string {
		if rest, ok := strings.CutPrefix(filepath.ToSlash(path)+"/", "~/"); ok {
			return filepath.Join(home, rest)
		}
		return path
	}
	if named != "" {
		return readSettings(expand(named))
	}
	for _, path := range host.GardenConfigPaths(getenv) {
		if home == "" && expand(path) != path {
			continue
		}
		if file, err := readSettings(expand(path)); !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
	}
	return settings{}, nil
}
