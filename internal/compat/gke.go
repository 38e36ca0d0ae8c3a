package compat

import "strings"

// GKEPlugin is the only peer that usually runs without arguments, so kubetoken cannot recognise it by them.
const GKEPlugin = "gke-gcloud-auth-plugin"

func gkePlugin() peer {
	return peer{
		name: GKEPlugin, programs: []string{GKEPlugin},
		// The plugin ignores a value that is set apart from its switch.
		commands:  [][]string{{}, {"true"}, {"false"}},
		translate: translateGKEPlugin,
		syntax: func() syntax {
			return syntax{
				// The plugin reads --location and --cluster only with --use_edge_cloud.
				valued: "account impersonate_service_account project location cluster " +
					"alsologtostderrthreshold " + klogValued,
				switches: "use_application_default_credentials use_edge_cloud version " +
					"legacy_stderr_threshold_behavior " + klogSwitches,
				short:   map[byte]string{'v': "v"},
				resolve: eitherSeparator,
				refused: map[string]string{
					"use_edge_cloud": "Distributed Cloud Edge clusters take another kind of token",
					"version":        "it prints no token",
				},
			}
		},
	}
}

// translateGKEPlugin drops --account and --impersonate_service_account wherever the plugin ignores them,
// so that the identity stays the same.
func translateGKEPlugin(flags values, getenv func(string) string) (Translation, error) {
	t := Translation{
		Args: []string{"gke"}, Ignored: []string{"GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"},
		Names: map[string]string{"--impersonate-service-account": "--impersonate_service_account"},
	}
	if flags.on("use_application_default_credentials") {
		t.add("login", "adc")
		return t, nil
	}
	account := flags["account"]
	if getenv("CLOUDSDK_AUTH_ACCESS_TOKEN")+getenv("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE")+
		getenv("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE") != "" {
		account = ""
	}
	t.add("login", "gcloud", "account", account, "project", flags["project"])
	if getenv("CLOUDSDK_AUTH_ACCESS_TOKEN") == "" {
		t.add("impersonate-service-account", flags["impersonate_service_account"])
	}
	return t, nil
}

// MayBeGKEPlugin reports whether the arguments name no source or peer, and Google's plugin would accept them. That is
// only enough for a hint: acting on it would send a Google token to any cluster whose entry lacks arguments.
func MayBeGKEPlugin(args []string) bool {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return false
	}
	_, err := Translate(GKEPlugin, args, func(string) string { return "" })
	return err == nil
}
