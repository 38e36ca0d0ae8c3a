package source

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Place distinguishes a cluster from every other cluster of its source. An unknown part is empty. Parts are compared
// exactly, so a source must normalise letter case wherever its cloud ignores it.
type Place struct {
	// Account is the account, subscription, project or management cluster.
	Account string
	// Area is the region, resource group, location or namespace.
	Area string
	Name string
	// AccountLabel replaces an Account that is unsuitable for a context's name, such as a URL. It is never compared.
	AccountLabel string
}

// Lister finds the clusters that the flags cover, and reports each scope as it ends, from any goroutine. It returns an
// error only if it cannot begin. The flags name no cluster, and Binding.New is not called.
type Lister func(ctx context.Context, env Env, report func(Scope)) error

// Scope is a part of a listing that succeeds or fails alone.
type Scope struct {
	// Name is for messages, such as "profile dev, eu-west-1".
	Name string
	// Rank orders scopes before their names do. If two scopes list the same cluster, the Flags of the lower rank are
	// used.
	Rank int
	// Account and Area are as in Place. With no Area the scope is the whole account.
	Account, Area string
	Clusters      []Listed
	// Unlisted are the places in the scope that exist and are left out of Clusters, such as another kind of Secret.
	Unlisted []Place
	// Err says why Clusters may be incomplete. If it is nil, any other place in the scope is known to be gone.
	Err error
}

// Listed is one cluster of a listing.
type Listed struct {
	// These are printed. State is the value that the cloud API returns.
	Name, Account, Location, State, Version string
	// Flags are the options that name exactly this cluster, with its whole Place. They replace the user's own options.
	// An empty value removes an option.
	Flags map[string]string
	// Cluster is zero if the listing does not give it. It is then looked up, where it is needed, with Flags.
	Cluster credential.Cluster
	// Unusable is why a lookup would fail, if the listing shows that. Such a cluster gets no new context.
	Unusable error
}

// Parallel calls work for each item, with at most limit calls running at once. It returns when all have finished.
func Parallel[Item any](limit int, items []Item, work func(index int, item Item)) {
	var running errgroup.Group
	running.SetLimit(limit)
	for i, item := range items {
		running.Go(func() error {
			work(i, item)
			return nil
		})
	}
	_ = running.Wait()
}
