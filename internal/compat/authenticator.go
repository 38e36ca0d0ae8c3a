package compat

import (
	"cmp"
	"strconv"
)

func authenticator() peer {
	return peer{
		name: "aws-iam-authenticator token", programs: []string{"aws-iam-authenticator", "heptio-authenticator-aws"},
		commands: [][]string{{"token"}}, anyWords: true, translate: translateAuthenticator,
		syntax: func() syntax {
			return syntax{
				// Its feature gates concern its server. kubetoken caches with or without --cache.
				valued: "cluster-id role external-id session-name region config log-format log-verbosity " +
					"feature-gates",
				switches: "forward-session-name token-only cache",
				short: map[byte]string{
					'i': "cluster-id", 'r': "role", 'e': "external-id", 's': "session-name",
					'c': "config", 'l': "log-format", 'v': "log-verbosity",
				},
			}
		},
	}
}

func translateAuthenticator(flags values, getenv func(string) string) (Translation, error) {
	t := Translation{Args: []string{"eks"}, KeepArgs: flags.on("config")}
	t.Names = map[string]string{
		"--cluster": "--cluster-id", "--role-arn": "--role", "--profile": "AWS_PROFILE", "--ca-bundle": "AWS_CA_BUNDLE",
	}
	var file settings
	if flags.on("config") {
		var err error
		if file, err = readSettings(flags["config"]); err != nil {
			return t, err
		}
	}
	// A flag wins even when it is empty.
	setting := func(name, variable string) string {
		if value, given := flags[name]; given {
			return value
		}
		return cmp.Or(variable, file.get(name))
	}
	enabled := func(name string) bool {
		if _, given := flags[name]; given {
			return flags.on(name)
		}
		on, _ := strconv.ParseBool(file.get(name))
		return on
	}

	cluster := setting("cluster-id", getenv("KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID"))
	if cluster == "" {
		return t, usagef("no cluster is named by --cluster-id or KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID")
	}
	if enabled("forward-session-name") && setting("session-name", "") != "" {
		return t, usagef("give --forward-session-name or --session-name, not both")
	}
	t.addEKSCluster(cluster)
	t.add("region", setting("region", ""))
	// Without a role, the authenticator ignores what describes its session.
	if role := setting("role", getenv("DEFAULT_ROLE")); role != "" {
		t.add("role-arn", role, "external-id", setting("external-id", ""), "session-name", setting("session-name", ""))
		t.addSwitch("forward-session-name", enabled("forward-session-name"))
	} else if flags.on("external-id") || flags.on("session-name") || flags.on("forward-session-name") {
		// These flags take effect if a later run has DEFAULT_ROLE set, so they must be kept.
		t.KeepArgs = true
	}
	t.add("credential-chain", "sdk")
	if enabled("token-only") {
		t.add("output", "token")
	}
	return t, nil
}
