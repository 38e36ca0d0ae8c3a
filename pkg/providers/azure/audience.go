package azure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// An audience entry holds the server ID that a cluster takes, or nothing if it has no Entra integration.
	// A space and the cluster's tenant follow if that is not the login's.
	audienceFormat = "audience 1"
	audienceLife   = time.Hour
)

// audience says which tokens a cluster accepts. It is zero for a cluster without Entra integration.
type audience struct {
	serverID string
	// tenant may be empty. It need not be the subscription's, nor the login's.
	tenant string
}

// cachedAudience saves a request on later calls. It names a tenant only if that differs from the login's.
// A cluster's 401 replaces the entry, as it does the token.
func (m *managedCluster) cachedAudience(ctx context.Context) (audience, error) {
	subject := []string{audienceFormat, m.url, strings.ToLower(m.id.path())}
	if m.options.ClusterTenantID != "" {
		subject = append(subject, m.options.ClusterTenantID)
	}
	store, key := m.cacheFor(m.login, "audience of "+m.id.name, subject...)
	entry, err := store.Get(ctx, key, func(ctx context.Context) (cache.Entry, error) {
		wanted, err := m.fetchAudience(ctx)
		data := strings.TrimSpace(wanted.serverID + " " + m.withoutOwnTenant(wanted).tenant)
		return cache.Entry{Data: []byte(data), Expiry: time.Now().Add(audienceLife)}, err
	})
	if err != nil {
		return audience{}, err
	}
	if serverID, tenant, _ := strings.Cut(string(entry.Data), " "); serverID != "" {
		return audience{serverID, tenant}, nil
	}
	// Entra integration can be turned on at any time, and a cluster without it has to be asked anyway.
	wanted, err := m.fetchAudience(ctx)
	return m.withoutOwnTenant(wanted), err
}

// withoutOwnTenant drops the tenant if it is the login's own, or if that cannot be told.
func (m *managedCluster) withoutOwnTenant(wanted audience) audience {
	if own := m.tenant(); own == "" || strings.EqualFold(own, wanted.tenant) {
		wanted.tenant = ""
	}
	return wanted
}

func (m *managedCluster) fetchAudience(ctx context.Context) (wanted audience, err error) {
	properties, err := m.describe(ctx)
	if err != nil {
		return audience{}, err
	}
	if entra := properties.AADProfile; entra != nil {
		wanted = audience{cmp.Or(entra.ServerAppID, aksServerID), entra.TenantID}
	} else {
		err = m.list(ctx)
		wanted = m.listedAudience
	}
	pinned := m.options.ClusterTenantID
	switch {
	case err != nil || wanted.serverID == "":
		return audience{}, err
	// Both go into a URL and az's command line.
	case !web.IsPlainName(wanted.serverID, "-._:/") || (wanted.tenant != "" && !isGUID(wanted.tenant)):
		return audience{}, credential.Errorf(credential.Unavailable,
			"Resource Manager returned an invalid server ID or tenant ID")
	case pinned != "" && wanted.tenant != "" && !strings.EqualFold(pinned, wanted.tenant):
		return audience{}, credential.Errorf(credential.Usage,
			"the cluster takes tokens of tenant %s, and --cluster-tenant-id is %s", wanted.tenant, pinned).
			WithHint("if the cluster was replaced or moved, run `kubetoken kubeconfig aks` again")
	}
	wanted.tenant = cmp.Or(wanted.tenant, pinned)
	return wanted, nil
}

// tokenFor gets the token from the cluster's tenant, because the cluster rejects tokens from any other tenant.
func (m *managedCluster) tokenFor(ctx context.Context, wanted audience) (cred credential.Credential, err error) {
	resource := cmp.Or(m.options.ServerID, wanted.serverID)
	if wanted.tenant == "" {
		return m.token(ctx, m.login, resource)
	}
	m.log.Debug("the cluster belongs to another tenant", "tenant", wanted.tenant)
	guest, err := m.login.inTenant(wanted.tenant)
	if err == nil {
		cred, err = m.token(ctx, guest, resource)
	}
	if err != nil {
		return cred, fmt.Errorf("the cluster takes tokens of tenant %s, which is not the login's: %w",
			wanted.tenant, err)
	}
	return cred, nil
}

// pluginAudience reads the audience from the arguments of a kubeconfig's exec plugin. The plugin is never run.
func pluginAudience(text []byte) audience {
	config, err := kubeconfig.Parse(text)
	if err != nil {
		return audience{}
	}
	for _, name := range slices.Sorted(maps.Keys(config.AuthInfos)) {
		user := config.AuthInfos[name]
		if user.Exec != nil {
			args := user.Exec.Args
			return audience{cmp.Or(flagValue(args, "--server-id"), aksServerID), flagValue(args, "--tenant-id")}
		}
		if user.AuthProvider != nil {
			return audience{serverID: aksServerID}
		}
	}
	return audience{}
}
