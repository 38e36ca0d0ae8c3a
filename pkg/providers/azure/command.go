package azure

import (
	"context"
	"path"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func init() {
	source.Register(source.Definition{
		Name:  sourceName,
		Title: "Azure Kubernetes Service",
		Short: "A credential for Azure Kubernetes Service",
		Long: `Get a Microsoft Entra token for an AKS cluster.

Without --login, the identity is the one that Terraform's azurerm provider would
use: ARM_* variables in its order, then AZURE_* variables, then the Azure CLI.
--debug says which was chosen and why.

--cluster is needed only to look up the cluster's address, or to get the local
credential of a cluster that does not use Entra ID.`,
		Example: `  kubetoken aks
  kubetoken aks --login devicecode --tenant-id example.onmicrosoft.com
  kubetoken aks --cluster prod --resource-group platform --subscription 00000000-0000-0000-0000-000000000000`,
		Variables:    []string{"ARM_", "AZURE_", "AAD_", "AZURESUBSCRIPTION_"},
		Overrides:    overrides(),
		PlaceOptions: []string{"subscription", "resource-group"},
		Declare:      declare,
	})
}

func declare(set *source.OptionSet) source.Binding {
	var o Options
	set.String(&o.Login, "login",
		"`mode`: "+strings.Join(loginModes(), ", ")+" (default: chosen from the variables)").Short = "l"
	set.String(&o.TenantID, "tenant-id", "Entra tenant ID [ARM_TENANT_ID, AZURE_TENANT_ID]")
	set.String(
		&o.ClientID,
		"client-id",
		"client ID of an application or managed identity [ARM_CLIENT_ID, AZURE_CLIENT_ID]",
	)
	set.String(&o.ServerID, "server-id", "the token's audience (default: AKS's)")
	set.String(&o.Environment, "environment", "`cloud`: public, usgovernment or china [ARM_ENVIRONMENT]")
	set.String(&o.Cluster, "cluster", "cluster's name or resource ID", source.NamesCluster, source.OneCluster)
	set.String(&o.ResourceGroup, "resource-group", "cluster's resource group")
	set.String(&o.Subscription, "subscription",
		"cluster's subscription; also selects the Azure CLI's account [ARM_SUBSCRIPTION_ID]")
	set.String(&o.ClusterTenantID, "cluster-tenant-id",
		"fail unless the cluster trusts this Entra tenant", source.OneCluster)
	set.Bool(&o.Admin, "admin", "use the cluster's local administrator, not Entra ID")
	set.String(&o.Endpoint, "endpoint", "host name of a private cluster to use: public or private",
		source.ChoosesAddress)
	set.String(&o.ClientSecret, "client-secret",
		"client secret; other users can see arguments, so prefer ARM_CLIENT_SECRET", source.Secret)
	set.String(&o.ClientCertificate, "client-certificate",
		"PEM or PKCS#12 `file` with a certificate and its key [ARM_CLIENT_CERTIFICATE_PATH]", source.Path)
	set.String(&o.ClientCertificatePassword, "client-certificate-password",
		"password of --client-certificate; prefer ARM_CLIENT_CERTIFICATE_PASSWORD", source.Secret)
	set.String(&o.FederatedTokenFile, "federated-token-file",
		"`file` with an OIDC token [ARM_OIDC_TOKEN_FILE_PATH, AZURE_FEDERATED_TOKEN_FILE]", source.Path)
	set.String(&o.IdentityResourceID, "identity-resource-id", "resource ID of a managed identity")
	set.String(&o.ServiceConnectionID, "azure-pipelines-service-connection-id",
		"ID of the service connection [ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID]")
	set.String(&o.LoginHint, "login-hint", "`account` that a person must log in with")
	set.Bool(&o.AnyAccount, "any-account", "allow a login as another account than --login-hint")
	set.String(&o.RedirectURL, "redirect-url", "where the browser login listens, as http://localhost:PORT")
	set.String(&o.AuthorityHost, "authority-host", "Entra's `URL` [AZURE_AUTHORITY_HOST]")
	set.Bool(&o.DisableInstanceDiscovery, "disable-instance-discovery",
		"trust --authority-host without verifying it with the public cloud")
	set.String(&o.ARMEndpoint, "arm-endpoint", "Resource Manager's `URL`")
	unsupported := declareUnsupported(set)
	var subscriptions []string
	set.CommaList(&subscriptions, "subscriptions",
		"comma-separated `IDs` or names, or all (default: --subscription, else all)", source.Listing)

	return source.Binding{
		Place: func() source.Place { return placeOf(o) },
		Complete: map[string]func() []string{
			"login": loginModes, "environment": cloudNames, "endpoint": endpoints,
		},
		List: func(ctx context.Context, env source.Env, report func(source.Scope)) error {
			if err := unsupported(); err != nil {
				return err
			}
			o.Cache, o.Logger = env.Cache, env.Logger
			return list(ctx, o, subscriptions, report)
		},
		New: func(env source.Env) (credential.Source, error) {
			if err := unsupported(); err != nil {
				return nil, err
			}
			o.Cache, o.Logger = env.Cache, env.Logger
			return New(o)
		},
		Label: func() string {
			if name := strings.TrimSpace(o.Cluster); name != "" {
				return path.Base(name)
			}
			return ""
		},
		Pin: func() (source.Pins, error) {
			pinned, err := pins(o)
			// Subscription names are not unique across logins, so the ID replaces even a name that a flag gave.
			if id := pinned.Flags["subscription"]; id != "" && o.Subscription != "" {
				pinned.Resolved = map[string]string{"subscription": id}
			}
			return pinned, err
		},
	}
}

// declareUnsupported declares kubelogin's other flags, so that their users learn more than "unknown flag".
func declareUnsupported(set *source.OptionSet) func() error {
	var pop, legacy bool
	var claims, username, password string
	set.Bool(&pop, "pop-enabled", "", source.Hidden)
	set.String(&claims, "pop-claims", "", source.Hidden)
	set.String(&username, "username", "", source.Hidden)
	set.String(&password, "password", "", source.Hidden, source.Secret)
	set.Bool(&legacy, "legacy", "", source.Hidden)
	return func() error {
		switch {
		case pop || claims != "":
			return errProofOfPossession()
		case username != "" || password != "":
			return errPasswords()
		case legacy:
			return credential.Errorf(credential.Usage, "--legacy tokens, with an spn: audience, are not supported").
				WithHint("move the cluster to managed Entra integration with `az aks update --enable-aad`")
		}
		return nil
	}
}
