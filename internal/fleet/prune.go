package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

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
	// doubt, if set, is why the entry stays nonetheless.
	doubt string
}

// FindStale reads the file at path. It runs ahead of the merge, so that no lock is held while the cloud is asked.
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
	return source.Parallel(lookupsAtOnce, stale, func(s Stale) Stale {
		s.doubt = s.secondOpinion(ctx)
		return s
	}), nil
}

// secondOpinion looks the cluster up as its entry would, since a cloud may leave out of a list what the caller may
// not see. Only the cloud's own word makes a cluster missing.
func (s Stale) secondOpinion(ctx context.Context) (doubt string) {
	call, err := auth.Open(ctx, s.request)
	if err == nil {
		_, _, err = call.Find(ctx)
	}
	switch credential.KindOf(err) {
	case 0, credential.NotReady:
		return "its cluster is not listed, and yet exists"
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
		change := Change{Name: s.name, Action: Kept, Remark: s.doubt}
		switch others := otherUsers(f.config, s.name); {
		case s.doubt != "":
		case len(others) > 0:
			change.Remark = fmt.Sprintf("its cluster is gone, but kubetoken did not write the context %q as it is",
				others[0])
		case f.config.Contexts[s.name] == nil:
			continue
		default:
			if change.Action = Removed; f.config.CurrentContext == s.name {
				change.Remark = "it was the current context, and now none is"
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

// otherUsers returns the contexts that people have made of the entry, or made it into.
func otherUsers(config *clientcmdapi.Config, name string) []string {
	return slices.DeleteFunc(kubeconfig.ContextNames(config), func(own string) bool {
		context := config.Contexts[own]
		if own == name {
			return context.Cluster == name && context.AuthInfo == name
		}
		return context.Cluster != name && context.AuthInfo != name
	})
}
