package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Stale is an entry that kubetoken wrote, for a cluster that a listing shows to be gone.
type Stale struct {
	name    string
	request request.Request
	// keepBecause, if set, is why the entry stays anyway.
	keepBecause string
}

// FindStale reads the file at path. It runs before the merge, so that no lock is held during the lookups.
func (l *Listing) FindStale(ctx context.Context, path, sourceName string) ([]Stale, error) {
	data, err := readIfAny(path)
	if err != nil {
		return nil, err
	}
	config, err := kubeconfig.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s is unchanged: not a valid kubeconfig: %w", path, err)
	}
	var stale []Stale
	for _, name := range slices.Sorted(maps.Keys(config.AuthInfos)) {
		old := readExisting(config, name, name)
		if old.generated && old.request.Definition.Name == sourceName && l.showsGone(old.request.Place()) {
			stale = append(stale, Stale{name: name, request: *old.request})
		}
	}
	ctx = credential.WithTerminal(ctx, nil)
	source.Parallel(lookupsAtOnce, stale, func(i int, s Stale) { stale[i].keepBecause = s.confirmDeleted(ctx) })
	return stale, nil
}

// confirmDeleted looks the cluster up as its entry would, because a listing can leave out clusters that the caller
// may not see. It returns "" only if the cloud API returns NotFound.
func (s Stale) confirmDeleted(ctx context.Context) (keepBecause string) {
	call, err := auth.Open(ctx, s.request)
	if err == nil {
		_, _, err = call.Find(ctx)
	}
	switch credential.KindOf(err) {
	case 0, credential.NotReady:
		return "its cluster is not listed, but exists"
	case credential.NotFound:
		return ""
	}
	return fmt.Sprintf("its cluster is not listed, but may only be hidden (%s)", err)
}

func (f *file) prune(stale []Stale) (changes []Change) {
	for _, s := range stale {
		// The file may have changed since it was first read.
		old := readExisting(f.config, s.name, s.name)
		if !old.generated || old.request.Place() != s.request.Place() {
			continue
		}
		change, context := Change{Name: s.name, Action: Kept}, f.config.Contexts[s.name]
		switch others := otherContextsUsing(f.config, s.name); {
		case s.keepBecause != "":
			change.Remarks = []string{s.keepBecause}
		case len(others) > 0:
			change.Remarks = []string{fmt.Sprintf("its cluster is gone, but the context %q uses it", others[0])}
		case context == nil:
			continue
		case context.Cluster != s.name || context.AuthInfo != s.name:
			change.Remarks = []string{"its cluster is gone, but its context was changed to use other entries"}
		default:
			if change.Action = Removed; f.config.CurrentContext == s.name {
				change.Remarks = []string{"it was the current context, and now none is"}
			}
			f.Remove(s.name)
			delete(f.config.Contexts, s.name)
			delete(f.config.Clusters, s.name)
			delete(f.config.AuthInfos, s.name)
		}
		changes = append(changes, change)
	}
	return changes
}
