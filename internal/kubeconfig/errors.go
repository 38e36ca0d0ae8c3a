package kubeconfig

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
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
	hasThatType := func(node *yaml.Node) bool { return jsonType(node) == err.Value }
	failure := malformed("%s is of the wrong type%s", err.Field,
		near(lineOf(tree, strings.Split(err.Field, "."), hasThatType)))
	if err.Value == "number" || err.Value == "bool" {
		return failure.WithHint("if it is meant as text, put it in quotes")
	}
	return failure
}

func base64Error(tree *yaml.Node) error {
	isInvalid := func(node *yaml.Node) bool {
		_, err := base64.StdEncoding.DecodeString(node.Value)
		return err != nil
	}
	for _, keys := range [][]string{
		{"clusters", "cluster", "certificate-authority-data"},
		{"users", "user", "client-certificate-data"}, {"users", "user", "client-key-data"},
	} {
		if line := lineOf(tree, keys, isInvalid); line > 0 {
			return malformed("%s is not base64%s", keys[2], near(line))
		}
	}
	return malformed("a field that ends in -data is not base64")
}

// lineOf follows keys through mappings, and through each item of a list. It returns the line of the first value there
// that matches, or 0.
func lineOf(node *yaml.Node, keys []string, matches func(*yaml.Node) bool) (line int) {
	if len(keys) == 0 && matches(node) {
		return node.Line
	}
	for i := 0; i < len(node.Content) && line == 0; i++ {
		if node.Kind != yaml.MappingNode {
			line = lineOf(node.Content[i], keys, matches)
		} else if i%2 == 1 && len(keys) > 0 && strings.EqualFold(node.Content[i-1].Value, keys[0]) {
			line = lineOf(node.Content[i], keys[1:], matches)
		}
	}
	return line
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
