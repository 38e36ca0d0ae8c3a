package fix

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/kubetoken/kubetoken/internal/diff"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// replacement is new text for whole top-level blocks of a file.
type replacement struct {
	file       *config.File
	start, end int
	text       string
}

// byBlock groups changes by their top-level block, in the order of the first change of each.
func byBlock(changes []change) (blocks []*config.Node, groups map[*config.Node][]change) {
	groups = map[*config.Node][]change{}
	for _, c := range changes {
		top := c.parent.Node
		if holder := c.parent.File.BlockAt(c.parent.Whole.Start.Byte); holder != nil && !top.Overridden {
			top = holder
		}
		if groups[top] == nil {
			blocks = append(blocks, top)
		}
		groups[top] = append(groups[top], c)
	}
	return blocks, groups
}

func (d *draft) replacements() (all []replacement) {
	add := func(file *config.File, start, end int, text string) {
		if text = strings.ReplaceAll(text, "\r\n", "\n"); file.CRLF {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		all = append(all, replacement{file, start, end, text})
	}
	blocks, groups := byBlock(d.changes)
	for _, n := range blocks {
		text := string(n.File.Data[n.Whole.Start.Byte:n.Value.Start.Byte]) + rewrite(n, groups[n])
		add(n.File, n.Whole.Start.Byte, n.Whole.End.Byte, string(hclwrite.Format([]byte(text))))
	}
	for _, t := range d.removed {
		// The blank lines after the block go with it. At the end of the file, those before it do.
		data, start := t.File.Data, t.Whole.Start.Byte
		before, rest := bytes.TrimRight(data[:start], " \t\r\n"), bytes.TrimLeft(data[t.Whole.End.Byte:], " \t\r\n")
		switch gap := data[len(before):start]; {
		case len(rest) == 0 && len(before) > 0:
			start = len(before) + bytes.IndexByte(gap, '\n') + 1
		case bytes.Count(gap, []byte("\n")) == 1:
			// The blank lines also separate the line above, such as a comment, from the next block.
			_, rest, _ = bytes.Cut(data[t.Whole.End.Byte:], []byte("\n"))
		}
		add(t.File, start, len(data)-len(rest), "")
	}
	appended := map[*config.File]string{}
	for _, a := range d.additions {
		appended[a.file] += "\n" + a.text
	}
	for _, a := range d.additions {
		if text := appended[a.file]; text != "" {
			if delete(appended, a.file); !bytes.HasSuffix(a.file.Data, []byte("\n")) {
				text = "\n" + text
			}
			add(a.file, len(a.file.Data), len(a.file.Data), text)
		}
	}
	return all
}

// rewrite returns the braces of a block or an object, and what they hold, after the changes. hclwrite cannot edit an
// object, so an object's inside is parsed as a body. If it is not one, as with commas, the object is written again.
func rewrite(n *config.Node, changes []change) string {
	offset := n.Value.Start.Byte + 1
	inner := string(n.File.Data[offset : n.Value.End.Byte-1])
	for _, field := range slices.Backward(n.Fields) {
		isInside := func(c change) bool { return field.Value.ContainsOffset(c.parent.Value.Start.Byte) }
		if field.HasFields() && slices.ContainsFunc(changes, isInside) {
			start, end := field.Value.Start.Byte-offset, field.Value.End.Byte-offset
			inner = inner[:start] + rewrite(field, changes) + inner[end:]
		}
	}
	// A comment after the opening brace belongs to no field.
	head, rest, _ := strings.Cut(strings.ReplaceAll(inner, "\r\n", "\n"), "\n")
	if len(n.Fields) > 0 && n.Fields[0].Whole.Start.Line == n.Value.Start.Line {
		head, rest = "", head+"\n"+rest
	}
	for _, c := range changes {
		if !sameNode(c.parent.Node, n) {
			continue
		}
		file, diags := hclwrite.ParseConfig([]byte(strings.TrimRight(rest, " \t\n")+"\n"), "", hcl.InitialPos)
		if diags.HasErrors() {
			return "{\n" + itemAfter(n, changes).Body.String() + "}"
		}
		setItem(file.Body(), c.item)
		rest = string(file.BuildTokens(nil).Bytes())
	}
	return "{" + head + "\n" + strings.TrimLeft(strings.TrimRight(rest, " \t\n")+"\n", "\n") + "}"
}

func setItem(body *hclwrite.Body, item block.Item) {
	raw := func(text string) hclwrite.Tokens {
		return hclwrite.Tokens{{Type: hclsyntax.TokenIdent, Bytes: []byte(text)}}
	}
	for _, nested := range body.Blocks() {
		if nested.Type() == item.Name {
			body.RemoveBlock(nested)
		}
	}
	switch {
	case item.Value != "":
		body.SetAttributeRaw(item.Name, raw(string(item.Value)))
	case item.Object && len(item.Body) > 0:
		body.SetAttributeRaw(item.Name, raw("{\n"+item.Body.String()+"}"))
	default:
		body.RemoveAttribute(item.Name)
		body.AppendUnstructuredTokens(raw(block.Body{item}.String()))
	}
}

// edits reduces a replacement to the tokens that change, so that the comments and hidden values that stay are not
// printed. complete is false if one of those would have to be printed.
func (r replacement) edits() (edits []Edit, complete bool) {
	ids := map[string]string{}
	split := func(text string) (pieces, keys []string, tokens hclsyntax.Tokens) {
		tokens, start := tokensOf(text), 0
		for i := 1; i < len(tokens); i++ {
			piece := text[start:tokens[i].Range.Start.Byte]
			if ids[piece] == "" {
				ids[piece] = strconv.Itoa(len(ids) + 1)
			}
			pieces, keys, start = append(pieces, piece), append(keys, ids[piece]), start+len(piece)
		}
		return pieces, keys, tokens
	}
	old, oldKeys, _ := split(string(r.file.Data[r.start:r.end]))
	updated, newKeys, tokens := split(r.text)
	if len(updated) == 0 {
		return []Edit{{r.file.Path, r.start, r.end, ""}}, true
	}
	hidden, at, complete := parseFragment(r.text), r.start, true
	for _, line := range diff.Compare(oldKeys, newKeys) {
		if line.Old != line.New && (len(edits) == 0 || edits[len(edits)-1].End < at) {
			edits = append(edits, Edit{File: r.file.Path, Start: at, End: at})
		}
		if line.Old != "" {
			at, old = at+len(old[0]), old[1:]
		}
		switch last := len(edits) - 1; {
		case line.New == "":
			edits[last].End = at
			continue
		case line.Old == line.New:
		case hidden.hides(tokens[0]):
			edits[last].Text, complete = edits[last].Text+keepMarker, false
		default:
			edits[last].Text += updated[0]
		}
		updated, tokens = updated[1:], tokens[1:]
	}
	return edits, complete
}
