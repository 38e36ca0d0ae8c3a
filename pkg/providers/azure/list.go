package azure

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// mostAtOnce bounds a listing's requests, and its runs of az.
const mostAtOnce = 8

// clusterResource is a cluster as a listing gives it, which is without its CA.
type clusterResource struct {
	ID         string
	Location   string
	Properties clusterProperties
}

// list reports the clusters of the named subscriptions, or else of all that the login sees.
func list(ctx context.Context, o Options, names []string, report func(source.Scope)) error {
	o.tidy()
	if o.Subscription != "" && len(names) > 0 {
		return credential.Errorf(credential.Usage, "--subscription and --subscriptions both say what to list").
			WithHint("give one of them")
	}
	if o.ResourceGroup != "" && !isGroupName(o.ResourceGroup) {
		return errGroupName()
	}
	names = append(slices.Clone(names), o.Subscription)
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })

	d, err := directoryFor(o)
	if err != nil {
		return err
	}
	var subscriptions []subscription
	if len(names) == 0 || (len(names) == 1 && strings.EqualFold(names[0], "all")) {
		subscriptions = d.everySubscription(ctx, report)
	} else {
		subscriptions = d.namedSubscriptions(ctx, names, report)
	}
	source.Parallel(mostAtOnce, distinct(subscriptions), func(_ int, s subscription) { report(s.scope(ctx, o)) })
	return nil
}

// directoryFor drops the options that select a cluster, and logs in for Resource Manager.
func directoryFor(o Options) (directory, error) {
	o.Cluster, o.ResourceGroup, o.Subscription, o.ClusterTenantID, o.Endpoint, o.Admin = "", "", "", "", "", false
	a, err := newAKS(o)
	if err != nil {
		return directory{}, err
	}
	if a.cloud, err = chooseCloud(a.options); err != nil {
		return directory{}, err
	}
	a.usesARM = true
	return a.directory()
}

// distinct keeps the first login that sees each subscription.
func distinct(subscriptions []subscription) []subscription {
	seen := map[string]bool{}
	return slices.DeleteFunc(subscriptions, func(s subscription) bool {
		id := strings.ToLower(s.ID)
		repeated := seen[id]
		seen[id] = true
		return repeated
	})
}

// clusters returns those that the login may read. Resource Manager leaves the others out, and does not say so.
func (s subscription) clusters(ctx context.Context) ([]clusterResource, error) {
	return listARMPages[clusterResource](ctx, s.arm,
		"/subscriptions/"+s.ID+"/providers/Microsoft.ContainerService/managedClusters", clustersVersion,
		"grant it the Azure Kubernetes Service Cluster User Role, or leave the subscription out with --subscriptions")
}

func (s subscription) scope(ctx context.Context, o Options) source.Scope {
	account := strings.ToLower(s.ID)
	scope := source.Scope{Name: "subscription " + account, Account: account, Area: strings.ToLower(o.ResourceGroup)}
	resources, err := s.clusters(ctx)
	scope.Err = err
	for _, resource := range resources {
		id, err := parseClusterID(Options{Cluster: resource.ID, Subscription: account})
		if err != nil || id.name == "" {
			scope.Err = cmp.Or[error](scope.Err, credential.Errorf(credential.Unavailable,
				"Resource Manager listed a resource that is not a cluster of this subscription"))
			continue
		}
		if o.ResourceGroup != "" && !strings.EqualFold(id.group, o.ResourceGroup) {
			continue
		}
		flags := map[string]string{"cluster": id.name, "resource-group": id.group, "subscription": account}
		// az can then reach a subscription that is newer than its last login.
		if tenant := s.arm.login.azTenant; tenant != "" {
			flags["tenant-id"] = tenant
		}
		properties := resource.Properties
		scope.Clusters = append(scope.Clusters, source.Listed{
			Name: id.name, Account: account, Location: resource.Location, State: properties.state(),
			Version: properties.Version, Flags: flags, Unusable: properties.check(o.Admin),
		})
	}
	return scope
}
