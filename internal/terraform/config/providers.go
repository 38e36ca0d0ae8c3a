package config

import (
	"slices"
	"strings"
)

// ProviderRef names a provider configuration within one module.
type ProviderRef struct{ Name, Alias string }

func (r ProviderRef) String() string { return strings.TrimSuffix(r.Name+"."+r.Alias, ".") }

func providerRefAt(n *Node) ProviderRef {
	path := append(n.Address(), "", "")
	return ProviderRef{path[0], path[1]}
}

// ProviderRef is the configuration that a resource selects, or that a provider block defines.
func (t Term) ProviderRef() ProviderRef {
	switch selected := t.Field("provider"); {
	case t.Name == "provider":
		return ProviderRef{t.Labels[0], t.Field("alias").Literal()}
	case selected != nil:
		return providerRefAt(selected)
	}
	name, _, _ := strings.Cut(t.Labels[0], "_")
	return ProviderRef{Name: name}
}

// Provider is the block under which a resource or a well-known module is read. It is absent if there is none.
func (t Term) Provider() Term {
	if t.Absent() {
		return Term{}
	}
	if t.Name != ModuleCall {
		return t.In.Provider(t.ProviderRef())
	}
	name, _, _ := strings.Cut(t.Type(), "_")
	if passed := t.Get("providers").Get(name); !passed.Absent() {
		return t.In.Provider(providerRefAt(passed.Node))
	}
	return t.In.Provider(ProviderRef{Name: name})
}

// Passed lists the configurations that a module call passes by name.
func (t Term) Passed() []ProviderRef {
	var refs []ProviderRef
	for _, passed := range t.Field("providers").Children() {
		refs = append(refs, providerRefAt(passed))
	}
	return refs
}

// ProviderSource is what required_providers gives for a local name, in lower case.
func (m *Module) ProviderSource(name string) string {
	return strings.ToLower(m.block(Required, name).Field("value").Field("source").Literal())
}

// ProviderType resolves a local name, such as k8s for hashicorp/kubernetes.
func (m *Module) ProviderType(name string) string {
	if source := m.ProviderSource(name); source != "" {
		return source[strings.LastIndex(source, "/")+1:]
	}
	return name
}

// LocalName is the name under which Terraform looks for a provider's blocks.
func (m *Module) LocalName(providerType string) string {
	if m.block(Required, providerType) == nil || m.ProviderType(providerType) != providerType {
		for _, required := range m.kinds[Required] {
			if m.ProviderType(required.Labels[0]) == providerType {
				return required.Labels[0]
			}
		}
	}
	return providerType
}

// Provider returns the block that configures ref, which is absent if there is none.
func (m *Module) Provider(ref ProviderRef) Term {
	block, _ := m.FollowProvider(ref)
	return block
}

// FollowProvider also returns what ref is called where the search ended.
func (m *Module) FollowProvider(ref ProviderRef) (Term, ProviderRef) {
	if m.block(Required, ref.Name) == nil {
		ref.Name = m.LocalName(ref.Name)
	}
	block := m.Find("provider", ref.Name, ref.Alias)
	switch passed := m.call.Field("providers").Field(ref.String()); {
	case passed != nil && !block.configures():
		return m.Parent.FollowProvider(providerRefAt(passed))
	// Even an empty block keeps a module from inheriting the provider.
	case m.Parent == nil, !block.Absent(), ref.Alias != "":
		return block, ref
	}
	// A call's providers argument does not stop the others from being inherited.
	return m.Parent.FollowProvider(ProviderRef{Name: m.Parent.LocalName(m.ProviderType(ref.Name))})
}

// configures is false for a provider block that a module's caller may replace, by passing the provider.
func (t Term) configures() bool {
	return slices.ContainsFunc(t.Children(), func(n *Node) bool { return n.Name != "alias" && n.Name != "version" })
}

// Aliases lists the aliased configurations of a provider that the module can select.
func (m *Module) Aliases(providerType string) []ProviderRef {
	var refs []ProviderRef
	for _, block := range m.Blocks("provider") {
		refs = append(refs, block.ProviderRef())
	}
	for _, passed := range m.call.Field("providers").Children() {
		name, alias, _ := strings.Cut(passed.Name, ".")
		if ref := (ProviderRef{name, alias}); !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return slices.DeleteFunc(refs, func(ref ProviderRef) bool {
		return ref.Alias == "" || m.ProviderType(ref.Name) != providerType
	})
}
