package request

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// encoded is a request on its way to the broker or a worker. It may hold secrets.
type encoded struct {
	Source  string
	Options RawStrings
	Env     RawStrings
	Timeout time.Duration
}

// MarshalJSON gives equal requests the same encoding.
func (r Request) MarshalJSON() ([]byte, error) {
	e := encoded{Source: r.Definition.Name, Env: r.env.List(), Timeout: r.Timeout}
	for _, name := range slices.Sorted(maps.Keys(r.given)) {
		for _, value := range r.given[name] {
			e.Options = append(e.Options, name+"="+value)
		}
	}
	slices.Sort(e.Env)
	return json.Marshal(e)
}

// UnmarshalJSON checks the request again, because the sender may be another version of kubetoken.
func (r *Request) UnmarshalJSON(data []byte) (err error) {
	var e encoded
	if err := json.Unmarshal(data, &e); err != nil {
		return err
	}
	definition, ok := source.Lookup(e.Source)
	if !ok {
		return credential.Errorf(credential.Usage, "this version of kubetoken has no source %q", e.Source)
	}
	values := source.Values{}
	for _, option := range e.Options {
		name, value, _ := strings.Cut(option, "=")
		values[name] = append(values[name], value)
	}
	*r, err = New(definition, values, host.Environment{}.With(e.Env...))
	r.Timeout = e.Timeout
	return err
}

// RawStrings are encoded as bytes: paths and variables need not be UTF-8, and JSON strings must be.
type RawStrings []string

// MarshalJSON encodes each string in base64.
func (s RawStrings) MarshalJSON() ([]byte, error) {
	raw := make([][]byte, len(s))
	for i, text := range s {
		raw[i] = []byte(text)
	}
	return json.Marshal(raw)
}

// UnmarshalJSON undoes MarshalJSON.
func (s *RawStrings) UnmarshalJSON(data []byte) error {
	var raw [][]byte
	err := json.Unmarshal(data, &raw)
	*s = make(RawStrings, len(raw))
	for i, text := range raw {
		(*s)[i] = string(text)
	}
	return err
}
