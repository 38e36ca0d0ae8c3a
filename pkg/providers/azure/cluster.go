package azure

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// localLife is the longest lifetime that is reported for a local credential, so that a client notices a rotation.
const localLife = time.Hour

// managedCluster is what one call learns of a cluster.
type managedCluster struct {
	*resourceManager
	id clusterID

	// These are nil until fetched.
	described *clusterProperties
	listed    *kubeconfig.Untrusted
	// listedAudience is from the exec plugin in the listed kubeconfig, if it has one.
	listedAudience audience
}

// managedCluster chooses the login, and completes the cluster's ID. It makes no request.
func (a *aks) managedCluster() (*managedCluster, error) {
	l, err := a.login()
	if err != nil {
		return nil, err
	}
	id, err := a.cluster.complete(l.account)
	return &managedCluster{resourceManager: a.resourceManager(l), id: id}, err
}

func (m *managedCluster) requestURL(action string, query url.Values) string {
	query.Set("api-version", clustersVersion)
	return m.url + m.id.path() + action + "?" + query.Encode()
}

func (m *managedCluster) credential(ctx context.Context) (credential.Credential, error) {
	if m.options.Admin {
		return m.localCredential(ctx)
	}
	wanted, err := m.cachedAudience(ctx)
	if err != nil {
		return credential.Credential{}, err
	}
	if wanted.serverID == "" {
		return m.localCredential(ctx)
	}
	return m.tokenFor(ctx, wanted)
}

// localCredential lasts for years and is an administrator's, so it is never stored.
func (m *managedCluster) localCredential(ctx context.Context) (credential.Credential, error) {
	if err := m.list(ctx); err != nil {
		return credential.Credential{}, err
	}
	cred, err := m.listed.Credential("")
	if credential.KindOf(err) == credential.NoCredentials {
		return cred, credential.Errorf(credential.NoCredentials, "in the kubeconfig from Resource Manager, %w", err).
			WithHint("run `az aks rotate-certs`")
	}
	if err != nil {
		return cred, errBadListing(err)
	}
	if time.Until(cred.Expiry) > localLife {
		cred.Expiry = time.Now().Add(localLife)
	}
	return cred, nil
}

func (m *managedCluster) find(ctx context.Context) (source.Found, error) {
	if err := m.list(ctx); err != nil {
		return source.Found{}, err
	}
	cluster, err := m.listed.Cluster("")
	if err != nil {
		return source.Found{}, errBadListing(err)
	}
	wanted, err := m.fetchAudience(ctx)
	if err != nil {
		return source.Found{}, err
	}
	// The tenant stays as the login spells it, because that spelling is in the key of a saved login.
	tenant := cmp.Or(m.login.tenant, m.tenant())
	pins := map[string]string{"subscription": m.id.subscription}
	if tenant != "" {
		pins["tenant-id"] = tenant
	}
	if wanted.tenant != "" && !strings.EqualFold(wanted.tenant, tenant) {
		pins["cluster-tenant-id"] = wanted.tenant
	}
	return source.Found{
		Cluster: cluster, OtherAddresses: m.described.hostNames(), Pins: pins, Unfinished: m.described.unfinished(),
		PrivateEndpoint: m.described.Access.Private,
	}, nil
}

func errBadListing(cause error) error {
	// The cause's hint would be for someone who wrote the kubeconfig.
	return credential.Errorf(credential.Unavailable, "in the kubeconfig from Resource Manager, %s", cause.Error()).
		WithHint("check --arm-endpoint, or try again")
}

type clusterProperties struct {
	ProvisioningState    string                `json:"provisioningState"`
	PowerState           struct{ Code string } `json:"powerState"`
	FQDN                 string                `json:"fqdn"`
	PrivateFQDN          string                `json:"privateFQDN"`
	PortalFQDN           string                `json:"azurePortalFQDN"`
	DisableLocalAccounts bool                  `json:"disableLocalAccounts"`
	Version              string                `json:"currentKubernetesVersion"`
	Access               struct {
		// Private is also true of a cluster with a public name, which resolves to a private address.
		Private bool `json:"enablePrivateCluster"`
	} `json:"apiServerAccessProfile"`
	AADProfile *struct {
		AzureRBAC   bool   `json:"enableAzureRBAC"`
		ServerAppID string `json:"serverAppID"`
		TenantID    string `json:"tenantID"`
	} `json:"aadProfile"`
}

func (p clusterProperties) hostNames() []string {
	return slices.DeleteFunc([]string{p.FQDN, p.PrivateFQDN, p.PortalFQDN}, func(name string) bool {
		return name == ""
	})
}

// describe fails unless the cluster can be used.
// For a role that may only list credentials, it returns empty properties and no error.
func (m *managedCluster) describe(ctx context.Context) (clusterProperties, error) {
	if m.described != nil {
		return *m.described, nil
	}
	resource, err := callARM[struct{ Properties clusterProperties }](ctx, m.resourceManager, http.MethodGet,
		m.requestURL("", url.Values{}), m.explain)
	if errors.Is(err, errForbidden) {
		m.log.Debug("the cluster's state cannot be read", "reason", err)
		err = nil
	} else if err == nil {
		err = resource.Properties.check(m.options.Admin)
	}
	if err == nil {
		m.described = &resource.Properties
	}
	return resource.Properties, err
}

// list fetches the kubeconfig, the only place where Resource Manager gives the CA.
func (m *managedCluster) list(ctx context.Context) error {
	if _, err := m.describe(ctx); err != nil || m.listed != nil {
		return err
	}
	action, query := "/listClusterUserCredential", url.Values{"format": {"exec"}}
	if m.options.Admin {
		action, query = "/listClusterAdminCredential", url.Values{}
	}
	if m.options.Endpoint != "" {
		query.Set("server-fqdn", m.options.Endpoint)
	}
	listing, err := callARM[struct{ Kubeconfigs []struct{ Value []byte } }](ctx, m.resourceManager, http.MethodPost,
		m.requestURL(action, query), m.explain)
	if err != nil {
		return err
	}
	if len(listing.Kubeconfigs) == 0 {
		return errBadListing(errors.New("there is no kubeconfig"))
	}
	text := listing.Kubeconfigs[0].Value
	if m.listed, err = kubeconfig.ParseUntrusted(text); err != nil {
		return errBadListing(err)
	}
	m.listedAudience = pluginAudience(text)
	return nil
}
