package compat

func gkePlugin() peer {
	return peer{
		name: "gke-gcloud-auth-plugin", programs: []string{"gke-gcloud-auth-plugin"}, commands: [][]string{{}},
		translate: translateGKEPlugin,
		syntax: func() syntax {
			return syntax{
				// The plugin reads --location and --cluster only with --use_edge_cloud.
				valued:   "account impersonate_service_account project location cluster " + klogValued,
				switches: "use_application_default_credentials use_edge_cloud version " + klogSwitches,
				short:    map[byte]string{'v': "v"},
				resolve:  eitherSeparator,
				refused: map[string]string{
					"use_edge_cloud": "Distributed Cloud Edge clusters take another kind of token",
					"version":        "it prints no token",
				},
			}
		},
	}
}

func translateGKEPlugin(flags values, _ func(string) string) (Translation, error) {
	t := Translation{Args: []string{"gke"}, Ignored: []string{"GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"}}
	if !flags.on("use_application_default_credentials") {
		t.add("login", "gcloud", "account", flags["account"], "project", flags["project"],
			"impersonate-service-account", flags["impersonate_service_account"])
		return t, nil
	}
	if flags.on("impersonate_service_account") {
		return t, usagef("the plugin ignores --impersonate_service_account beside --use_application_default_credentials, so it is unclear which identity is meant").
			WithHint("remove the flag to stay who you are, or use `gke --login adc --impersonate-service-account` to impersonate")
	}
	t.add("login", "adc")
	return t, nil
}
