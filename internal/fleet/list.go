// Package fleet lists a source's clusters, and writes the kubeconfig entries that lead to them. It knows no cloud.
//
// A name alone does not identify a cluster. Entries are compared by their source.Place, which their arguments give.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// DefaultTimeout is for a whole listing.
const DefaultTimeout = 2 * time.Minute

// Listing is what a source's Lister found.
type Listing struct {
	// Clusters are in the order of their scopes' ranks. One that several scopes list is there for each.
	Clusters []Cluster
	// Failures say where clusters may be missing.
	Failures []Failure

	complete []source.Scope
	existing map[source.Place]bool
}

// Cluster is a listed cluster, and the request that names it.
type Cluster struct {
	source.Listed
	request request.Request
}

// Failure is the error for one part of a listing, such as a region. The other parts may have succeeded.
type Failure struct {
	// Scope is "" where Err itself names the part.
	Scope string
	Err   error
}

func (f Failure) Error() string {
	if f.Scope == "" {
		return f.Err.Error()
	}
	return fmt.Sprintf("%s: %s", f.Scope, f.Err)
}

func (f Failure) Unwrap() error { return f.Err }

// Progress counts what a listing has found so far.
type Progress struct{ Scopes, Failed, Clusters int }

// List lists the clusters of the request's source until ctx ends. It fails only if it could not start.
func List(ctx context.Context, r request.Request, show func(Progress)) (*Listing, error) {
	if named := flagsWith(source.OneCluster, r); len(named) > 0 {
		return nil, credential.Errorf(credential.Usage, "%s is for one cluster, and cannot be used for a listing",
			named[0]).
			WithHint("leave it out")
	}
	var (
		mu       sync.Mutex
		scopes   []source.Scope
		progress Progress
		ended    bool
	)
	report := func(scope source.Scope) {
		mu.Lock()
		defer mu.Unlock()
		if ended {
			return
		}
		scopes = append(scopes, scope)
		progress.Scopes, progress.Clusters = len(scopes), progress.Clusters+len(scope.Clusters)
		if scope.Err != nil {
			progress.Failed++
		}
		show(progress)
	}
	err := auth.List(ctx, r, report)
	// A lister that overran its deadline is still running.
	mu.Lock()
	ended = true
	mu.Unlock()
	if err != nil && len(scopes) == 0 {
		return nil, err
	}
	listing := collect(r, scopes)
	if err != nil {
		listing.Failures = append(listing.Failures, Failure{Err: err})
	}
	return listing, nil
}

func collect(base request.Request, scopes []source.Scope) *Listing {
	slices.SortFunc(scopes, func(a, b source.Scope) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Name, b.Name))
	})
	l := &Listing{existing: map[source.Place]bool{}}
	for _, scope := range scopes {
		for _, listed := range scope.Clusters {
			r, err := base.With(listed.Flags)
			if err != nil {
				scope.Err = errors.Join(scope.Err, err)
				continue
			}
			l.Clusters = append(l.Clusters, Cluster{listed, r})
			l.existing[unlabelled(r.Place())] = true
		}
		for _, place := range scope.Unlisted {
			l.existing[unlabelled(place)] = true
		}
		if scope.Err != nil {
			l.Failures = append(l.Failures, Failure{scope.Name, scope.Err})
		} else {
			l.complete = append(l.complete, scope)
		}
	}
	return l
}

// Distinct returns each cluster once, sorted by account, location and name.
func (l *Listing) Distinct() []Cluster {
	var distinct []Cluster
	index := map[source.Place]int{}
	for _, cluster := range l.Clusters {
		place := unlabelled(cluster.request.Place())
		if i, seen := index[place]; !seen {
			index[place], distinct = len(distinct), append(distinct, cluster)
		} else if distinct[i].Unusable != nil && cluster.Unusable == nil {
			distinct[i] = cluster
		}
	}
	slices.SortStableFunc(distinct, func(a, b Cluster) int {
		return cmp.Or(cmp.Compare(a.Account, b.Account), cmp.Compare(a.Location, b.Location),
			cmp.Compare(a.Name, b.Name))
	})
	return distinct
}

// showsGone reports whether place is in a scope that was listed completely, and was not found.
func (l *Listing) showsGone(place source.Place) bool {
	if place.Account == "" || place.Area == "" || place.Name == "" || l.existing[unlabelled(place)] {
		return false
	}
	return slices.ContainsFunc(l.complete, func(scope source.Scope) bool {
		return scope.Account == place.Account && cmp.Or(scope.Area, place.Area) == place.Area
	})
}

func unlabelled(place source.Place) source.Place {
	place.AccountLabel = ""
	return place
}
