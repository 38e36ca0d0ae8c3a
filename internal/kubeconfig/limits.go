package kubeconfig

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// mostValues allows for some ten thousand clusters.
	mostValues     = 500_000
	mostLines      = 1_000_000
	deepestNesting = 64
	// An edit compares each key of a mapping with every other.
	widestMapping = 1000
	longestList   = 20_000
	// mostAliased bounds what aliases may add, in bytes of text plus nodeWeight for each node.
	mostAliased = 16 << 20
	nodeWeight  = 64
)

// parseWithinLimits returns the first document's tree, if decoding it takes bounded time and memory.
func parseWithinLimits(text []byte) (*yaml.Node, error) {
	if bytes.Count(text, []byte("\n")) > mostLines {
		return nil, malformed("it has more than %d lines", mostLines)
	}
	if countValues(text) > mostValues {
		return nil, malformed("it has more than %d values and comments", mostValues)
	}
	var tree yaml.Node
	if err := yaml.Unmarshal(text, &tree); err != nil {
		if strings.Contains(err.Error(), "exceeded max depth") {
			return nil, tooDeep()
		}
		return nil, syntaxError(err)
	}
	return &tree, new(limiter).visit(&tree, 0, false)
}

// countValues counts the characters that can start a value or a comment. It runs before
// the parser, whose tree can take a hundred times the memory of the text.
func countValues(text []byte) int {
	count := 0
	for i, c := range text {
		switch c {
		case ',', '[', '{', '#':
			count++
		case '-', ':', '?':
			// YAML has line breaks beyond ASCII.
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				count++
			}
		}
	}
	return count
}

// limiter walks a document as the decoder will, aliases expanded.
type limiter struct{ aliased int }

func (l *limiter) visit(node *yaml.Node, depth int, inAlias bool) error {
	if inAlias {
		l.aliased += nodeWeight + len(node.Value)
	}
	switch {
	case depth > deepestNesting:
		return tooDeep()
	case l.aliased > mostAliased:
		return malformed("its YAML aliases expand to more than %d MiB", mostAliased>>20)
	case node.Kind == yaml.AliasNode:
		return l.visit(node.Alias, depth+1, true)
	case node.Kind == yaml.SequenceNode && len(node.Content) > longestList:
		return malformed("the list at line %d has more than %d items", node.Line, longestList)
	case node.Kind == yaml.MappingNode && len(node.Content) > 2*widestMapping:
		return malformed("the mapping at line %d has more than %d keys", node.Line, widestMapping)
	}
	for _, child := range node.Content {
		if err := l.visit(child, depth+1, inAlias); err != nil {
			return err
		}
	}
	return nil
}

func tooDeep() error { return malformed("it is nested more than %d levels deep", deepestNesting) }
