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

func sameNode(a, b *config.Node) bool {
	return a.File == b.File && a.Value.Start.Byte == b.Value.Start.Byte
}

// fieldFor also finds a dynamic block that generates blocks of that name.
func fieldFor(parent *config.Node, name string) *config.Node {
	for _, field := range parent.Children() {
		if field.Setting() == name {
			return field
		}
	}
	return nil
}

func heading(n *config.Node) string {
	text := block.Key(n.Name)
	for _, label := range n.Labels {
		text += " " + string(block.String(label))
	}
	return text
}

// itemAfter returns a block or a setting after the changes, in native syntax and without comments.
func itemAfter(n *config.Node, changes []change) block.Item {
	item := block.Item{Name: heading(n), Object: n.Expr != nil, Keep: n.Expr == nil}
	isChanged := slices.ContainsFunc(changes, func(c change) bool { return c.parent.Value.Overlaps(n.Value) })
	if n.File.IsJSON() && n.IsList() && len(n.Items) == 1 && n.Items[0].HasFields() {
		item.Body = fieldsAfter(n.Items[0], changes)
	} else if n.HasFields() && (n.Expr == nil || isChanged || n.Value.Start.Line != n.Value.End.Line) {
		item.Body = fieldsAfter(n, changes)
	}
	if n.Expr != nil && len(item.Body) == 0 {
		item.Value = block.Expr(withoutComments(n.Text()))
	}
	return item
}

func fieldsAfter(n *config.Node, changes []change) (body block.Body) {
	for _, field := range n.Fields {
		body = append(body, itemAfter(field, changes))
	}
	for _, c := range changes {
		if sameNode(c.parent.Node, n) {
			body = withItem(body, c.item)
		}
	}
	return body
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

// parts lists what goes where. A provider block is shown whole. Of any other block, only the changed settings are.
func (d *draft) parts() (places, texts []string) {
	const mostPlaces = 3
	blocks, groups := byBlock(d.changes)
	counts := map[string]int{}
	for _, n := range blocks {
		var body block.Body
		place := "Set this in " + heading(groups[n][0].parent.Node) + " (" + config.Place(n.Whole) + "):"
		for _, c := range groups[n] {
			if c.item.IsEmpty() {
				body = append(body, block.Item{Comment: "Remove " + c.item.Name + "."})
			}
			body = withItem(body, c.item)
		}
		if n.Name == "provider" || strings.HasPrefix(strings.Join(n.Labels, "."), "kubetoken_") {
			place, body = fmt.Sprintf("Replace %s-%d with:", config.Place(n.Whole), n.Whole.End.Line),
				block.Body{itemAfter(n, groups[n])}
		}
		text := parseFragment(body.String()).shown()
		if counts[text]++; counts[text] <= mostPlaces {
			places, texts = append(places, place), append(texts, text)
		} else if counts[text] == mostPlaces+1 {
			places, texts = append(places, "Set this in the other blocks with this fault too:"), append(texts, text)
		}
	}
	for _, a := range d.additions {
		places, texts = append(places, "Add this to "+a.file.Path+":"), append(texts, parseFragment(a.text).shown())
	}
	for _, t := range d.removed {
		places = append(places, "Remove "+t.Title()+" ("+config.Place(t.Whole)+"), which nothing uses now.")
		texts = append(texts, "")
	}
	return places, texts
}

func (d *draft) finish() *Fix {
	f := &Fix{Summary: "Do this:", Faults: d.faults, Ready: d.ready(), NeedsBrokerCA: d.needsBrokerCA}
	if places, texts := d.parts(); len(places) == 1 {
		f.Summary, f.Block = redact.String(places[0]), texts[0]
	} else if len(places) > 1 {
		for i, place := range places {
			texts[i] = "# " + redact.String(place) + "\n" + texts[i]
		}
		f.Summary, f.Block = "Make these changes:", strings.Join(texts, "\n")
	}
	if f.Ready {
		f.replacements = d.replacements()
		f.Complete = len(f.replacements) > 0
	}
	for _, r := range f.replacements {
		edits, complete := r.edits()
		f.Edits, f.Complete = append(f.Edits, edits...), f.Complete && complete
	}
	if d.needsBrokerCA {
		d.step("Run `kubetoken broker init` once wherever Terraform runs. It writes the CA file.")
	}
	for _, step := range d.steps {
		f.Steps = append(f.Steps, redact.String(step))
	}
	if strings.Contains(f.Block, keepMarker) {
		f.Block += "# " + keepMarker + " hides a value that may be a secret. Keep that value as it is.\n"
	}
	return f
}

// Diff shows how a file's blocks change. It is built from their settings and not from the file's
// lines, where a comment or a neighbouring value may hold a secret.
func Diff(path string, old, updated []byte) string {
	before, oldKeys := blocksOf(path, old)
	after, newKeys := blocksOf(path, updated)
	var hunks []diff.Hunk
	for _, key := range append(newKeys, slices.DeleteFunc(oldKeys, func(key string) bool {
		return after[key] != nil
	})...) {
		from, to := before[key], after[key]
		if from != nil && to != nil && string(from.Whole.SliceBytes(old)) == string(to.Whole.SliceBytes(updated)) {
			continue
		}
		at := to
		if at == nil {
			at = from
		}
		lines := diff.Compare(visibleLines(from), visibleLines(to))
		if at.Name != "provider" {
			lines = slices.DeleteFunc(lines, func(line diff.Line) bool { return line.Old == line.New })
		}
		hunks = append(hunks, diff.Hunk{Title: heading(at), Line: at.Whole.Start.Line, Lines: lines})
	}
	return diff.Format(path, hunks)
}

func blocksOf(path string, content []byte) (blocks map[string]*config.Node, keys []string) {
	file, err := config.Parse(path, content)
	if err != nil {
		return nil, nil
	}
	blocks, counts := map[string]*config.Node{}, map[string]int{}
	for _, n := range file.Nodes {
		key := heading(n) + n.Field("alias").Literal()
		counts[key]++
		key += fmt.Sprint(" ", counts[key])
		blocks[key], keys = n, append(keys, key)
	}
	return blocks, keys
}

func visibleLines(n *config.Node) []string {
	if n == nil {
		return nil
	}
	text := parseFragment(block.Body{itemAfter(n, nil)}.String()).shown()
	return strings.Split(strings.TrimSuffix(strings.ReplaceAll(text, keepMarker, "[redacted]"), "\n"), "\n")
}
