package source

import (
	"context"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Finder is a source whose lookup learns more than credential.Cluster holds.
type Finder interface {
	// Find is Cluster, with the same requests and errors.
	Find(ctx context.Context) (Found, error)
}

// Found is a cluster, with what distinguishes it from other clusters of the same name.
type Found struct {
	credential.Cluster
	// OtherAddresses are the cluster's host names or URLs beside Server, such as its private one.
	OtherAddresses []string
	// PrivateEndpoint says that Server can be reached only from inside the cluster's network.
	PrivateEndpoint bool
	// Pins are options that keep later calls to this same cluster, such as its account.
	Pins map[string]string
	// Unfinished is the NotReady error of a cluster that is still being changed, or whose change has failed. Such a
	// cluster may answer anyway. Only `wait` acts on it, because people need kubectl to repair such a cluster.
	Unfinished error `json:"-"`
}

// Find looks src's cluster up.
func Find(ctx context.Context, src credential.Source) (Found, error) {
	if finder, ok := src.(Finder); ok {
		return finder.Find(ctx)
	}
	cluster, err := src.Cluster(ctx)
	return Found{Cluster: cluster}, err
}
