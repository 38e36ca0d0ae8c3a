package azure

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// refusingCluster describes the cluster that rejected a request. Any part may be empty.
type refusingCluster struct {
	resourceID string
	properties clusterProperties
}

// Explain compares the token with what the cluster accepts (401), or names the missing role (403).
func (a *aks) Explain(ctx context.Context, refusal source.Refusal) source.Explanation {
	c := readClaims(refusal.Credential.Token)
	// A 403 that names no user came from a proxy or firewall in front of the cluster.
	if c.Tenant == "" || refusal.Status == http.StatusForbidden && refusal.User == "" {
		return source.Explanation{}
	}
	cluster := a.findRefusingCluster(credential.WithTerminal(ctx, nil), refusal.Server)
	if refusal.Status == http.StatusUnauthorized {
		return cluster.explainRejection(c)
	}
	return cluster.explainDenial(c, refusal)
}

// findRefusingCluster returns the cluster that the flags name if it is at server. Otherwise it searches by host name.
func (a *aks) findRefusingCluster(ctx context.Context, server string) refusingCluster {
	if named, ok := a.namedRefusingCluster(ctx, server); ok || !isAKSAddress(server) {
		return named
	}
	d, err := directoryFor(a.options)
	if err != nil {
		return refusingCluster{}
	}
	subscriptions := distinct(d.everySubscription(ctx, func(source.Scope) {}))
	resources := make([][]clusterResource, len(subscriptions))
	source.Parallel(mostAtOnce, subscriptions, func(i int, s subscription) { resources[i], _ = s.clusters(ctx) })
	for _, resource := range slices.Concat(resources...) {
		id, err := parseClusterID(Options{Cluster: resource.ID})
		if err == nil && resource.Properties.isAt(server) {
			return refusingCluster{id.resourceID(), resource.Properties}
		}
	}
	return refusingCluster{}
}

// isAKSAddress knows the domains of the public, Chinese and government clouds.
func isAKSAddress(server string) bool {
	return slices.ContainsFunc([]string{".azmk8s.", ".azk8s.", ".aks.containerservice."}, func(domain string) bool {
		return strings.Contains(origin(server), domain)
	})
}

func (a *aks) namedRefusingCluster(ctx context.Context, server string) (_ refusingCluster, ok bool) {
	m, err := a.managedCluster()
	if err != nil || a.options.Cluster == "" {
		return refusingCluster{}, false
	}
	properties, _ := m.describe(ctx)
	if server != "" && !properties.isAt(server) {
		// Never suggest a grant on another cluster with the same name.
		if found, err := m.find(ctx); err != nil || origin(found.Server) != origin(server) {
			return refusingCluster{}, false
		}
	}
	return refusingCluster{m.id.resourceID(), properties}, true
}

func (p clusterProperties) isAt(server string) bool {
	u, err := url.Parse(server)
	return err == nil && slices.ContainsFunc(p.hostNames(), func(name string) bool {
		return strings.EqualFold(name, u.Hostname())
	})
}

func (r refusingCluster) explainRejection(c claims) source.Explanation {
	entra, described := r.properties.AADProfile, r.properties.ProvisioningState != ""
	accepter, serverID := "AKS", aksServerID
	if entra != nil {
		accepter, serverID = "the cluster", cmp.Or(entra.ServerAppID, aksServerID)
	}
	forServer := slices.ContainsFunc(c.Audience, func(audience string) bool {
		return strings.EqualFold(audience, serverID)
	})
	because := func(note, format string, args ...any) source.Explanation {
		return source.Explanation{Cause: fmt.Sprintf(format, args...), Notes: []string{note}}
	}
	switch {
	case described && entra == nil:
		return because("With --cluster "+r.resourceID+", `kubetoken aks` gets the cluster's own credential.",
			"The cluster has no Entra integration, so it takes no Entra token.")
	case !forServer:
		return because("Give --server-id "+serverID+".", "The token's audience is %s, and %s takes %s.",
			strings.Join(c.Audience, ", "), accepter, serverID)
	case entra != nil && entra.TenantID != "" && !strings.EqualFold(entra.TenantID, c.Tenant):
		return because("Give --tenant-id "+entra.TenantID+", and log in as an identity which that tenant knows.",
			"The token is from tenant %s, and the cluster takes tokens of tenant %s.", c.Tenant, entra.TenantID)
	case c.hasTooManyGroups() && !c.isPerson():
		return because("Take it out of some groups, or use another application.",
			"The token holds no groups: %s.", tooManyGroups)
	case !described:
		return because("`az aks show --query aadProfile` shows the cluster's tenant, which --tenant-id must name.",
			"The token is from tenant %s, and the cluster may take another tenant's.", c.Tenant)
	}
	return source.Explanation{}
}

// explainDenial gives no steps for a cluster with Kubernetes RBAC. The caller then suggests a RoleBinding.
func (r refusingCluster) explainDenial(c claims, refusal source.Refusal) (e source.Explanation) {
	entra := r.properties.AADProfile
	switch {
	case entra != nil && entra.AzureRBAC, strings.Contains(refusal.Message, "access to the resource in Azure"):
		e.Cause = "The cluster uses Azure RBAC, and no role assignment lets " + c.user() + " read."
		scope := cmp.Or(r.resourceID, "CLUSTER_RESOURCE_ID")
		if refusal.Namespace != "" {
			scope += "/namespaces/" + refusal.Namespace
		}
		e.Steps = []source.Step{{Args: []string{
			"az", "role", "assignment", "create", "--role", "Azure Kubernetes Service RBAC Reader",
			"--assignee", cmp.Or(c.ObjectID, c.user()), "--scope", scope,
		}}}
		if r.resourceID == "" {
			e.Notes = append(e.Notes, "`az aks show --query id` gives the CLUSTER_RESOURCE_ID.")
		}
		e.Notes = append(e.Notes, "A new role assignment takes up to five minutes to apply.")
	case entra != nil:
		e.Cause = "The cluster uses Kubernetes RBAC, and no binding lets " + c.user() + " or its groups read."
	}
	e.Notes = append(e.Notes, "The Cluster User Role only fetches the kubeconfig.",
		"A new group membership applies only to tokens that are issued after it.")
	return e
}
