package azure

import (
	"cmp"
	"log/slog"
	"net/url"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Options choose an identity and, optionally, a cluster. The zero value logs in
// as the azurerm provider would. A field that is set overrides any variable.
type Options struct {
	// Login is spn, workloadidentity, azurepipelines, msi, azurecli, azd,
	// devicecode or interactive. If empty, the other fields and the variables decide.
	Login    string
	TenantID string
	// ClientID is an application or a user-assigned managed identity.
	ClientID string
	// ServerID is the token's audience. The default is AKS's.
	ServerID string

	ClientSecret string
	// ClientCertificate is the path of a PEM or PKCS#12 file with a certificate and its RSA key.
	ClientCertificate         string
	ClientCertificatePassword string
	// FederatedTokenFile holds an OIDC token. It is read again on every call.
	FederatedTokenFile string
	// IdentityResourceID names a user-assigned managed identity in place of ClientID.
	IdentityResourceID string
	// ServiceConnectionID is an Azure Pipelines service connection.
	ServiceConnectionID string
	// LoginHint is the account that a person must log in with. Each has a saved login of its own.
	LoginHint string
	// AnyAccount makes LoginHint a suggestion, as it is for kubelogin. An email alias needs it.
	AnyAccount bool
	// RedirectURL is http://localhost:PORT, where the browser login listens.
	RedirectURL string

	// Cluster is a name, with ResourceGroup, or a whole resource ID.
	Cluster       string
	ResourceGroup string
	// Subscription holds the cluster, and picks among the Azure CLI's accounts.
	Subscription string
	// ClusterTenantID is the tenant whose tokens the cluster must take. Resource Manager says which that is.
	ClusterTenantID string
	// Admin asks for the cluster's local administrator in place of an Entra token.
	Admin bool
	// Endpoint is public or private: which name of a private cluster to use.
	Endpoint string

	// Environment is public, usgovernment or china, or the Azure CLI's name for one of them.
	Environment string
	// AuthorityHost and ARMEndpoint replace the cloud's Entra and Resource Manager URLs.
	AuthorityHost string
	ARMEndpoint   string
	// DisableInstanceDiscovery trusts AuthorityHost without asking the public cloud about it.
	DisableInstanceDiscovery bool

	// Cache may be nil.
	Cache *cache.Cache
	// Logger, which may be nil, logs each step at debug level.
	Logger *slog.Logger
}

// needsCloud is false if no cluster is looked up, and Entra's URL comes from a flag or is left to another program.
func (o *Options) needsCloud() bool {
	delegated := o.Login == modeCLI || o.Login == modeDeveloperCLI || o.Login == modeManaged
	return o.Cluster != "" || (!delegated && o.AuthorityHost == "")
}

func (o *Options) tidy() {
	for _, field := range []*string{
		&o.Login, &o.TenantID, &o.ClientID, &o.ServerID, &o.ClientSecret, &o.IdentityResourceID,
		&o.ServiceConnectionID, &o.LoginHint, &o.RedirectURL, &o.Cluster, &o.ResourceGroup, &o.Subscription,
		&o.ClusterTenantID, &o.Endpoint, &o.Environment, &o.AuthorityHost, &o.ARMEndpoint,
	} {
		*field = strings.TrimSpace(*field)
	}
	o.Login, o.Endpoint = strings.ToLower(o.Login), strings.ToLower(o.Endpoint)
	o.ServerID = strings.TrimSuffix(o.ServerID, defaultScope)
}

func (o *Options) check() error {
	switch {
	case o.Login == "ropc":
		return source.About("login", errPasswords())
	case !web.IsPlainName(o.ServerID, "-._:/"):
		return source.BadOption("server-id", "--server-id must be an application ID or its URI", "")
	case !web.IsPlainName(o.Subscription, "-._ "):
		return source.BadOption("subscription", "--subscription holds a character that is not allowed",
			"give the subscription's ID")
	case o.ClientID != "" && o.IdentityResourceID != "":
		return source.BadOption("identity-resource-id", "--client-id and --identity-resource-id both name an identity",
			"give one of them")
	case o.Cluster == "" && (o.Admin || o.ResourceGroup != "" || o.Endpoint != ""):
		return source.BadOption("cluster", "--admin, --resource-group and --endpoint need --cluster", "")
	case o.ClusterTenantID != "" && (o.Cluster == "" || !isGUID(o.ClusterTenantID)):
		return source.BadOption("cluster-tenant-id",
			"--cluster-tenant-id needs --cluster, and must be a tenant's GUID", "")
	case o.RedirectURL != "" && !isLocalRedirect(o.RedirectURL):
		return source.BadOption("redirect-url", "--redirect-url must be http://localhost:PORT", "")
	}
	return cmp.Or(source.CheckChoice("login", o.Login, loginModes()),
		source.CheckChoice("endpoint", o.Endpoint, endpoints()),
		source.About("tenant-id", checkID(source.Flag("--tenant-id", o.TenantID))),
		source.About("client-id", checkClientID(source.Flag("--client-id", o.ClientID))))
}

func endpoints() []string { return []string{"public", "private"} }

func isLocalRedirect(raw string) bool {
	u, err := url.Parse(raw)
	return err == nil && u.Scheme == "http" && web.IsLoopback(u.Hostname())
}

func errPasswords() error {
	return credential.Errorf(credential.Usage, "logging in with a user name and password is not supported").
		WithHint("use --login devicecode for a person, or a service principal for a pipeline")
}
