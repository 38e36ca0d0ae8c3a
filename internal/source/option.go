package source

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Option is one setting of a source. It is a flag on the command line, and an attribute in the provider.
type Option struct {
	// Name is the flag without its dashes. Short is its one-letter form, if it has one.
	Name, Short string
	// Usage is the help text. A word in backticks names the value.
	Usage   string
	Type    Type
	Default string
	Traits  []Trait

	// assign stores a value that Normalize has accepted.
	assign func(value string)
}

// Type is the type of an option's value. A fixed set of values is written as "a|b".
type Type string

// The types, under the names that the command line's help shows.
const (
	String   Type = "string"
	Bool     Type = "bool"
	Duration Type = "duration"
	// List is given by repeating the flag, and CommaList also with commas.
	List      Type = "stringArray"
	CommaList Type = "stringSlice"
)

// Choices returns the fixed set of values, or nil.
func (t Type) Choices() []string {
	if choices := strings.Split(string(t), "|"); len(choices) > 1 {
		return choices
	}
	return nil
}

// Trait is something that the front ends must know about an option.
type Trait string

const (
	// Path options are made absolute in generated files.
	Path Trait = "path"
	// Secret options are redacted, and are refused where they would be written to a file.
	Secret Trait = "secret"
	// OneCluster options name a single cluster, so a listing does not take them.
	OneCluster Trait = "one-cluster"
	// ImpliesAccount options decide the account without naming it, as a profile does. They let a
	// kubeconfig entry that pins no account be matched with its cluster.
	ImpliesAccount Trait = "implies-account"
	// ChoosesAddress options change the address or the CA that a lookup returns.
	ChoosesAddress Trait = "chooses-address"
	// NamesCluster is the option without which a request names no cluster.
	NamesCluster Trait = "names-cluster"
	// Listing options are taken only by commands that list clusters.
	Listing Trait = "listing"
	// Hidden options are left out of the help and of the provider.
	Hidden Trait = "hidden"
)

// Has reports whether the option has the trait.
func (o Option) Has(trait Trait) bool { return slices.Contains(o.Traits, trait) }

// Normalize checks value against the option's type, and returns its usual spelling.
func (o Option) Normalize(value string) (string, error) {
	lower := strings.ToLower(strings.TrimSpace(value))
	switch choices := o.Type.Choices(); {
	case o.Type == Bool:
		if on, err := strconv.ParseBool(lower); err == nil {
			return strconv.FormatBool(on), nil
		}
	case o.Type == Duration:
		if duration, err := time.ParseDuration(lower); err == nil {
			return duration.String(), nil
		}
	case choices == nil:
		return value, nil
	case slices.Contains(choices, lower):
		return lower, nil
	}
	return "", About(o.Name, credential.Errorf(credential.Usage, "--%s must be %s", o.Name, o.Type.Describe()))
}

// Describe says what a value must be. An error uses it in place of the value, which may be a misplaced secret.
func (t Type) Describe() string {
	switch t {
	case Bool:
		return "true or false"
	case Duration:
		return "a duration such as 30s"
	case CommaList:
		return "a comma-separated list"
	}
	return "one of " + string(t)
}

// Values holds the options that were given, by name. Only a list has more than one value.
type Values map[string][]string

// OptionSet collects declarations, each of which ties an option to a field. A field's value at the time is the default.
type OptionSet struct {
	options []*Option
}

func (s *OptionSet) add(option Option) *Option {
	s.options = append(s.options, &option)
	return &option
}

// String declares a text option.
func (s *OptionSet) String(field *string, name, usage string, traits ...Trait) *Option {
	return s.add(Option{Name: name, Usage: usage, Type: String, Default: *field, Traits: traits,
		assign: func(value string) { *field = value }})
}

// Choice declares an option with a fixed set of values, in any letter case. The first is the default.
func (s *OptionSet) Choice(field *string, name, usage string, choices ...string) *Option {
	*field = choices[0]
	option := s.String(field, name, usage)
	option.Type = Type(strings.Join(choices, "|"))
	return option
}

// Bool declares an option that is false unless it is given.
func (s *OptionSet) Bool(field *bool, name, usage string, traits ...Trait) *Option {
	return s.add(Option{Name: name, Usage: usage, Type: Bool, Traits: traits,
		assign: func(value string) { *field = value == "true" }})
}

// Duration declares an option such as 15m.
func (s *OptionSet) Duration(field *time.Duration, name, usage string, traits ...Trait) *Option {
	return s.add(Option{Name: name, Usage: usage, Type: Duration, Default: field.String(), Traits: traits,
		assign: func(value string) { *field, _ = time.ParseDuration(value) }})
}

// List declares an option that can be repeated.
func (s *OptionSet) List(field *[]string, name, usage string, traits ...Trait) *Option {
	return s.add(Option{Name: name, Usage: usage, Type: List, Traits: traits,
		assign: func(value string) { *field = append(*field, value) }})
}

// CommaList declares a list that the command line also splits at commas.
func (s *OptionSet) CommaList(field *[]string, name, usage string, traits ...Trait) *Option {
	option := s.List(field, name, usage, traits...)
	option.Type = CommaList
	return option
}

// All returns the options in the order of their declaration.
func (s *OptionSet) All() []Option {
	all := make([]Option, len(s.options))
	for i, option := range s.options {
		all[i] = *option
	}
	return all
}

// Assign stores normalized values in their fields. It skips names that were not declared.
func (s *OptionSet) Assign(values Values) {
	for _, option := range s.options {
		for _, value := range values[option.Name] {
			option.assign(value)
		}
	}
}
