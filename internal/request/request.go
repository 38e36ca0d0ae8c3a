// Package request holds the one value that says what kubetoken is asked for: a source, its options and an
// environment. The command line, the provider and compat each build one, and nothing changes it afterwards.
package request

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Request is a value: its methods return changed copies, and never write to what copies share.
type Request struct {
	Definition source.Definition
	Settings
	// Client is the request of the Kubernetes client that runs kubetoken as its exec plugin, if there is one.
	Client source.ExecInfo

	// given holds the options that the user gave, both the source's own and the shared ones.
	given source.Values
	env   host.Environment
}

// New checks each value against its option. A shared option that is not given comes from its variable in env.
// The source itself checks the options together later, in the request's environment: see package auth.
func New(definition source.Definition, values source.Values, env host.Environment) (Request, error) {
	r := Request{Definition: definition, env: env}
	var err error
	if r.given, err = normalize(slices.Concat(definition.Options(), SharedOptions()), values); err != nil {
		return Request{}, err
	}
	if r.Settings, err = readSettings(r.given, env); err != nil {
		return Request{}, err
	}
	r.Client, err = source.ParseExecInfo(env.Get(source.ExecInfoVariable))
	return r, err
}

// Env returns the environment in which the source runs.
func (r Request) Env() host.Environment { return r.env }

// Given returns the values that the user gave for an option. A variable does not count.
func (r Request) Given(name string) []string { return slices.Clone(r.given[name]) }

// Value returns what the user gave for an option that is not a list, or "".
func (r Request) Value(name string) string { return cmp.Or(r.given[name]...) }

// Has reports whether the user gave the option.
func (r Request) Has(name string) bool { return len(r.given[name]) > 0 }

// Options returns those of the source's own options that were given and that name the cluster or the identity.
func (r Request) Options() []source.Option {
	return slices.DeleteFunc(r.Definition.Options(), func(option source.Option) bool {
		return !r.Has(option.Name) || option.Has(source.Listing)
	})
}

// With returns a copy in which these of the source's own options are set. An empty value removes an option.
func (r Request) With(options map[string]string) (Request, error) {
	values := source.Values{}
	for name, value := range options {
		values[name] = []string{value}
	}
	changed, err := normalize(r.Definition.Options(), values)
	given := source.Values{}
	maps.Copy(given, r.given)
	maps.DeleteFunc(given, func(name string, _ []string) bool { return values[name] != nil })
	maps.Copy(given, changed)
	r.given = given
	return r, err
}

// WithDefaults is With for the options that have no value yet.
func (r Request) WithDefaults(options map[string]string) (Request, error) {
	options = maps.Clone(options)
	maps.DeleteFunc(options, func(name, _ string) bool { return r.Has(name) })
	return r.With(options)
}

// Bind ties the source's functions to a copy of the options. The functions read this process's environment.
func (r Request) Bind() source.Binding {
	var set source.OptionSet
	binding := r.Definition.Declare(&set)
	set.Assign(r.given)
	return binding
}

// Place says which cluster the options name, as far as they do. It reads no variable.
func (r Request) Place() source.Place {
	binding := r.Bind()
	if binding.Place == nil {
		return source.Place{Name: binding.Label()}
	}
	return binding.Place()
}

// Label names the source and the cluster in messages.
func (r Request) Label() string { return r.LabelFor(r.ClusterName()) }

// ClusterName returns the cluster's short name, or "" if the options name no cluster.
func (r Request) ClusterName() string { return r.Bind().Label() }

// Namespace returns the namespace of the user's own context, if the source has one.
func (r Request) Namespace() string {
	if namespace := r.Bind().Namespace; namespace != nil {
		return namespace()
	}
	return ""
}

// LabelFor is Label for a cluster name that is already known.
func (r Request) LabelFor(cluster string) string {
	if redact.Content(cluster) != "" {
		cluster = redact.Quote(cluster)
	}
	return strings.TrimSpace(r.Definition.Name + " " + cluster)
}

// RefuseSecrets fails if an option holds a value that must not be written to a file.
func (r Request) RefuseSecrets() (err error) {
	for _, option := range r.Options() {
		if option.Has(source.Secret) {
			err = cmp.Or(err, source.About(option.Name, credential.Errorf(credential.Usage,
				"--%s is a secret, which is never written to a file", option.Name).
				WithHint("leave it out, and set its variable where the client runs")))
		}
	}
	return err
}

// Override returns shell with the variables of a provider block, given as NAME=VALUE, set on top. The block wins:
// a variable of the shell that would outrank one of the block's is left out.
func Override(definition source.Definition, shell host.Environment, variables []string) host.Environment {
	block := host.Environment{}.With(variables...)
	for _, override := range definition.Overrides {
		if slices.ContainsFunc(override.Set, func(name string) bool {
			value := strings.TrimSpace(block.Get(name))
			return value != "" && !strings.EqualFold(value, "false")
		}) {
			shell = shell.Without(override.Hides...)
		}
	}
	return shell.With(variables...)
}
