package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/kubeconfig/edit"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Action is what a merge did with an entry.
type Action string

// The actions. Kept is for an entry that could not be updated or removed.
const (
	Added     Action = "added"
	Updated   Action = "updated"
	Replaced  Action = "replaced"
	Unchanged Action = "unchanged"
	Removed   Action = "removed"
	Kept      Action = "kept"
)

// Change is what a merge did with one entry.
type Change struct {
	Name   string
	Action Action
	// Remarks are what the user must be told.
	Remarks []string

	needsBackup bool
}

// Merge puts entries into a kubeconfig. Only an entry with an alias can replace the entry of another cluster.
type Merge struct {
	// Entries with the same name and cluster are alternatives, the preferred one first.
	Entries     []*Generated
	MakeCurrent bool
	// Overwrite replaces an existing entry. Without it, the entry keeps each setting that the new one does not have.
	Overwrite bool
	// Incomplete means that part of the listing failed, so the login that an existing entry uses may be missing.
	Incomplete bool
	// Stale entries are removed.
	Stale []Stale
}

// Into changes the file in one step, or not at all. If anything in it is replaced, it first saves a backup, and returns
// the backup's path.
func (m Merge) Into(ctx context.Context, path string) (changes []Change, backup string, err error) {
	backup, err = edit.UpdateWithBackup(ctx, path, func(old []byte) (merged []byte, backUp bool, err error) {
		merged, changes, err = m.Apply(ctx, old)
		return merged, slices.ContainsFunc(changes, func(c Change) bool { return c.needsBackup }), err
	})
	if err != nil {
		return nil, "", fmt.Errorf("%s is unchanged: %w", path, err)
	}
	return changes, backup, nil
}

// Preview returns what Into would do. It takes no lock, and creates no folder.
func (m Merge) Preview(ctx context.Context, path string) ([]Change, error) {
	old, err := readIfAny(path)
	if err != nil {
		return nil, err
	}
	_, changes, err := m.Apply(ctx, old)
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

// Apply returns the merged text. It can be called only once, because it gives the entries their final names.
func (m Merge) Apply(ctx context.Context, old []byte) ([]byte, []Change, error) {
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
		change, err := m.put(ctx, f, alternatives[k], wanted[k.name] > 1)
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
	// config is the file as it was read, without the pruned entries.
	config  *clientcmdapi.Config
	written map[string]bool
}

// holder returns the existing entry with this name that matches entry least.
func (f *file) holder(name string, entry *Generated) (old existing, held bool) {
	all := entriesNamed(f.config, name)
	if len(all) == 0 {
		return existing{}, false
	}
	return slices.MinFunc(all, func(a, b existing) int { return cmp.Compare(a.match(entry), b.match(entry)) }), true
}

// nameFor prefers a name that the cluster already has, so that an entry stays where it is when another cluster with
// the same name comes or goes. If several clusters want one name (contested), none of them newly gets it.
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
		case held && old.match(entry) != different && !readExisting(f.config, name, name).foreign:
			return name
		case !held && (n > 0 || !contested):
			// The cluster may be under any name up to the first free one after the long name.
			if free = cmp.Or(free, name); n > 1 {
				return free
			}
		}
	}
}

func (m Merge) put(ctx context.Context, f *file, alternatives []*Generated, contested bool) (Change, error) {
	entry := alternatives[0]
	name := f.nameFor(entry, contested)
	f.written[name] = true
	old, held := f.holder(name, entry)
	if i := slices.IndexFunc(alternatives, old.keepsLogin); i >= 0 {
		entry = alternatives[i]
	} else if held && m.Incomplete {
		const why = "it uses another login, and the listing is incomplete"
		return Change{Name: name, Action: Kept, Remarks: []string{why}}, nil
	}

	change := Change{Name: name, Action: Added}
	if name != entry.Name {
		if !held {
			change.Remarks = []string{f.whyNot(entry)}
		}
		entry.rename(name)
	}
	if held {
		err := m.prepareUpdate(ctx, f, entry, old, &change)
		if err != nil && entry.listed {
			return Change{Name: name, Action: Kept, Remarks: []string{err.Error()}}, nil
		} else if err != nil {
			return change, fmt.Errorf("cannot write the entry %q: %w", name, err)
		}
	}
	if m.MakeCurrent {
		defer f.SetCurrentContext(name)
	}
	return change, f.write(entry, &change)
}

// prepareUpdate decides whether entry updates or replaces the existing entry, and refuses a change that loses anything
// that the user did not ask to lose.
func (m Merge) prepareUpdate(ctx context.Context, f *file, entry *Generated, old existing, change *Change) error {
	overwritten := readExisting(f.config, entry.Name, entry.Name)
	change.Action = Replaced
	switch match := old.match(entry); {
	case match == different:
		change.Remarks = append(change.Remarks, "it led to "+old.describe())
	case m.Overwrite || overwritten.foreign:
	default:
		if change.Action = Updated; match == likelySame {
			change.Remarks = append(change.Remarks, "it led to "+old.describe()+", with the same login")
		}
		if old.request != nil && old.request.Definition.Name == entry.Request.Definition.Name {
			remarks, err := entry.inherit(ctx, old)
			if change.Remarks = append(change.Remarks, remarks...); err != nil {
				return err
			}
		} else if old.request != nil {
			change.Action = Replaced
		}
	}
	if err := f.checkOtherContexts(entry, overwritten); err != nil || !overwritten.foreign || m.Overwrite {
		return err
	}
	return credential.Errorf(credential.Usage, "the user of that name has a credential that is not kubetoken's").
		WithHint(overwriteHint)
}

func (f *file) write(entry *Generated, change *Change) error {
	name, context := entry.Name, f.config.Contexts[entry.Name]
	if context != nil && context.Namespace != "" && (entry.listed || entry.generator.Namespace == "") {
		entry.Namespace = context.Namespace
	}
	// --all leaves a context alone if the user has renamed it, or has pointed it at another cluster or user entry.
	entry.OmitContext = entry.listed && (context == nil && f.isRenamed(name) ||
		context != nil && context.Cluster != "" && (context.Cluster != name || context.AuthInfo != name))
	text, err := entry.Kubeconfig()
	if err != nil {
		return err
	}
	addition, err := edit.Parse(text)
	if err != nil {
		return err
	}
	old := readExisting(f.config, name, name)
	var removed []string
	changed := f.Put(addition, func(path string) bool {
		if strings.HasPrefix(path, "context.") ||
			change.Action == Updated && keepsField(path, old.brokered != entry.brokered()) {
			return true
		}
		// kubetoken itself wrote the CA.
		if path != "cluster.certificate-authority-data" && (path != "cluster.certificate-authority" || !old.brokered) {
			removed = append(removed, strings.TrimPrefix(path, "cluster."))
		}
		return false
	})
	switch {
	case !changed:
		change.Action = Unchanged
	case change.Action == Replaced:
		change.needsBackup = true
	case len(removed) > 0:
		change.Remarks, change.needsBackup = append(change.Remarks, "removed "+strings.Join(removed, ", ")), true
	}
	return nil
}

// isRenamed reports whether some context has both the cluster and the user of that name.
func (f *file) isRenamed(name string) bool {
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
	case old.match(entry) != different:
		return fmt.Sprintf("%q has a credential that is not kubetoken's", entry.Name)
	case entry.listed:
		return fmt.Sprintf("%q leads to %s", entry.Name, old.describe())
	}
	return fmt.Sprintf("%q leads to %s, and only --alias replaces it", entry.Name, old.describe())
}
