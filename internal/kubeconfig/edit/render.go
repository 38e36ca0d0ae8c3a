package edit

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// renderYAML uses kubectl's layout. After a failure the text is incomplete, which Document.Bytes detects.
func renderYAML(document *yaml.Node) string {
	document.FootComment = joinComments(append(moveComments(document), document.FootComment)...)
	fixStyles(document)
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	_ = encoder.Encode(document)
	_ = encoder.Close()
	return out.String()
}

// fixStyles avoids the styles that the encoder does not write correctly. It reports whether node or a node under it
// has a comment.
func fixStyles(node *yaml.Node) (commented bool) {
	commented = commentsOn(node) != ""
	for _, child := range node.Content {
		commented = fixStyles(child) || commented
	}
	switch {
	case node.Kind != yaml.ScalarNode && commented:
		// Comments between or before brackets are written with the wrong indentation.
		node.Style &^= yaml.FlowStyle
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 || strings.Contains(node.Value, "\n"):
		// Block scalars gain or lose blank lines.
		node.Style = node.Style&yaml.TaggedStyle | yaml.DoubleQuotedStyle
	case node.Kind == yaml.ScalarNode && isNull(node):
		// Between brackets, an empty null would become ''.
		node.Value = "null"
	}
	return commented
}

// moveComments puts each comment where the encoder can write it: above a key or an item, or after a scalar value.
// A comment below a node goes above the next one. It returns the comments below the last node.
func moveComments(parent *yaml.Node) (pending []string) {
	for i, node := range parent.Content {
		owner, isKey := node, parent.Kind == yaml.MappingNode && i%2 == 0
		if parent.Kind == yaml.MappingNode {
			owner = parent.Content[i&^1]
		}
		above := slices.Concat(pending, []string{node.HeadComment})
		if isKey || node.Kind != yaml.ScalarNode {
			above, node.LineComment = append(above, node.LineComment), ""
		}
		node.HeadComment = ""
		owner.HeadComment = joinComments(owner.HeadComment, joinComments(above...))
		if pending = nil; !isKey {
			pending = append(moveComments(node), node.FootComment)
			node.FootComment = ""
			pending = append(pending, owner.FootComment)
			owner.FootComment = ""
		}
	}
	return pending
}

// renderJSON keeps the order of keys, which encoding/json would sort.
func renderJSON(node *yaml.Node, indent string) string {
	var items []string
	brackets, deeper := "[]", indent+"  "
	switch {
	case node.Kind == yaml.MappingNode:
		brackets = "{}"
		for pair := range slices.Chunk(node.Content, 2) {
			items = append(items, quote(pair[0].Value)+": "+renderJSON(pair[1], deeper))
		}
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			items = append(items, renderJSON(item, deeper))
		}
	case node.ShortTag() == "!!str":
		return quote(node.Value)
	default:
		return node.Value
	}
	if len(items) == 0 {
		return brackets
	}
	return brackets[:1] + "\n" + deeper + strings.Join(items, ",\n"+deeper) + "\n" + indent + brackets[1:]
}

// quote also escapes the characters that JSON allows and YAML does not, since kubectl reads JSON as YAML.
func quote(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text)
	var escaped strings.Builder
	for _, r := range strings.TrimSuffix(out.String(), "\n") {
		if r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
