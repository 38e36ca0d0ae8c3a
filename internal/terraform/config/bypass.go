package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// Bypass is a part of a provider block that can keep the provider from using its kubetoken_connection.
type Bypass struct {
	// At is the part to change.
	At Term
	// OfRelease is true if At is a release without a provider block, or the call of a module that has one.
	OfRelease bool
	// Problem and Fix are whole sentences. They quote no value.
	Problem, Fix string
}

var connectionAttributes = []string{"host", "cluster_ca_certificate", "token"}

// HelmProviders returns the helm provider blocks of all modules.
func (c *Config) HelmProviders() (found []Term) {
	for _, m := range c.Modules {
		for _, provider := range m.Blocks("provider") {
			if m.ProviderType(provider.Labels[0]) == "helm" {
				found = append(found, provider)
			}
		}
	}
	return found
}

// IsHelm3 reports whether a provider block has the syntax of helm provider 3: kubernetes is an object, not a block.
func (t Term) IsHelm3() bool {
	settings := t.Get("kubernetes")
	return !settings.Absent() && settings.Expr != nil && !settings.IsList() && t.In.ProviderType(t.Labels[0]) == "helm"
}

// HelmBypasses checks all helm provider blocks and releases. If the configuration has a connection, each release needs
// a provider block that sets kubernetes. A release without such a block has probably lost it by mistake.
func (c *Config) HelmBypasses() (found []Bypass) {
	for _, provider := range c.HelmProviders() {
		found = append(found, provider.helmBypasses()...)
	}
	if len(c.blocksOf(Ephemeral, Connection)) == 0 || c.ProviderVersions("helm").AllBefore(Version{3}) {
		return found
	}
	for _, release := range c.blocksOf(Managed, helmRelease) {
		site, provider := release.SeenFrom(c.Root), release.Provider()
		settings, isReadable := provider.Section("kubernetes")
		if settings.Absent() && isReadable && provider.Get("kubernetes").IsAlwaysEmpty() &&
			!slices.ContainsFunc(found, func(other Bypass) bool { return other.At == site }) {
			found = append(found, Bypass{
				At:        site,
				OfRelease: true,
				Problem:   release.Title() + " has no helm provider block that sets kubernetes.",
				Fix: "Select such a block with the provider argument, or with providers in the module's call, even " +
					"if the release is switched off. If a module has an empty helm block, remove that block. For a " +
					`cluster that the environment names, write provider "helm" { kubernetes = {} }.`,
			})
		}
	}
	return found
}

// helmBypasses checks a block of helm provider 3, which does not report that it cannot connect. If a connection can
// reach the block at all, the block must have that connection's three attributes and nothing else, in every run.
// What the files do not prove is refused. A variable's value proves nothing, because -var can change it.
func (t Term) helmBypasses() (found []Bypass) {
	settings := t.Get("kubernetes")
	reaching := settings.Connections()
	if !t.IsHelm3() || len(reaching) == 0 {
		return nil
	}
	connection, written := reaching[0], settings.Resolve()
	const fix = "Set kubernetes to one whole connection, always the same, such as " +
		"ephemeral.kubetoken_connection.NAME. Use no condition or function, and no index or key that comes from a " +
		"resource. To reach the cluster through a proxy, set cluster_proxy. To switch a cluster off, give it an " +
		"empty name."
	add := func(at Term, problem string) { found = append(found, Bypass{At: at, Problem: problem, Fix: fix}) }
	const computed = "These settings are computed, so they could keep the helm provider from using the connection."
	names := connectionAttributes
	switch {
	case written.HasFields():
		names = nil
		instances := map[string]bool{}
		for _, name := range connectionAttributes {
			value := written.Get(name)
			if !value.isAlways(connection, name) {
				add(FirstSet(value, written), name+" does not come unchanged from the helm provider's connection.")
			}
			instances[strings.TrimSuffix(value.Resolve().Text(), "."+name)] = true
		}
		if len(found) == 0 && len(instances) > 1 && connection.mayRepeat() {
			add(written, "These settings could come from different instances of the connection.")
		}
		for _, field := range written.Fields {
			names = append(names, field.Name)
			if value := written.Beside(field); !slices.Contains(connectionAttributes, field.Name) &&
				!value.IsAlwaysEmpty() {
				add(value, field.Name+" can keep the helm provider from using the connection.")
			}
		}
	case !settings.isAlways(connection):
		add(settings, computed)
	}
	if kind := settings.Evaluate().Type(); len(found) == 0 && kind.IsObjectType() && !hasExactly(kind, names) {
		add(settings, "The type of a module's variable adds or removes attributes of the connection.")
	}
	return found
}

// mayRepeat reports whether the block, or a module call that leads to it, has count or for_each.
func (t Term) mayRepeat() bool { return !t.Absent() && (t.Repeats() || t.In.Caller().mayRepeat()) }

func hasExactly(object cty.Type, names []string) bool {
	return slices.Equal(slices.Sorted(maps.Keys(object.AttributeTypes())), slices.Sorted(slices.Values(names)))
}

// isAlways reports whether the value is, in every run, the connection or its attribute at path.
// A connection with `enabled` is null in some runs.
func (t Term) isAlways(connection Term, path ...string) bool {
	s := newSearch(func(o Origin) bool { return o.Term == connection })
	s.unchanged, s.everyRun, s.alwaysSet = true, true, true
	found := s.from(t)
	return !found.Absent() && slices.Equal(found.Path, path) && connection.Get("lifecycle").Get("enabled").Absent()
}
