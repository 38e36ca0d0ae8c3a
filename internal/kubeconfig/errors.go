package kubeconfig

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// explain says what a decoder found wrong with tree, and where. The decoder's own message would quote the file.
func explain(err error, tree *yaml.Node) error {
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return typeError(mistyped, tree)
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return base64Error(tree)
	}
	switch message := err.Error(); {
	case strings.Contains(message, "duplicate name"):
		return malformed("two entries of one list have the same name").WithHint("rename or remove one of them")
	case strings.HasPrefix(message, "couldn't get version/kind"):
		return malformed("its top level is of the wrong type: expected keys such as kind, clusters and users")
	}
	return syntaxError(err)
}

func syntaxError(err error) error {
	var line int
	_, _ = fmt.Sscanf(err.Error(), "yaml: line %d:", &line)
	if strings.HasPrefix(err.Error(), "yaml: unknown anchor") {
		return malformed("it is not valid YAML: a value starts with * and names no anchor")
	}
	return malformed("it is not valid YAML or JSON%s", near(line))
}

func typeError(err *json.UnmarshalTypeError, tree *yaml.Node) error {
	if err.Field == "" {
		return malformed("its top level is of the wrong type")
	}
	line := 0
	for path, node := range values(tree) {
		if strings.EqualFold(path, err.Field) && jsonType(node) == err.Value {
			line = node.Line
			break
		}
	}
	failure := malformed("%s is of the wrong type%s", err.Field, near(line))
	if err.Value == "number" || err.Value == "bool" {
		return failure.WithHint("if it is meant as text, put it in quotes")
	}
	return failure
}

func base64Error(tree *yaml.Node) error {
	for path, node := range values(tree) {
		field := path[strings.LastIndexByte(path, '.')+1:]
		if !slices.Contains([]string{"certificate-authority-data", "client-certificate-data", "client-key-data"},
			field) {
			continue
		}
		if _, err := base64.StdEncoding.DecodeString(node.Value); err != nil {
			return malformed("%s is not base64%s", field, near(node.Line))
		}
	}
	return malformed("a field that ends in -data is not base64")
}

// values yields each value with the keys that lead to it, joined as in a JSON decoder's errors.
func values(tree *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) { walk("", tree, yield) }
}

func walk(path string, node *yaml.Node, yield func(string, *yaml.Node) bool) bool {
	// No field's path is longer, and a long key must not be copied for each value under it.
	const longestPath = 100
	if !yield(strings.TrimPrefix(path, "."), node) {
		return false
	}
	for i, child := range node.Content {
		childPath := path
		if node.Kind == yaml.MappingNode {
			key := node.Content[i&^1].Value
			if i%2 == 0 || len(path)+len(key) > longestPath {
				continue
			}
			childPath += "." + key
		}
		if !walk(childPath, child, yield) {
			return false
		}
	}
	return true
}

func jsonType(node *yaml.Node) string {
	if isOldBoolean(node) {
		return "bool"
	}
	return map[string]string{
		"!!str": "string", "!!int": "number", "!!float": "number", "!!bool": "bool", "!!seq": "array",
		"!!map": "object",
	}[node.ShortTag()]
}

// isOldBoolean finds a bare yes or off, which is text to YAML 1.2 and true or false to kubectl's parser.
func isOldBoolean(node *yaml.Node) bool {
	return node.Style == 0 &&
		slices.Contains(strings.Fields("y Y yes Yes YES on On ON n N no No NO off Off OFF"), node.Value)
}

func near(line int) string {
	if line == 0 {
		return ""
	}
	return fmt.Sprintf(" near line %d", line)
}

// List quotes names for a message, which stays short whatever they are.
func List(names ...string) string {
	const most, longest = 12, 120
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		if len(name) > longest {
			name = name[:longest] + "..."
		}
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}

func malformed(format string, args ...any) *credential.Error {
	return credential.Errorf(credential.Malformed, format, args...)
}
