package edit

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// expand copies a tree as a client sees it: aliases are replaced by their values, and merge keys are applied.
// Comments are not repeated for each alias. kubeconfig.Parse has already limited the size of the result.
func expand(node *yaml.Node, withComments bool) *yaml.Node {
	clone := *node
	if node.Kind == yaml.AliasNode {
		clone = *expand(node.Alias, false)
	} else {
		clone.Anchor, clone.Content = "", nil
	}
	for _, child := range node.Content {
		clone.Content = append(clone.Content, expand(child, withComments))
	}
	if clone.Kind == yaml.MappingNode {
		applyMergeKeys(&clone)
	}
	clone.HeadComment, clone.LineComment, clone.FootComment = "", "", ""
	if withComments {
		clone.HeadComment, clone.LineComment, clone.FootComment = node.HeadComment, node.LineComment, node.FootComment
	}
	return &clone
}

// applyMergeKeys follows kubectl's parser, in which a repeated key or a merge overrides the keys above it.
func applyMergeKeys(mapping *yaml.Node) {
	pairs := mapping.Content
	mapping.Content = nil
	positions := map[string]int{}
	put := func(key, value *yaml.Node) {
		if i, ok := positions[key.Value]; ok {
			mapping.Content[i+1] = value
			return
		}
		positions[key.Value] = len(mapping.Content)
		mapping.Content = append(mapping.Content, key, value)
	}
	for pair := range slices.Chunk(pairs, 2) {
		key, value := pair[0], pair[1]
		if key.Tag != "!!merge" {
			put(key, value)
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range slices.Backward(sources) {
			if source.Kind != yaml.MappingNode {
				continue
			}
			for inherited := range slices.Chunk(source.Content, 2) {
				put(inherited[0], inherited[1])
			}
		}
	}
}

func isNull(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }

// equal compares the values of two expanded trees.
func equal(a, b *yaml.Node) bool {
	switch {
	case isNull(a) || isNull(b):
		return isNull(a) && isNull(b)
	case a.Kind != b.Kind || len(a.Content) != len(b.Content):
		return false
	case a.Kind == yaml.ScalarNode:
		return a.Value == b.Value && a.ShortTag() == b.ShortTag()
	case a.Kind == yaml.SequenceNode:
		return slices.EqualFunc(a.Content, b.Content, equal)
	}
	for i := 0; i < len(a.Content); i += 2 {
		j := i
		if a.Content[i].Value != b.Content[j].Value {
			j = keyIndex(b, a.Content[i].Value)
		}
		if j < 0 || !equal(a.Content[i+1], b.Content[j+1]) {
			return false
		}
	}
	return true
}

func keyIndex(mapping *yaml.Node, key string) int {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return -1
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// get follows keys through mappings, and returns nil where one is missing.
func get(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		i := keyIndex(node, key)
		if i < 0 {
			return nil
		}
		node = node.Content[i+1]
	}
	return node
}

func textOf(node *yaml.Node) string {
	if isNull(node) {
		return ""
	}
	return node.Value
}

func set(mapping *yaml.Node, key string, value *yaml.Node) {
	if old := get(mapping, key); old != nil {
		assign(old, value, "", func(string) bool { return false })
		return
	}
	mapping.Content = append(mapping.Content, newText(key), value)
}

// newText quotes whatever kubectl's YAML 1.1 would read as something else, such as no or 1:30.
func newText(value string) *yaml.Node {
	var node yaml.Node
	if strings.ContainsAny(value, "\t\n\r\u0085\u2028\u2029") || node.Encode(value) != nil || node.Tag != "!!str" {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Style: yaml.DoubleQuotedStyle}
	}
	return &node
}

func newList(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Content: items}
}

func newMapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"} }
