package gcp

import (
	"context"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func init() {
	source.Register(source.Definition{
		Name:  sourceName,
		Title: "Google Kubernetes Engine",
		Short: "A token for Google Kubernetes Engine",
		Long: `Get a Google access token for GKE, with no need for gcloud or its plugin.

Credentials are found in the same order as in Terraform's google provider:
GOOGLE_OAUTH_ACCESS_TOKEN, GOOGLE_CREDENTIALS, GOOGLE_APPLICATION_CREDENTIALS,
the application-default login, then the metadata server. For the account of
"gcloud auth login", add --login gcloud.

One token works for every cluster. Name a cluster only for commands that need
its address, such as kubeconfig and wait.`,
		Example: `  kubetoken gke
  kubetoken gke --login gcloud --account ada@example.com
  kubetoken gke --impersonate-service-account deploy@shop.iam.gserviceaccount.com
  kubetoken kubeconfig gke --cluster prod --location europe-west1 --project shop`,
		Variables:    []string{"GOOGLE_", "GCLOUD_", "GCE_", "CLOUDSDK_"},
		Overrides:    overrides(),
		PlaceOptions: []string{"project", "location"},
		Declare:      declare,
	})
}

func declare(set *source.OptionSet) source.Binding {
	var o Options
	set.String(&o.Cluster, "cluster", "cluster's name, or projects/P/locations/L/clusters/NAME",
		source.NamesCluster, source.OneCluster)
	set.String(&o.Location, "location", "cluster's region or zone [GOOGLE_REGION, GOOGLE_ZONE]")
	set.String(&o.Project, "project", "cluster's project ID [GOOGLE_PROJECT]")
	set.String(&o.Endpoint, "endpoint", "address to connect to: auto, public, private or dns (default auto)",
		source.ChoosesAddress)
	set.String(&o.Login, "login", "where credentials come from: auto, adc or gcloud (default auto)")
	set.String(&o.Account, "account", "gcloud account to use; implies --login gcloud")
	set.String(&o.Configuration, "configuration", "gcloud configuration to use; implies --login gcloud")
	set.String(&o.ImpersonateServiceAccount, "impersonate-service-account",
		"service account to act as, after any comma-separated delegates ["+impersonationVariable+"]")
	var projects []string
	set.CommaList(&projects, "projects", "comma-separated `IDs` of the projects to list", source.Listing)
	return source.Binding{
		New: func(env source.Env) (credential.Source, error) {
			o.Cache, o.Logger = env.Cache, env.Logger
			return New(o)
		},
		Label: func() string { return label(o) },
		Pin:   func() (source.Pins, error) { return pins(o) },
		Place: func() source.Place {
			name, err := parseClusterName(o.Cluster, o.Location, o.Project)
			if err != nil {
				return source.Place{}
			}
			return source.Place{Account: name.project, Area: name.location, Name: name.cluster}
		},
		List: func(ctx context.Context, env source.Env, report func(source.Scope)) error {
			o.Cache, o.Logger = env.Cache, env.Logger
			g, err := newGKE(o)
			if err != nil {
				return err
			}
			return g.list(ctx, projects, report)
		},
		Complete: map[string]func() []string{
			"login": logins, "endpoint": endpoints, "configuration": gcloudConfigurations,
		},
	}
}

func label(o Options) string {
	g, err := newGKE(o)
	if err != nil {
		return ""
	}
	if _, err := g.fullName(); err != nil {
		return ""
	}
	return g.name.cluster
}
