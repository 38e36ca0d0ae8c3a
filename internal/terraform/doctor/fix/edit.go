package fix

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// replacement is new text for whole blocks of a file.
type replacement struct {
	file       *config.File
	start, end int
	text       string
}

// isIn reports whether the change is to one of n's own fields.
func (c change) isIn(n *config.Node) bool {
	return c.parent.File == n.File && c.parent.Value == n.Value
}

// changedBlocks returns the top-level blocks that have a change. In place of a terraform block, which may have a
// backend's secrets, it returns the required_providers.
func (d *draft) changedBlocks() (blocks []*config.Node) {
	for _, c := range d.changes {
		top := c.parent.File.BlockAt(c.parent.Whole.Start.Byte)
		if top == nil || top.Name == "terraform" || c.parent.Overridden {
			top = c.parent.Node
		}
		blocks = appendNew(blocks, top)
	}
	return blocks
}

func (d *draft) replacements() (all []replacement) {
	add := func(file *config.File, start, end int, text string) {
		if text = strings.ReplaceAll(text, "\r\n", "\n"); file.CRLF {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		all = append(all, replacement{file, start, end, text})
	}
	for _, n := range d.changedBlocks() {
		top, data := n.File.BlockAt(n.Whole.Start.Byte), n.File.Data
		text := string(data[top.Whole.Start.Byte:top.Value.Start.Byte]) + rewrite(top, d.changes)
		add(n.File, top.Whole.Start.Byte, top.Whole.End.Byte, string(hclwrite.Format([]byte(text))))
	}
	for _, t := range d.removed {
		// The blank lines after the block go with it, unless they must separate the line above from the next block.
		data, start := t.File.Data, t.Whole.Start.Byte
		_, rest, _ := bytes.Cut(data[t.Whole.End.Byte:], []byte("\n"))
		if gap := data[len(bytes.TrimRight(data[:start], " \t\r\n")):start]; bytes.Count(gap, []byte("\n")) != 1 {
			rest = bytes.TrimLeft(rest, "\r\n")
		}
		add(t.File, start, len(data)-len(rest), "")
	}
	if len(d.additions) > 0 {
		file, text := d.at.File, "\n"+strings.Join(d.additions, "\n")
		if !bytes.HasSuffix(file.Data, []byte("\n")) {
			text = "\n" + text
		}
		add(file, len(file.Data), len(file.Data), text)
	}
	return all
}

// inside is the text between the braces of a block or an object.
func inside(n *config.Node) string {
	return string(n.File.Data[n.Value.Start.Byte+1 : n.Value.End.Byte-1])
}

// parseBody returns nil if the text is not a body. hclwrite cannot edit an object, but most objects parse as a body.
func parseBody(text string) *hclwrite.File {
	file, diags := hclwrite.ParseConfig([]byte(strings.TrimRight(text, " \t\r\n")+"\n"), "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil
	}
	return file
}

// rewrite returns the braces of a block or an object, and what they hold, after the changes.
func rewrite(n *config.Node, changes []change) string {
	inner, offset := inside(n), n.Value.Start.Byte+1
	for _, field := range slices.Backward(n.Fields) {
		isWithin := func(c change) bool {
			return c.parent.File == n.File && field.Value.ContainsOffset(c.parent.Value.Start.Byte)
		}
		if field.HasFields() && slices.ContainsFunc(changes, isWithin) {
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
		if file := parseBody(rest); file != nil && c.isIn(n) {
			setItem(file.Body(), c.item)
			rest = string(file.BuildTokens(nil).Bytes())
		}
	}
	return "{" + head + "\n" + strings.TrimLeft(strings.TrimRight(rest, " \t\n")+"\n", "\n") + "}"
}

func setItem(body *hclwrite.Body, item block.Item) {
	raw := func(text string) hclwrite.Tokens {
		return hclwrite.Tokens{{Type: hclsyntax.TokenIdent, Bytes: []byte(text)}}
	}
	body.RemoveBlock(body.FirstMatchingBlock(item.Name, nil))
	if item.Value != "" {
		body.SetAttributeRaw(item.Name, raw(string(item.Value)))
	} else {
		body.RemoveAttribute(item.Name)
		body.AppendUnstructuredTokens(raw(block.Body{item}.String()))
	}
}
