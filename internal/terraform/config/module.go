package config

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// Module is one call of a folder.
type Module struct {
	*folder
	// Parent is nil for the root.
	Parent *Module
	// Downloaded means that `init` owns the files.
	Downloaded bool

	config   *Config
	call     *Node
	children map[string]*Module
	// key is the module's name in .terraform/modules/modules.json.
	key string
	// inputs are the root's variables, as files and the environment set them.
	inputs map[string]cty.Value
	values map[string]cty.Value
}

func emptyModule() *Module { return &Module{folder: &folder{}} }

// Find returns the block of that kind and labels. A provider's second label is its alias.
func (m *Module) Find(kind string, labels ...string) Term { return Term{m.block(kind, labels...), m} }

// Blocks returns the blocks of each kind in turn.
func (m *Module) Blocks(kinds ...string) []Term {
	var blocks []Term
	for _, kind := range kinds {
		for _, block := range m.kinds[kind] {
			blocks = append(blocks, Term{block, m})
		}
	}
	return blocks
}

// Caller is the module block that calls m. It is absent for the root.
func (m *Module) Caller() Term { return Term{m.call, m.Parent} }

// CalledTwice reports whether the configuration makes several modules of m's folder.
func (m *Module) CalledTwice() bool { return m.calls > 1 }

// Prefix is how Terraform's addresses in this module begin.
func (m *Module) Prefix() string {
	if m.Parent == nil {
		return ""
	}
	return m.Parent.Prefix() + "module." + m.call.Labels[0] + "."
}

// Definition is the expression behind a local or a variable.
func (m *Module) Definition(kind, name string) Term {
	switch argument := m.Caller().Get(name); {
	case kind == Local:
		return m.Find(Local, name).Get("value")
	case kind != "var":
		return Term{}
	case !argument.Absent():
		return argument
	}
	return m.Find("variable", name).Get("default")
}

// Referent returns the resource or module call that an address names, and the rest of the address.
func (m *Module) Referent(path []string) (Term, []string) {
	switch {
	case len(path) < 2:
		return Term{}, nil
	case path[0] == ModuleCall:
		return m.Find(ModuleCall, path[1]), path[2:]
	case len(path) > 2 && (path[0] == Data || path[0] == Ephemeral || path[0] == Managed):
		return m.Find(path[0], path[1], path[2]), path[3:]
	}
	return m.Find(Managed, path[0], path[1]), path[2:]
}

// PossibleInstance is Referent without the instance's key. The block may have no instance in this run.
func (m *Module) PossibleInstance(path []string) (Term, []string) {
	block, rest := m.Referent(path)
	if len(rest) > 0 && block.Repeats() {
		rest = rest[1:]
	}
	return block, rest
}

// Instance is PossibleInstance, but absent if this run has no instance.
func (m *Module) Instance(path []string) (Term, []string) {
	block, rest := m.PossibleInstance(path)
	if block.Absent() || block.Disabled() {
		return Term{}, nil
	}
	return block, rest
}

// managesAnything assumes that a module which was not read has managed resources.
func (m *Module) managesAnything() bool {
	return m == nil || len(m.kinds[Managed]) > 0 || slices.ContainsFunc(m.Blocks(ModuleCall), func(call Term) bool {
		return call.Child().managesAnything()
	})
}
