// Package source is how a package under pkg/providers offers itself to the front ends without exporting anything
// for them. The package calls Register from init, and internal/sourcetable imports it.
package source

import (
	"log/slog"
	"slices"

	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Definition describes one source.
type Definition struct {
	Name string
	// Title is its kind of cluster, such as "Amazon EKS", for the commands that print no credential.
	Title   string
	Short   string
	Long    string
	Example string
	// Variables are the prefixes of the variables that can steer its lookup to another cluster. The broker remembers
	// an address while these, the options, the pins and the identity stay the same. With none, each call looks it up.
	Variables []string
	// Overrides keep the shell from outranking the variables that a provider block sets.
	Overrides []Override
	// PlaceOptions give a Place its Account and Area. A source has none if its Place has no Area.
	PlaceOptions []string
	// Declare ties the source's options to a new Binding. It does no I/O.
	Declare func(*OptionSet) Binding
}

// Override hides the shell's Hides variables from a provider block that sets one of the Set variables to a value
// other than "" or "false". A name in Hides may end in * to stand for all with that prefix.
type Override struct{ Set, Hides []string }

// Options returns the source's options, in the order of their declaration.
func (d Definition) Options() []Option {
	var set OptionSet
	d.Declare(&set)
	return set.All()
}

// Binding is a source's functions, tied to one set of option values. Only List uses the network.
type Binding struct {
	// New checks the options. It must succeed before the cluster, and any credentials, exist.
	New func(Env) (credential.Source, error)
	// Label returns the cluster's short name, or "" if the options name no cluster.
	Label func() string
	// Pin returns the settings that the environment supplies now and that a
	// generated kubeconfig must keep, such as a profile or region. It may be nil.
	Pin func() (Pins, error)
	// Namespace returns the namespace of the user's own context, which a new context keeps. It may be nil.
	Namespace func() string
	// Place says which cluster the options name. They may come from a kubeconfig entry that was written in another
	// shell, so Place reads no variable: only the options, and the files that they name. It may be nil.
	Place func() Place
	// List is nil for a source that cannot list its clusters.
	List Lister
	// Complete offers a shell the values of options, by their names.
	Complete map[string]func() []string
}

// Env is what every source is given.
type Env struct {
	// Cache is nil under --no-cache.
	Cache  *cache.Cache
	Logger *slog.Logger
	// ClusterInfo is nil unless the client sent it.
	ClusterInfo *ExecCluster
}

// Pins are the settings that keep a request to its cluster in another shell. They hold no secret, and empty values
// are ignored.
type Pins struct {
	// Flags maps option names to values. An option that the user gave is kept as it is.
	Flags map[string]string
	// Resolved replaces what the user gave with a form that means the same everywhere, such as an ID for a name.
	Resolved map[string]string
	// Env is for settings that have no option.
	Env map[string]string
	// Missing names the option that would tell the cluster from others with the same name, such as "account",
	// where neither the options nor this machine's files give its value.
	Missing string
}

var registered []Definition

// Register adds a source.
func Register(d Definition) { registered = append(registered, d) }

// All returns the registered sources.
func All() []Definition { return slices.Clone(registered) }

// Names returns the names of the registered sources, in alphabetical order.
func Names() (names []string) {
	for _, definition := range registered {
		names = append(names, definition.Name)
	}
	slices.Sort(names)
	return names
}

// Lookup finds a source by name.
func Lookup(name string) (Definition, bool) {
	i := slices.IndexFunc(registered, func(d Definition) bool { return d.Name == name })
	if i < 0 {
		return Definition{}, false
	}
	return registered[i], true
}
