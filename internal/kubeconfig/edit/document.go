package edit

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Document is a kubeconfig being edited.
type Document struct {
	// text is the first YAML document, the only one that kubectl reads. rest is what follows, and is never changed.
	text, rest string
	encoding   encoding
	// parsed is the document node as written, with its anchors and comments.
	parsed *yaml.Node
	// root has its aliases expanded, so that an edit to one entry cannot change another.
	root *yaml.Node
	// original is how client-go read the file. edited has the names of the entries that may now differ from it.
	original *clientcmdapi.Config
	edited   map[string]bool
}

// Parse reads a kubeconfig as kubectl does. Its errors are Malformed, and never quote the data.
func Parse(data []byte) (*Document, error) {
	text, encoding, err := decode(data)
	if err != nil {
		return nil, err
	}
	d := &Document{encoding: encoding, edited: map[string]bool{}}
	if d.original, err = kubeconfig.Parse(data); err != nil {
		return nil, fmt.Errorf("not a valid kubeconfig: %w", err)
	}
	d.text, d.rest = splitDocuments(text)
	if d.parsed, err = parse(d.text); err != nil {
		return nil, errCannotEdit()
	}
	d.root = expandedRoot(d.parsed)
	return d, nil
}

// Config returns the file as it was parsed, without the edits. It must not be changed.
func (d *Document) Config() *clientcmdapi.Config { return d.original }

// splitDocuments cuts before the marker that ends the first document. No value can have one at the start of a line.
func splitDocuments(text string) (first, rest string) {
	offset, started := 0, false
	for line := range strings.SplitAfterSeq(text, lineEnd(text)) {
		word := line[:strings.IndexAny(line+" ", " \t\r\n")]
		if started && (word == "---" || word == "...") {
			break
		}
		content := strings.TrimSpace(line)
		started = started || content != "" && content[0] != '#' && content[0] != '%'
		offset += len(line)
	}
	return text[:offset], text[offset:]
}

func lineEnd(text string) string {
	switch i := strings.IndexAny(text, "\r\n"); {
	case i < 0:
		return "\n"
	case strings.HasPrefix(text[i:], "\r\n"):
		return "\r\n"
	default:
		return text[i : i+1]
	}
}

func parse(text string) (*yaml.Node, error) {
	var document yaml.Node
	// The parser places comments correctly only with LF line ends.
	err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, lineEnd(text), "\n")), &document)
	return &document, err
}

func expandedRoot(document *yaml.Node) *yaml.Node {
	if len(document.Content) == 0 || isNull(document.Content[0]) {
		return newMapping()
	}
	return expand(document.Content[0], true)
}

// Bytes returns the edited file. If no value has changed, that is the original, byte for byte. Otherwise the file is
// laid out as kubectl does it, with anchors expanded. It keeps its values, key order, comments, line ends and encoding.
//
// The result is read back, and is returned only if client-go finds the unedited entries unchanged.
func (d *Document) Bytes() ([]byte, error) {
	if equal(d.root, expandedRoot(d.parsed)) {
		return d.encoding.encode(d.text + d.rest), nil
	}
	text := d.render()
	if written, err := parse(text); err != nil || !equal(d.root, expandedRoot(written)) {
		return nil, errCannotEdit()
	}
	data := d.encoding.encode(strings.ReplaceAll(text, "\n", lineEnd(d.text)) + d.rest)
	result, err := kubeconfig.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the edited file could not be read again: %w", err)
	}
	if !equalExcept(d.edited, d.original.Clusters, result.Clusters) ||
		!equalExcept(d.edited, d.original.Contexts, result.Contexts) ||
		!equalExcept(d.edited, d.original.AuthInfos, result.AuthInfos) {
		return nil, errCannotEdit()
	}
	return data, nil
}

func (d *Document) render() string {
	if json.Valid([]byte(d.text)) {
		return renderJSON(d.root, "") + "\n"
	}
	text := renderYAML(&yaml.Node{
		Kind: yaml.DocumentNode, Content: []*yaml.Node{d.root},
		HeadComment: d.parsed.HeadComment, FootComment: d.parsed.FootComment,
	})
	return text + missingComments(d.text, d.parsed, text)
}

func equalExcept[T any](edited map[string]bool, before, after map[string]*T) bool {
	unedited := func(entries map[string]*T) map[string]*T {
		entries = maps.Clone(entries)
		maps.DeleteFunc(entries, func(name string, _ *T) bool { return edited[name] })
		return entries
	}
	return maps.EqualFunc(unedited(before), unedited(after), func(a, b *T) bool { return reflect.DeepEqual(a, b) })
}

func errCannotEdit() error {
	return credential.Errorf(credential.Malformed, "its YAML cannot be edited without changing other entries").
		WithHint("have kubectl save it once, for example with `kubectl config use-context`, and try again")
}

func (d *Document) entries(section string) []*yaml.Node {
	if list := get(d.root, section); list != nil {
		return list.Content
	}
	return nil
}

func nameOf(entry *yaml.Node) string { return textOf(get(entry, "name")) }
