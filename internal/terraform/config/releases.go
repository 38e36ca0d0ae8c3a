package config

import (
	"cmp"
	"slices"
)

// HelmNamespaces returns the namespaces in which helm provider 3 will look for release records through a connection,
// as far as the files tell. An empty name stands for any namespace that they do not give.
//
// first is the namespace of a release that is certain to be installed through the only connection as soon as that
// opens. It is empty if there is no such release.
func (c *Config) HelmNamespaces() (namespaces []string, first string) {
	var connections, releases []Term
	for _, m := range c.Modules {
		for _, block := range m.Blocks(Ephemeral, Managed) {
			if block.Type() == Connection {
				connections = append(connections, block)
			} else if block.Type() == "helm_release" && block.mayExist() {
				releases = append(releases, block)
			}
		}
	}
	isInput := func(in *Module, path []string) bool { return path[0] == "var" && in.Parent == nil }
	for _, release := range releases {
		provider, written := release.Provider(), release.Get("namespace")
		if !provider.IsHelm3() || len(provider.Connections()) == 0 || !provider.Get("helm_driver").Absent() ||
			c.getenv("HELM_DRIVER") != "" {
			continue
		}
		namespace, _ := written.KnownText()
		if written.Absent() {
			namespace = cmp.Or(c.getenv("HELM_NAMESPACE"), "default")
		}
		namespaces = append(namespaces, namespace)
		// A provider's process is not told which connection it serves.
		if first == "" && len(connections) == 1 && !connections[0].MayBeMany() && !written.RefersTo(isInput) &&
			len(release.In.Dependencies(release).Without(c.Root.Dependencies(connections[0]))) == 1 {
			first = namespace
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces), first
}

// mayExist is false if the block, or a module call that leads to it, has no instance.
func (t Term) mayExist() bool { return t.Absent() || (!t.Disabled() && t.In.Caller().mayExist()) }
