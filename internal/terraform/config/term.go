package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Term is a node and the module in which its names have their meaning. Its Node is nil if it is absent.
type Term struct {
	*Node
	In *Module
}

// Expression reads text as if it stood in m. It is absent if the text is not an expression.
func (m *Module) Expression(text string) Term {
	expr := parseExpression(text)
	if expr == nil {
		return Term{}
	}
	return Term{exprNode(&File{}, []byte(text+"\n"), expr), m}
}

// standalone parses an expression in which every name is unknown.
func standalone(text string) Term { return emptyModule().Expression(text) }

// Absent reports whether there is no such block or value.
func (t Term) Absent() bool { return t.Node == nil }

// Get returns a field. It may be called on an absent term, so that lookups chain.
func (t Term) Get(name string) Term { return Term{t.Field(name), t.In} }

// Beside returns another node of the same module, such as one of t's fields.
func (t Term) Beside(n *Node) Term { return Term{n, t.In} }

// Sub returns a piece of the term's expression.
func (t Term) Sub(expr hclsyntax.Expression) Term { return Term{t.part(expr), t.In} }

// Reference is how the module that holds a resource or a module call refers to it.
func (t Term) Reference() string {
	if t.Name == Managed {
		return strings.Join(t.Labels, ".")
	}
	return t.Name + "." + strings.Join(t.Labels, ".")
}

// Title is the full address of a resource or a module call.
func (t Term) Title() string { return t.In.Prefix() + t.Reference() }

// Repeats reports whether a resource or a module call has count or for_each.
func (t Term) Repeats() bool { return t.Field("count") != nil || t.Field("for_each") != nil }

// Child is the module that a module block calls. It is nil if that was not read.
func (t Term) Child() *Module {
	if t.Name != ModuleCall {
		return nil
	}
	return t.In.children[t.Labels[0]]
}

// SeenFrom returns the block itself if m holds it directly, else the call in m that leads to it, if any does.
func (t Term) SeenFrom(m *Module) Term {
	for !t.Absent() && t.In != m {
		t = t.In.Caller()
	}
	return t
}

// Resolve follows locals and a module's arguments to the expression that is written out.
// A root variable stays as it is, since each run may set it.
func (t Term) Resolve() Term {
	for range longestChain {
		if t.Absent() {
			break
		}
		switch expr := t.Expr.(type) {
		case *hclsyntax.ParenthesesExpr:
			t = t.Sub(expr.Expression)
		case *hclsyntax.TemplateWrapExpr:
			t = t.Sub(expr.Wrapped)
		case *hclsyntax.ScopeTraversalExpr:
			path := Steps(expr.Traversal)
			if len(path) < 2 || (path[0] == "var" && t.In.Parent == nil) {
				return t
			}
			next := t.In.Definition(path[0], path[1])
			for _, name := range path[2:] {
				next = next.Get(name)
			}
			if next.Absent() {
				return t
			}
			t = next
		default:
			return t
		}
	}
	return t
}

// ArgumentOf returns the first argument, if the value is a call of one of these functions.
func (t Term) ArgumentOf(names ...string) Term {
	if t = t.Resolve(); t.Absent() {
		return t
	}
	call, ok := t.Expr.(*hclsyntax.FunctionCallExpr)
	if !ok || len(call.Args) == 0 || !slices.Contains(names, call.Name) {
		return Term{}
	}
	return t.Sub(call.Args[0])
}

// Elements lists a list's items, through locals and concat. It fails if their number may vary.
func (t Term) Elements() ([]Term, bool) {
	var elements []Term
	pending := []Term{t}
	for calls := 0; len(pending) > 0; {
		list := pending[0].Resolve()
		if pending = pending[1:]; list.Absent() {
			continue
		}
		call, isCall := list.Expr.(*hclsyntax.FunctionCallExpr)
		switch {
		case len(elements) > longestChain, calls > longestChain:
			t.skipTooComplex()
			return nil, false
		case list.IsList():
			for _, item := range list.Items {
				elements = append(elements, list.Beside(item))
			}
		case isCall && call.Name == "concat" && !call.ExpandFinal:
			var args []Term
			for _, arg := range call.Args {
				args = append(args, list.Sub(arg))
			}
			pending, calls = append(args, pending...), calls+len(args)
		default:
			return nil, false
		}
	}
	return elements, true
}

// Sections returns the nested blocks or objects of that name. It fails if they are computed.
func (t Term) Sections(name string) ([]Term, bool) {
	var sections []Term
	for _, field := range t.Children() {
		if field.Setting() != name {
			continue
		}
		section := t.Beside(field)
		if field.Name == "dynamic" {
			if each := section.Get("for_each"); each.Empty() {
				continue
			} else if !each.Evaluate().IsKnown() {
				return nil, false
			}
			section = section.Get("content")
		}
		if section.Absent() || section.Evaluate().IsNull() {
			continue
		}
		// JSON may wrap blocks in a list.
		items, isList := section.Elements()
		if !isList {
			items = []Term{section.Resolve()}
		}
		if slices.ContainsFunc(items, func(item Term) bool { return !item.HasFields() }) {
			return nil, false
		}
		sections = append(sections, items...)
	}
	// In JSON, a dynamic block's label is a key.
	dynamic := t.Field("dynamic")
	return sections, dynamic == nil || dynamic.Expr == nil || (dynamic.Field(name) == nil && !dynamic.IsList())
}

// Section is the first of Sections, and absent if there is none.
func (t Term) Section(name string) (Term, bool) {
	sections, ok := t.Sections(name)
	if len(sections) == 0 {
		return Term{In: t.In}, ok
	}
	return sections[0], ok
}
