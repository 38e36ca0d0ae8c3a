package gcp

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Options choose an identity and, if it is to be found by name, a cluster. All may be empty.
type Options struct {
	// Cluster is a name, an ID (projects/P/locations/L/clusters/NAME), or the
	// context name that gcloud gives a cluster (gke_P_L_NAME).
	Cluster string
	// Location is a region or zone. It defaults to GOOGLE_REGION or GOOGLE_ZONE.
	Location string
	// Project defaults to GOOGLE_PROJECT and its aliases, then with Login "gcloud" to gcloud's current project.
	Project string
	// Endpoint is "public", "private", "dns", or by default "auto", which selects the same endpoint as gcloud.
	Endpoint string

	// Login is "adc" for Application Default Credentials alone, "gcloud" for
	// gcloud's own login, or by default "auto": the order of Terraform's google provider.
	Login string
	// Account and Configuration choose among gcloud's logins, and imply Login "gcloud".
	Account       string
	Configuration string
	// ImpersonateServiceAccount is a comma-separated list of any delegates, followed by the service account's email
	// address. It defaults to GOOGLE_IMPERSONATE_SERVICE_ACCOUNT.
	ImpersonateServiceAccount string

	// Cache, if set, shares tokens between processes.
	Cache *cache.Cache
	// Logger, if set, logs each step at debug level.
	Logger *slog.Logger
}

const (
	sourceName = "gke"
	auto       = "auto"

	loginADC    = "adc"
	loginGcloud = "gcloud"

	impersonationVariable = "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"
)

type gke struct {
	Options
	name clusterName
	// chain ends with the service account to act as. It is empty without impersonation.
	chain []string
}

// New checks the options. It reads no credentials and makes no request.
func New(options Options) (credential.Source, error) {
	g, err := newGKE(options)
	if err != nil {
		return nil, err
	}
	return g, nil
}

func newGKE(options Options) (g *gke, err error) {
	g = &gke{Options: options}
	g.Logger = cmp.Or(g.Logger, slog.New(slog.DiscardHandler))
	g.Endpoint, g.Login = cmp.Or(fold(g.Endpoint), auto), cmp.Or(fold(g.Login), auto)
	if err := cmp.Or(source.CheckChoice("endpoint", g.Endpoint, endpoints()),
		source.CheckChoice("login", g.Login, logins()), g.checkGcloudOptions()); err != nil {
		return nil, err
	}
	if g.name, err = parseClusterName(options.Cluster, options.Location, options.Project); err != nil {
		return nil, err
	}
	impersonate := source.Flag("--impersonate-service-account", g.ImpersonateServiceAccount)
	if g.chain, err = parseChain(cmp.Or(impersonate, source.Variable(impersonationVariable))); impersonate.Given() {
		err = source.About("impersonate-service-account", err)
	}
	return g, err
}

// Credential returns an access token for the chosen identity.
func (g *gke) Credential(ctx context.Context) (credential.Credential, error) {
	caller, err := g.caller(ctx)
	if err != nil {
		return credential.Credential{}, err
	}
	return g.token(ctx, caller)
}

func logins() []string { return []string{auto, loginADC, loginGcloud} }

func endpoints() []string { return []string{auto, endpointPublic, endpointPrivate, endpointDNS} }

// isName is like web.IsPlainName, but refuses an empty or very long name.
func isName(text, extra string) bool {
	const maxLength = 512
	return text != "" && len(text) <= maxLength && web.IsPlainName(text, extra)
}
