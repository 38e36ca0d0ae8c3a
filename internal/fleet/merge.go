package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/kubeconfig/edit"
	"github.com/kubetoken/kubetoken/internal/source"
)

// Action is what a merge did with an entry.
type Action string

// The actions. Kept is for an entry that was left as it is, against what was asked.
const (
	Added     Action = "added"
	Updated   Action = "updated"
	Replaced  Action = "replaced"
	Unchanged Action = "unchanged"
	Removed   Action = "removed"
	Kept      Action = "kept"
)

// Change is one entry's part in a merge.
type Change struct {
	Name   string
	Action Action
	// Remark is what a person must be told, or "".
	Remark string
	// Entry is what was written, if anything was or would have been.
	Entry *Generated
}

// Merge puts entries into a kubeconfig. Unless one is aliased, none takes the place of another cluster's.
type Merge struct {
	// Entries that have one name and one cluster are alternatives, the preferred one first.
	Entries     []*Generated
	MakeCurrent bool
	// Incomplete says that the alternative which an existing entry was made from may be missing.
	Incomplete bool
	// Stale entries are removed.
	Stale []Stale
}

// Into changes the file in one step, or not at all.
func (m Merge) Into(ctx context.Context, path string) (changes []Change, err error) {
	err = edit.Update(ctx, path, func(old []byte) (merged []byte, err error) {
		merged, changes, err = m.Apply(old)
		return merged, err
	})
	if err != nil {
		return nil, fmt.Errorf("%s is unchanged: %w", path, err)
	}
	return changes, nil
}

// Preview returns what Into would do. It takes no lock, and makes no folder.
func (m Merge) Preview(path string) ([]Change, error) {
	old, err := readIfAny(path)
	if err != nil {
		return nil, err
	}
	_, changes, err := m.Apply(old)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return changes, nil
}

func readIfAny(path string) ([]byte, error) {
	data, err := edit.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Apply returns the merged text. It may be called once, since it gives the entries their final names.
func (m Merge) Apply(old []byte) ([]byte, []Change, error) {
	document, err := edit.Parse(old)
	if err != nil {
		return nil, nil, err
	}
	f := &file{Document: document, config: document.Config().DeepCopy(), written: map[string]bool{}}
	changes := f.prune(m.Stale)

	type key struct {
		name  string
		place source.Place
	}
	var order []key
	alternatives, wanted := map[key][]*Generated{}, map[string]int{}
	for _, entry := range m.Entries {
		k := key{entry.Name, entry.place()}
		if alternatives[k] == nil {
			order = append(order, k)
			wanted[k.name]++
		}
		alternatives[k] = append(alternatives[k], entry)
	}
	for _, k := range order {
		change, err := m.put(f, alternatives[k], wanted[k.name] > 1)
		if err != nil {
			return nil, nil, err
		}
		changes = append(changes, change)
	}
	merged, err := document.Bytes()
	return merged, changes, err
}

// file is a kubeconfig during a merge.
type file struct {
	*edit.Document
	// config is as it was read, less what was pruned.
	config  *clientcmdapi.Config
	written map[string]bool
}

// holder returns whichever of those that have the name is least like entry.
func (f *file) holder(name string, entry *Generated) (old existing, held bool) {
	all := holders(f.config, name)
	if len(all) == 0 {
		return existing{}, false
	}
	return slices.MinFunc(all, func(a, b existing) int { return cmp.Compare(a.kinship(entry), b.kinship(entry)) }), true
}

// nameFor prefers a name that the cluster has already, so that entries stay where they are when a namesake comes or
// goes. If several clusters want one name, none gets it anew: it would not say which is meant.
func (f *file) nameFor(entry *Generated, contested bool) string {
	if entry.aliased {
		return entry.Name
	}
	var free string
	long := longName(entry.Request)
	for n := 0; ; n++ {
		name := fmt.Sprintf("%s-%d", long, n)
		if n < 2 {
			name = []string{entry.Name, long}[n]
		}
		old, held := f.holder(name, entry)
		switch {
		case f.written[name]:
		case held && old.kinship(entry) != other:
			return name
		case !held && (n > 0 || !contested):
			// The look goes on to the first free name past the long one, since the cluster may be under any before it.
			if free = cmp.Or(free, name); n > 1 {
				return free
			}
		}
	}
}

func (m Merge) put(f *file, alternatives []*Generated, contested bool) (Change, error) {
	entry := alternatives[0]
	name := f.nameFor(entry, contested)
	f.written[name] = true
	old, held := f.holder(name, entry)
	if i := slices.IndexFunc(alternatives, old.sameLogin); i >= 0 {
		entry = alternatives[i]
	} else if held && m.Incomplete {
		return Change{Name: name, Action: Kept, Remark: "it logs in otherwise, and the listing is incomplete"}, nil
	}

	change := Change{Name: name, Action: Added, Entry: entry}
	if name != entry.Name {
		if !held {
			change.Remark = f.whyNot(entry)
		}
		entry.lengthen(name)
	}
	if held {
		if err := change.takeOver(old); err != nil {
			return change, err
		}
	}
	if context := f.config.Contexts[name]; context != nil && context.Namespace != "" &&
		(entry.listed || entry.generator.Namespace == "") {
		entry.Namespace = context.Namespace
	}
	text, err := entry.Kubeconfig()
	if err != nil {
		return change, err
	}
	addition, err := edit.Parse(text)
	if err != nil {
		return change, err
	}
	// kubectl spells an entry out anew whenever it saves the file, so equal entries need not be equal text.
	renamed := entry.listed && f.config.Contexts[name] == nil && f.pairs(name)
	if sameClusterAndUser(f.config, addition.Config(), name) &&
		(renamed || reflect.DeepEqual(f.config.Contexts[name], addition.Config().Contexts[name])) {
		change.Action = Unchanged
	}
	if change.Action != Unchanged {
		// Remove takes only the context here, since the renamed one has the cluster and the user.
		if f.Put(addition, func(string) bool { return false }); renamed {
			f.Remove(name)
		}
	}
	if m.MakeCurrent {
		f.SetCurrentContext(name)
	}
	return change, nil
}

// pairs reports whether some context has both the cluster and the user of that name.
func (f *file) pairs(name string) bool {
	for _, context := range f.config.Contexts {
		if context.Cluster == name && context.AuthInfo == name {
			return true
		}
	}
	return false
}

// whyNot says why the entry does not get the name that it wants.
func (f *file) whyNot(entry *Generated) string {
	old, held := f.holder(entry.Name, entry)
	switch {
	case !held:
		return fmt.Sprintf("%q would stand for several clusters", entry.Name)
	case entry.listed:
		return fmt.Sprintf("%q leads to %s", entry.Name, old.leadsTo())
	}
	return fmt.Sprintf("%q leads to %s, and only --alias replaces it", entry.Name, old.leadsTo())
}

func (c *Change) takeOver(old existing) error {
	c.Action = Updated
	switch old.kinship(c.Entry) {
	case other:
		c.Action, c.Remark = Replaced, "it led to "+old.leadsTo()
		return nil
	case likely:
		c.Remark = "it led to " + old.leadsTo() + ", with the same login"
	}
	if old.request == nil || !old.request.Has(c.Entry.Missing) {
		return nil
	}
	// An account that a lookup once found stays pinned, although this call made none.
	return c.Entry.pin(map[string]string{c.Entry.Missing: old.request.Value(c.Entry.Missing)})
}

func sameClusterAndUser(a, b *clientcmdapi.Config, name string) bool {
	return reflect.DeepEqual(a.Clusters[name], b.Clusters[name]) &&
		reflect.DeepEqual(a.AuthInfos[name], b.AuthInfos[name])
}
