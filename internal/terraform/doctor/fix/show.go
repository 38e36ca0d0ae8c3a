package fix

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/diff"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

func heading(n *config.Node) string {
	text := block.Key(n.Name)
	for _, label := range n.Labels {
		text += " " + string(block.String(label))
	}
	return text
}

// itemAfter returns a block or a setting after the changes, in native syntax, without comments or secrets.
func itemAfter(n *config.Node, changes []change) block.Item {
	item := block.Item{Name: heading(n), Object: n.Expr != nil, Keep: n.Expr == nil}
	if n.File.IsJSON() && n.IsList() && len(n.Items) == 1 && n.Items[0].HasFields() {
		n = n.Items[0]
	}
	if n.HasFields() {
		for _, field := range n.Fields {
			item.Body = append(item.Body, itemAfter(field, changes))
		}
		for _, c := range changes {
			if c.isIn(n) {
				item.Body = withItem(item.Body, c.item)
			}
		}
	}
	if n.Expr != nil && len(item.Body) == 0 {
		if item.Value = block.Expr(withoutComments(n.Text())); mayBeSecret(n, n.Name) {
			item.Value = keepMarker
		}
	}
	return item
}

// withItem replaces, removes or appends an item.
func withItem(body block.Body, item block.Item) block.Body {
	isOld := func(old block.Item) bool { return old.Name == item.Name || old.Name == `dynamic "`+item.Name+`"` }
	at := slices.IndexFunc(append(slices.Clone(body), item), isOld)
	if body = slices.DeleteFunc(body, isOld); item.IsEmpty() {
		return body
	}
	return slices.Insert(body, at, item)
}

// finish shows each block before and after. It never shows the file's own lines, which may hold a secret.
func (d *draft) finish() *Fix {
	f := &Fix{Faults: d.faults, Ready: d.ready(), NeedsBrokerCA: d.needsBrokerCA, Hunks: map[string][]diff.Hunk{}}
	lines := func(text string) []string {
		text = strings.ReplaceAll(text, keepMarker, "[redacted]")
		return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	}
	var places, texts []string
	show := func(place, path, title string, line int, old, updated string) {
		places, texts = append(places, redact.String(place)), append(texts, updated)
		f.Hunks[path] = append(f.Hunks[path],
			diff.Hunk{Title: title, Line: line, Lines: diff.Compare(lines(old), lines(updated))})
	}
	for _, n := range d.changedBlocks() {
		show(fmt.Sprintf("Replace %s-%d with:", config.Place(n.Whole), n.Whole.End.Line), n.File.Path, heading(n),
			n.Whole.Start.Line, block.Body{itemAfter(n, nil)}.String(), block.Body{itemAfter(n, d.changes)}.String())
	}
	if len(d.additions) > 0 {
		show("Add this to "+d.at.File.Path+":", d.at.File.Path, "new blocks",
			strings.Count(string(d.at.File.Data), "\n")+1, "", strings.Join(d.additions, "\n"))
	}
	for _, t := range d.removed {
		show("Remove "+t.Title()+" ("+config.Place(t.Whole)+"), which nothing uses now.", t.File.Path, heading(t.Node),
			t.Whole.Start.Line, block.Body{itemAfter(t.Node, nil)}.String(), "")
	}
	if f.Summary = "Do this:"; len(places) == 1 {
		f.Summary, f.Block = places[0], texts[0]
	} else if len(places) > 1 {
		for i, place := range places {
			texts[i] = "# " + place + "\n" + texts[i]
		}
		f.Summary, f.Block = "Make these changes:", strings.Join(texts, "\n")
	}
	if f.Ready {
		f.replacements = d.replacements()
		f.Edits = editsOf(f.replacements, f.Block)
		f.Complete = len(f.Edits) > 0
	}
	if d.needsBrokerCA {
		d.steps = append(d.steps, "Run `kubetoken broker init` once wherever Terraform runs. It writes the CA file.")
	}
	for _, step := range d.steps {
		f.Steps = append(f.Steps, redact.String(step))
	}
	if strings.Contains(f.Block, keepMarker) {
		f.Block += "# " + keepMarker + " hides a value that may be a secret. Keep that value as it is.\n"
	}
	return f
}

// editsOf reduces each replacement to the lines from its first change to its last. It returns nil if one of those
// lines is not in shown, and so may have a comment or a hidden value.
func editsOf(replacements []replacement, shown string) (edits []Edit) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	isHidden := func(line string) bool { return !strings.Contains(squeeze(shown), squeeze(line)) }
	for _, r := range replacements {
		old := slices.Collect(strings.Lines(string(r.file.Data[r.start:r.end])))
		updated := slices.Collect(strings.Lines(r.text))
		for len(old) > 0 && len(updated) > 0 && old[0] == updated[0] {
			r.start, old, updated = r.start+len(old[0]), old[1:], updated[1:]
		}
		for i, j := len(old)-1, len(updated)-1; i >= 0 && j >= 0 && old[i] == updated[j]; i, j = i-1, j-1 {
			r.end, updated = r.end-len(old[i]), updated[:j]
		}
		if slices.ContainsFunc(updated, isHidden) {
			return nil
		}
		edits = append(edits, Edit{r.file.Path, r.start, r.end, strings.Join(updated, "")})
	}
	return edits
}
