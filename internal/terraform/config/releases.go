package config

import (
	"cmp"
	"slices"
)

func (c *Config) helmReleases() (releases []Term) {
	for _, m := range c.Modules {
		isOther := func(t Term) bool { return t.Type() != "helm_release" }
		releases = append(releases, slices.DeleteFunc(m.Blocks(Managed), isOther)...)
	}
	return releases
}

// isConnectedHelm3 reports whether a provider block is one of helm provider 3 that may use a connection.
func (t Term) isConnectedHelm3() bool { return t.IsHelm3() && len(t.Connections()) > 0 }

// HelmNamespaces returns the namespaces in which helm provider 3 will look for release records through any connection,
// as far as the files tell. An empty name stands for a namespace that they do not give.
func (c *Config) HelmNamespaces() (namespaces []string) {
	for _, release := range c.helmReleases() {
		provider, written := release.Provider(), release.Get("namespace")
		namespace, _ := written.KnownText()
		if written.Absent() {
			namespace = cmp.Or(c.getenv("HELM_NAMESPACE"), "default")
		}
		usesSecrets := provider.Get("helm_driver").Absent() && c.getenv("HELM_DRIVER") == ""
		if usesSecrets && release.mayExist() && provider.isConnectedHelm3() {
			namespaces = append(namespaces, namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// mayExist is false if the block, or a module call that leads to it, has no instance.
func (t Term) mayExist() bool { return t.Absent() || (!t.Disabled() && t.In.Caller().mayExist()) }
