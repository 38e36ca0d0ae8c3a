package edit

import (
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// missingComments returns, one a line, the comments of the original text that the rendered text lacks: those of a
// removed entry, and those in the few positions that the YAML library skips, such as a file with no values.
func missingComments(original string, parsed *yaml.Node, rendered string) string {
	// A # can also be part of a value, which may be a secret and must not be copied.
	attached, inValues := map[string]bool{}, map[string]bool{}
	for node := range nodes(parsed) {
		for line := range strings.Lines(commentsOn(node)) {
			attached[start(strings.TrimSpace(line))] = true
		}
		for _, text := range hashSuffixes(node.Value) {
			inValues[firstWord(text)] = true
		}
	}
	comments := func(text string) (found []string) {
		for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			suffixes := hashSuffixes(strings.TrimSpace(line))
			isComment := func(text string) bool { return attached[start(text)] || !inValues[firstWord(text)] }
			if i := slices.IndexFunc(suffixes, isComment); i >= 0 {
				found = append(found, suffixes[i])
			}
		}
		return found
	}
	kept := map[string]int{}
	for _, comment := range comments(rendered) {
		kept[comment]++
	}
	var missing strings.Builder
	for _, comment := range comments(original) {
		if kept[comment]--; kept[comment] < 0 {
			missing.WriteString(comment + "\n")
		}
	}
	return missing.String()
}

// hashSuffixes returns the rest of text from each # that could start a comment.
func hashSuffixes(text string) (suffixes []string) {
	for i := range len(text) {
		if text[i] == '#' && (i == 0 || text[i-1] <= ' ') {
			suffixes = append(suffixes, text[i:])
		}
	}
	return suffixes
}

// start bounds the cost of a lookup, since one long line can have many suffixes.
func start(comment string) string { return comment[:min(len(comment), 100)] }

// firstWord is the part of a suffix that is spelt the same in a value and in its quoted form.
func firstWord(suffix string) string {
	if end := strings.IndexAny(suffix, " \t\n\\\"',]}"); end >= 0 {
		return suffix[:end]
	}
	return suffix
}

func commentsOn(node *yaml.Node) string {
	return joinComments(node.HeadComment, node.LineComment, node.FootComment)
}

// commentsUnder returns the comments of the given nodes and of all that they contain.
func commentsUnder(roots ...*yaml.Node) string {
	var comments []string
	for _, root := range roots {
		for node := range nodes(root) {
			comments = append(comments, commentsOn(node))
		}
	}
	return joinComments(comments...)
}

func joinComments(comments ...string) string {
	return strings.Join(slices.DeleteFunc(comments, func(comment string) bool { return comment == "" }), "\n")
}

// nodes yields root and every node under it. It does not follow aliases.
func nodes(root *yaml.Node) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) {
		for pending := []*yaml.Node{root}; len(pending) > 0 && yield(pending[0]); {
			pending = append(pending[1:], pending[0].Content...)
		}
	}
}
