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

// Found is a cluster, and what tells it from its namesakes.
type Found struct {
	credential.Cluster
	// OtherAddresses are the cluster's host names or URLs beside Server, such as its private one.
	OtherAddresses []string
	// PrivateEndpoint says that Server can be reached only from inside the cluster's network.
	PrivateEndpoint bool
	// Pins are flags, without dashes, that keep later calls to this very cluster, such as its account.
	Pins map[string]string
	// Unfinished is the NotReady error of a cluster that its owner is still working on, or has given up
	// on, and that may answer all the same. Only a wait heeds it: kubectl is how people mend such a cluster.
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
