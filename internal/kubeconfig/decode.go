package kubeconfig

import (
	"encoding/json"

	"sigs.k8s.io/yaml"

	"github.com/kubetoken/kubetoken/internal/host"
)

// Decode reads YAML or JSON that is not a kubeconfig into value, by its JSON
// tags in any letter case. It has the same limits and errors as Parse.
func Decode[T any](data []byte, value *T) error {
	text := host.CleanText(data)
	tree, err := parseWithinLimits(text)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal(text, value); err != nil {
		return explain(err, tree)
	}
	return nil
}

// ToJSON converts YAML within Parse's limits. JSON, and text that cannot be converted, is returned as it is.
func ToJSON(data []byte) []byte {
	var converted json.RawMessage
	if json.Valid(data) || Decode(data, &converted) != nil {
		return data
	}
	return converted
}
