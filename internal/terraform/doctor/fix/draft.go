package fix

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// draft is a fix that is being worked out.
type draft struct {
	*planner
	faults check.Faults
	// in is the only module that the fix may change, or copy expressions from.
	in *config.Module
	// at is the block at fault. New blocks go at the end of its file.
	at config.Term

	changes   []change
	additions []addition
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

// addition is one or more new top-level blocks.
type addition struct {
	file *config.File
	text string
}

func (p *planner) newDraft(in *config.Module, at config.Term, faults check.Faults) *draft {
	d := &draft{planner: p, in: in, at: at, faults: faults}
	for _, fault := range faults {
		if fault.Step != "" {
			d.leave("%s", fault.Step)
		}
	}
	return d
}

func (d *draft) step(format string, args ...any) {
	if step := fmt.Sprintf(format, args...); !slices.Contains(d.steps, step) {
		d.steps = append(d.steps, step)
	}
}

// leave makes the fix manual, and says what the person must do.
func (d *draft) leave(format string, args ...any) {
	d.manual = true
	d.step(format, args...)
}

func (d *draft) set(parent config.Term, items ...block.Item) {
	for _, item := range items {
		if !item.IsEmpty() || fieldFor(parent.Node, item.Name) != nil {
			d.changes = append(d.changes, change{parent, item})
		}
	}
}

func (d *draft) add(text string) { d.additions = append(d.additions, addition{d.at.File, text}) }

// canCopy reports whether an expression means the same anywhere in the draft's module, and in every run.
func (d *draft) canCopy(t config.Term) bool {
	isHeredoc := func(token hclsyntax.Token) bool { return token.Type == hclsyntax.TokenOHeredoc }
	if t.Absent() || t.Expr == nil || t.In != d.in || t.Calls("uuid", "timestamp", "plantimestamp", "bcrypt") ||
		slices.ContainsFunc(tokensOf(t.Text()), isHeredoc) {
		return false
	}
	owner := config.Term{Node: t.File.BlockAt(t.Whole.Start.Byte)}
	for _, traversal := range t.Expr.Variables() {
		path := config.Steps(traversal)
		referent, rest := d.in.Referent(path)
		isNamedValue := slices.Contains([]string{"var", config.Local, "path", "terraform"}, path[0])
		// With count or for_each, an instance or a variable's attribute may exist only in runs where the owner does.
		mayNotExist := owner.Repeats() && len(rest) > 0 && (isNamedValue || referent.Repeats())
		if isIterator := referent.Absent() && !isNamedValue; isIterator || mayNotExist {
			return false
		}
	}
	return true
}

// copy returns the expression without its comments or, if it cannot be copied, the blank FILL_IN_<what>.
func (d *draft) copy(t config.Term, what string) block.Expr {
	if !d.canCopy(t) {
		return blank(what)
	}
	return block.Expr(withoutComments(t.Text()))
}

// mayBeSet is also true for a variable that is empty now, because another run or caller may set it.
func (d *draft) mayBeSet(t config.Term) bool {
	return !t.IsAlwaysEmpty() || (t.In == d.in && !t.IsEmptyLiteral() && d.isShared())
}

// isShared reports whether the module has, or may have, other callers.
func (d *draft) isShared() bool {
	if d.Shared != nil {
		return d.in.CalledTwice() || d.Shared(d.in.Dir)
	}
	inside, err := filepath.Rel(config.RealPath(d.cfg.Root.Dir), config.RealPath(d.in.Dir))
	return d.in.CalledTwice() || err != nil || !filepath.IsLocal(inside)
}

// whyNotEditable returns "" for a block, or a part of one, that --fix may edit.
func (d *draft) whyNotEditable(t config.Term) string {
	info, err := os.Lstat(t.File.Path)
	switch top, generator := t.File.BlockAt(t.Whole.Start.Byte), d.cfg.GeneratedBy(t.File); {
	case generator != "":
		return "Terragrunt generates that file. Make the change in " + generator
	case d.cfg.Unit != nil && d.cfg.Unit.IsCopy:
		return "it is Terragrunt's working copy. Make the change in the unit's source module"
	case t.In.Downloaded:
		return "it belongs to a downloaded module, which `init` overwrites. Make the change in the module's source"
	case d.cfg.Incomplete:
		return "another file cannot be read"
	case t.File.IsJSON():
		return "it is JSON. The change is shown as HCL"
	case t.File.IsOverride(), t.Overridden, d.at.Overridden:
		return "the block is defined more than once, as with an override file"
	case t.In.MixesTofuFiles:
		return "the module has both .tf and .tofu files, so Terraform and OpenTofu read different configurations"
	case t.In.CalledTwice():
		return "the module is called more than once, and the calls may need different changes"
	case err != nil || info.Mode()&os.ModeSymlink != 0:
		return "it is a symbolic link, which other folders may share"
	case t.In != d.in, top == nil, top.Name == "locals", top.Name == "variable":
		return "the settings are defined outside the block, and may have other uses"
	}
	return ""
}

// review makes the draft manual if it breaks the rule in the package's comment.
func (d *draft) review() {
	var edited []config.Term
	var text string
	for _, c := range d.changes {
		edited, text = append(edited, c.parent), text+block.Body{c.item}.String()
	}
	for _, a := range d.additions {
		text += a.text
	}
	if len(d.additions) > 0 || (!d.at.Absent() && d.cfg.GeneratedBy(d.at.File) != "") {
		edited = append(edited, d.at)
	}
	for _, t := range edited {
		if why := d.whyNotEditable(t); why != "" {
			d.leave("--fix does not edit %s, because %s.", t.File.Path, why)
		}
	}
	if hasBlank(text) {
		d.leave("Replace each %s… with the value. doctor copies only expressions of the same module that give "+
			"the same result in every run.", blankPrefix)
	}
}

func (d *draft) ready() bool {
	return !d.manual && (len(d.changes)+len(d.additions) > 0 || d.needsBrokerCA)
}

// merge joins all ready drafts of a module into one. It also joins manual drafts that add the same connection, so
// that the connection is printed once. A draft's connection is its longest addition.
func merge(drafts []*draft) (merged []*draft) {
	groups := map[[2]string]*draft{}
	for i, d := range drafts {
		key := [2]string{d.in.Dir, ""}
		if !d.ready() && len(d.additions) > 0 {
			key[1] = slices.MaxFunc(d.additions, func(a, b addition) int { return len(a.text) - len(b.text) }).text
		} else if !d.ready() {
			key[1] = fmt.Sprint(i)
		}
		all := groups[key]
		if all == nil {
			all = &draft{planner: d.planner, in: d.in, at: d.at, manual: d.manual}
			groups[key], merged = all, append(merged, all)
		}
		all.faults, all.changes = append(all.faults, d.faults...), append(all.changes, d.changes...)
		all.needsBrokerCA = all.needsBrokerCA || d.needsBrokerCA
		for _, a := range d.additions {
			if !slices.ContainsFunc(all.additions, func(other addition) bool { return other.text == a.text }) {
				all.additions = append(all.additions, a)
			}
		}
		for _, step := range d.steps {
			all.step("%s", step)
		}
	}
	return merged
}
