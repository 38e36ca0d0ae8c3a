package config

import (
	"cmp"
	"slices"
)

const helmRelease = "helm_release"

// blocksOf returns the resources of one kind and type, in all modules.
func (c *Config) blocksOf(kind, resourceType string) (found []Term) {
	for _, m := range c.Modules {
		isOther := func(t Term) bool { return t.Type() != resourceType }
		found = append(found, slices.DeleteFunc(m.Blocks(kind), isOther)...)
	}
	return found
}

// HelmNamespaces returns the namespaces in which helm provider 3 will look for release records through any connection,
// as far as the files tell. An empty name stands for a namespace that they do not give.
func (c *Config) HelmNamespaces() (namespaces []string) {
	for _, release := range c.blocksOf(Managed, helmRelease) {
		provider, written := release.Provider(), release.Get("namespace")
		namespace, _ := written.KnownText()
		if written.Absent() {
			namespace = cmp.Or(c.getenv("HELM_NAMESPACE"), "default")
		}
		usesSecrets := provider.Get("helm_driver").Absent() && c.getenv("HELM_DRIVER") == ""
		if usesSecrets && release.mayExist() && provider.IsHelm3() && len(provider.Connections()) > 0 {
			namespaces = append(namespaces, namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// mayExist is false if the block, or a module call that leads to it, has no instance.
func (t Term) mayExist() bool { return t.Absent() || (!t.Disabled() && t.In.Caller().mayExist()) }
