package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// vertex is a block of a module. Terraform starts a module before all of its blocks and
// finishes it after them, so a module that was read has two more. A module that was not read has one vertex for
// its outputs and one for its end.
type vertex struct {
	block *Node
	in    *Module
	end   bool
}

func (t Term) vertex() vertex {
	if child := t.Child(); child != nil {
		return vertex{in: child, end: true}
	}
	return vertex{block: t.Node, in: t.In, end: t.Name == ModuleCall}
}

// graph is the order in which Terraform works.
type graph struct{ needs, neededBy map[vertex][]vertex }

func (g *graph) link(from vertex, to ...vertex) {
	g.needs[from] = append(g.needs[from], to...)
	for _, v := range to {
		g.neededBy[v] = append(g.neededBy[v], from)
	}
}

func (c *Config) order() *graph {
	if c.graph == nil {
		c.graph = &graph{map[vertex][]vertex{}, map[vertex][]vertex{}}
		for _, m := range c.Modules {
			c.graph.addModule(m)
		}
	}
	return c.graph
}

func (g *graph) addModule(m *Module) {
	start, end := vertex{in: m}, vertex{in: m, end: true}
	if call := m.Caller(); !call.Absent() {
		g.link(start, vertex{in: m.Parent})
		for _, name := range []string{"count", "for_each", "depends_on"} {
			g.link(start, call.Get(name).needs()...)
		}
	}
	for _, block := range m.Blocks(Managed, Data, Ephemeral, ModuleCall, Local, "variable", "output", "provider") {
		v := block.vertex()
		g.link(v, start)
		g.link(end, v)
		switch {
		case block.Child() != nil:
		case block.Name == ModuleCall:
			outputs := vertex{block: block.Node, in: m}
			g.link(v, outputs)
			g.link(outputs, append(block.needs(), start)...)
		case block.Name == "variable":
			g.link(v, m.Caller().Get(block.Labels[0]).needs()...)
		default:
			g.link(v, block.needs()...)
		}
		if block.Name == Managed || block.Name == Data || block.Name == Ephemeral {
			if provider := block.Provider(); !provider.Absent() {
				g.link(v, provider.vertex())
			}
		}
	}
}

// needs lists what the term refers to.
func (t Term) needs() []vertex {
	var needed []vertex
	for _, traversal := range t.references() {
		path := Steps(traversal)
		block, rest := t.In.PossibleInstance(path)
		switch {
		case len(path) > 1 && path[0] == "var":
			block = t.In.Find("variable", path[1])
		case len(path) > 1 && path[0] == Local:
			block = t.In.Find(Local, path[1])
		case !block.Absent() && block.Child() != nil && len(rest) > 0:
			block = block.Child().Find("output", rest[0])
		case !block.Absent() && block.Name == ModuleCall && len(rest) > 0:
			needed = append(needed, vertex{block: block.Node, in: block.In})
			continue
		}
		if !block.Absent() && block.Node != t.Node {
			needed = append(needed, block.vertex())
		}
	}
	return needed
}

// references lists all that a block or a value refers to.
func (n *Node) references() []hcl.Traversal {
	var found []hcl.Traversal
	switch {
	case n == nil:
	case n.Name == "depends_on":
		for _, item := range n.Items {
			found = append(found, item.unquoted()...)
		}
	case n.Expr != nil && n.Text() != NotUnderstood:
		return n.Expr.Variables()
	default:
		for _, child := range slices.Concat(n.Fields, n.Items) {
			found = append(found, child.references()...)
		}
	}
	return found
}

// Dependents returns a test for whether Terraform puts a block after this one.
func (t Term) Dependents() func(Term) bool {
	g, after := t.In.config.order(), map[vertex]bool{}
	// Without the module's files, a reference to any of its outputs counts.
	for pending := []vertex{t.vertex(), {block: t.Node, in: t.In}}; len(pending) > 0; pending = pending[1:] {
		for _, v := range g.neededBy[pending[0]] {
			if !after[v] {
				after[v], pending = true, append(pending, v)
			}
		}
	}
	return func(block Term) bool { return after[block.vertex()] }
}

// Dependencies is a set of blocks, with everything that Terraform puts before them.
type Dependencies struct{ vertices map[vertex]bool }

// Dependencies starts from blocks, and from the blocks that expressions refer to.
func (m *Module) Dependencies(terms ...Term) Dependencies {
	g, found, pending := m.config.order(), map[vertex]bool{}, []vertex{{in: m}}
	for _, t := range terms {
		if !t.Absent() && t.Expr == nil {
			pending = append(pending, t.vertex())
		}
		pending = append(pending, t.needs()...)
	}
	for ; len(pending) > 0; pending = pending[1:] {
		if v := pending[0]; !found[v] {
			found[v], pending = true, append(pending, g.needs[v]...)
		}
	}
	return Dependencies{found}
}

// Has reports whether the set holds the block. A module call counts only if all of the module is in the set.
func (d Dependencies) Has(block Term) bool { return d.vertices[block.vertex()] }

// HasOutputOf reports whether the set holds an output of a module that was not read.
func (d Dependencies) HasOutputOf(call Term) bool {
	return d.vertices[vertex{block: call.Node, in: call.In}]
}

// Without returns the managed resources and module calls that are in d and not in other, ordered by address.
func (d Dependencies) Without(other Dependencies) (blocks []Term) {
	for v := range d.vertices {
		switch {
		case other.vertices[v]:
		case v.block == nil && v.end:
			blocks = append(blocks, v.in.Caller())
		case v.block == nil || (Term{v.block, v.in}).IsRead():
		case v.block.Name == Managed || v.block.Name == ModuleCall:
			blocks = append(blocks, Term{v.block, v.in})
		}
	}
	slices.SortFunc(blocks, func(a, b Term) int { return strings.Compare(a.Title(), b.Title()) })
	return slices.Compact(blocks)
}

// nearestManaged returns a managed resource that Terraform puts before this block, or an absent term.
func (t Term) nearestManaged() Term {
	g, seen := t.In.config.order(), map[vertex]bool{}
	for pending := []vertex{t.vertex()}; len(pending) > 0; pending = pending[1:] {
		for _, v := range g.needs[pending[0]] {
			if v.block != nil && v.block.Name == Managed {
				return Term{v.block, v.in}
			}
			if !seen[v] {
				seen[v], pending = true, append(pending, v)
			}
		}
	}
	return Term{}
}

// HasCycle reports whether blocks wait for each other, which Terraform refuses.
func (c *Config) HasCycle() bool {
	g, waiting := c.order(), map[vertex]int{}
	var ready []vertex
	for v, needs := range g.needs {
		if len(needs) > 0 {
			waiting[v] = len(needs)
		}
	}
	for v := range g.neededBy {
		if waiting[v] == 0 {
			ready = append(ready, v)
		}
	}
	for ; len(ready) > 0; ready = ready[1:] {
		for _, v := range g.neededBy[ready[0]] {
			if waiting[v]--; waiting[v] == 0 {
				delete(waiting, v)
				ready = append(ready, v)
			}
		}
	}
	return len(waiting) > 0
}

// Referenced returns the resources and data sources that anything in the module refers to,
// blocks that this package does not model, such as check and import, included.
func (m *Module) Referenced() map[string]bool {
	found := map[string]bool{}
	for _, file := range m.Files {
		for _, n := range file.Nodes {
			for _, traversal := range n.references() {
				if block, _ := m.Referent(Steps(traversal)); !block.Absent() {
					found[block.Reference()] = true
				}
			}
		}
	}
	return found
}
