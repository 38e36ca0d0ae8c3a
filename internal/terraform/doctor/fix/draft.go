package fix

import (
	"fmt"
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// draft is a fix that is being worked out.
type draft struct {
	*planner
	faults check.Faults
	// at is the block at fault. New blocks go at the end of its file.
	at config.Term
	// in is the only module that the fix may change, or copy expressions from.
	in *config.Module

	changes []change
	// additions are new top-level blocks.
	additions []string
	// connection is the label of the new connection, if there is one.
	connection string
	// removed are the data sources that the changes leave unused.
	removed []config.Term

	steps []string
	// manual means that a person must check or finish the fix.
	manual, needsBrokerCA bool
}

// change sets a field of a block or an object. An item with neither Value nor Body removes the field.
type change struct {
	parent config.Term
	item   block.Item
}

func (c change) conflictsWith(other change) bool {
	return c.parent == other.parent && c.item.Name == other.item.Name && c.item.Value != other.item.Value
}

func (p *planner) newDraft(subject *check.Subject) *draft {
	d := &draft{planner: p, at: subject.At, in: subject.At.In, faults: subject.Faults}
	for _, fault := range d.faults {
		if fault.Step != "" {
			d.leave("%s", fault.Step)
		}
	}
	return d
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// leave makes the fix manual, and says what the person must do.
func (d *draft) leave(format string, args ...any) {
	d.manual, d.steps = true, appendNew(d.steps, fmt.Sprintf(format, args...))
}

// cannotKeep makes the fix manual, because the new settings may lose the meaning of an old one.
func (d *draft) cannotKeep(t config.Term) {
	d.leave("doctor cannot copy %s (%s) to the new settings. Check that they give the same cluster and "+
		"identity in every run.", t.Setting(), config.Place(t.Whole))
}

func (d *draft) set(parent config.Term, items ...block.Item) {
	for _, item := range items {
		if !item.IsEmpty() || parent.Field(item.Name) != nil {
			d.changes = append(d.changes, change{parent, item})
		}
	}
}

func (d *draft) ready() bool {
	return !d.manual && (len(d.changes)+len(d.additions) > 0 || d.needsBrokerCA)
}

// merge joins all ready drafts of a module into one. It also joins manual drafts that add the same connection, so
// that it is printed once.
func merge(drafts []*draft) (merged []*draft) {
	groups := map[[2]string]*draft{}
	for _, d := range drafts {
		key := [2]string{d.in.Dir}
		if !d.ready() {
			key[1] = "." + d.connection
		}
		all := groups[key]
		if all == nil || (!d.ready() && d.connection == "") {
			groups[key], merged = d, append(merged, d)
			continue
		}
		for _, c := range d.changes {
			if slices.ContainsFunc(all.changes, c.conflictsWith) {
				all.leave("Two of these fixes set %s in the same block. Combine their values.", c.item.Name)
			}
		}
		all.faults, all.changes = slices.Concat(all.faults, d.faults), append(all.changes, d.changes...)
		all.additions, all.steps = appendNew(all.additions, d.additions...), appendNew(all.steps, d.steps...)
		all.needsBrokerCA = all.needsBrokerCA || d.needsBrokerCA
	}
	return merged
}
