package compat

import (
	"cmp"
	"strconv"
	"strings"
)

func gardenlogin() peer {
	return peer{
		name: "gardenlogin get-client-certificate", programs: []string{"gardenlogin", "kubectl-gardenlogin", "kubectl"},
		commands:  [][]string{{"get-client-certificate"}, {"gardenlogin", "get-client-certificate"}},
		translate: translateGardenlogin,
		syntax: func() syntax {
			return syntax{
				valued:   "name namespace garden-cluster-identity expiration-seconds access-level config certificate-cache-dir " + klogValued,
				switches: klogSwitches,
				short:    map[byte]string{'v': "v"},
				resolve:  eitherSeparator,
			}
		},
	}
}

func translateGardenlogin(flags values, getenv func(string) string) (Translation, error) {
	setting := func(name string) string {
		return cmp.Or(flags[name], getenv("GL_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))))
	}
	t := Translation{Args: []string{"gardener"}}
	t.add("shoot", setting("name"), "namespace", setting("namespace"), "garden", setting("garden-cluster-identity"),
		"garden-config", flags["config"], "access", cmp.Or(setting("access-level"), "auto"))
	seconds := cmp.Or(setting("expiration-seconds"), "900")
	if _, err := strconv.ParseUint(seconds, 10, 31); err != nil {
		return t, usagef("--expiration-seconds takes a whole number")
	}
	t.add("duration", seconds+"s")
	return t, nil
}
