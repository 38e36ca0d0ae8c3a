package config

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// definition returns the expression behind a reference to a local, to a child module's variable, or to an output.
// It is absent for anything else. The outputs of a well-known module are not followed, so that the result is the
// same before and after `init`.
func (m *Module) definition(path []string) Term {
	var next Term
	var rest []string
	switch call, selected := m.PossibleInstance(path); {
	case len(path) > 1 && (path[0] == Local || (path[0] == "var" && m.Parent != nil)):
		next, rest = m.Definition(path[0], path[1]), path[2:]
	case !call.Absent() && call.Child() != nil && call.Type() == "" && len(selected) > 0:
		next, rest = call.Child().Find("output", selected[0]).Get("value"), selected[1:]
	}
	for _, name := range rest {
		if field := next.Resolve().Get(name); !field.Absent() {
			next = field
		} else {
			break
		}
	}
	return next
}

// visit identifies a term. A piece of an expression gets a new Node each time, so its Node does not.
type visit struct {
	in    *Module
	expr  hclsyntax.Expression
	block *Node
}

// isNew adds the term to seen, and reports whether it was missing.
func (t Term) isNew(seen map[visit]bool) bool {
	key := visit{in: t.In, expr: t.Expr}
	if t.Expr == nil {
		key.block = t.Node
	}
	isNew := !seen[key]
	seen[key] = true
	return isNew
}

// anyPart reports whether match accepts a part of the expression, or of a definition that it refers to.
func (t Term) anyPart(match func(owner Term, part hclsyntax.Node) bool) (found bool) {
	seen := map[visit]bool{}
	for pending := []Term{t}; len(pending) > 0 && !found; pending = pending[1:] {
		next := pending[0]
		if next.Absent() || next.Expr == nil || !next.isNew(seen) {
			continue
		}
		_ = hclsyntax.VisitAll(next.Expr, func(part hclsyntax.Node) hcl.Diagnostics {
			found = found || match(next, part)
			return nil
		})
		for _, traversal := range next.Expr.Variables() {
			pending = append(pending, next.In.definition(Steps(traversal)))
		}
	}
	return found
}

// Calls reports whether the value is computed with one of these functions.
func (t Term) Calls(names ...string) bool {
	return t.anyPart(func(_ Term, part hclsyntax.Node) bool {
		call, ok := part.(*hclsyntax.FunctionCallExpr)
		return ok && slices.Contains(names, call.Name)
	})
}

// RefersTo reports whether the value is computed from a reference that match accepts.
func (t Term) RefersTo(match func(in *Module, path []string) bool) bool {
	return t.anyPart(func(owner Term, part hclsyntax.Node) bool {
		reference, ok := part.(*hclsyntax.ScopeTraversalExpr)
		return ok && len(reference.Traversal) > 1 && match(owner.In, Steps(reference.Traversal))
	})
}

// FilesRead lists the paths that the value reads with file().
func (t Term) FilesRead() (paths []Term) {
	t.anyPart(func(owner Term, part hclsyntax.Node) bool {
		if call, ok := part.(*hclsyntax.FunctionCallExpr); ok && call.Name == "file" && len(call.Args) == 1 {
			paths = append(paths, owner.Sub(call.Args[0]))
		}
		return false
	})
	return paths
}

// IsEmptyLiteral is true for an absent value, and for null, "", false, [] and {} as they are written.
func (t Term) IsEmptyLiteral() bool {
	if t.Absent() {
		return true
	}
	constant := Term{t.Node, emptyModule()}
	truth, isBool := constant.Truth()
	return constant.Empty() || (isBool && !truth)
}

// Choices returns the expressions of which a run takes one, whatever its variables are. It looks through
// definitions, conditionals, fallbacks, decoding, and changes of a URL's scheme.
func (t Term) Choices() (choices []Term) {
	seen := map[visit]bool{}
	for pending := []Term{t}; len(pending) > 0; pending = pending[1:] {
		next := pending[0]
		if next.Absent() || !next.isNew(seen) {
			continue
		}
		if inner := next.alternatives(); len(inner) > 0 {
			pending = append(pending, inner...)
		} else {
			choices = append(choices, next)
		}
	}
	return choices
}

func (t Term) alternatives() (terms []Term) {
	var inner []hclsyntax.Expression
	isScheme := func(expr hclsyntax.Expression) bool {
		text, known := Term{t.part(expr), emptyModule()}.KnownText()
		return known && slices.Contains([]string{"", "https", "https:", "https://"}, text)
	}
	switch expr := t.Expr.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		// A definition that holds more than the selected part is no alternative.
		path := Steps(expr.Traversal)
		if next := t.In.definition(path); !next.Absent() && (next.Name == path[len(path)-1] || t.In.endsAtName(path)) {
			return []Term{next}
		}
	case *hclsyntax.ParenthesesExpr:
		inner = append(inner, expr.Expression)
	case *hclsyntax.TemplateWrapExpr:
		inner = append(inner, expr.Wrapped)
	case *hclsyntax.ConditionalExpr:
		inner = append(inner, expr.TrueResult, expr.FalseResult)
	case *hclsyntax.TemplateExpr:
		if len(expr.Parts) == 2 && isScheme(expr.Parts[0]) {
			inner = expr.Parts[1:]
		}
	case *hclsyntax.FunctionCallExpr:
		if slices.Contains([]string{"try", "coalesce", "base64decode", "sensitive", "trimspace"}, expr.Name) {
			inner = expr.Args
		} else if expr.Name == "replace" && len(expr.Args) == 3 && isScheme(expr.Args[2]) {
			inner = expr.Args[:1]
		}
	}
	for _, expr := range inner {
		terms = append(terms, t.Sub(expr))
	}
	return terms
}

// endsAtName reports whether a reference selects a whole local, variable or output.
func (m *Module) endsAtName(path []string) bool {
	_, rest := m.PossibleInstance(path)
	return len(path) == 2 || (path[0] == ModuleCall && len(rest) == 1)
}

// HasAlternatives reports whether runs that set the value can take it from different expressions.
func (t Term) HasAlternatives() bool {
	return len(slices.DeleteFunc(t.Choices(), Term.IsEmptyLiteral)) > 1
}

// IsAlwaysEmpty is true for a value that no run's variables can set.
func (t Term) IsAlwaysEmpty() bool {
	return !slices.ContainsFunc(t.Choices(), func(choice Term) bool { return !choice.IsEmptyLiteral() })
}

// MayBeEmpty is true if the files show that some run's variables could make the value null or "".
func (t Term) MayBeEmpty() bool {
	return slices.ContainsFunc(t.Choices(), func(choice Term) bool {
		return choice.Empty() || !choice.ArgumentOf("one", "lookup", "join").Absent()
	})
}

// EndsWith reports whether a string is known to end with suffix, even if its start is computed.
func (t Term) EndsWith(suffix string) bool {
	if pattern := t.ArgumentOf("format"); !pattern.Absent() {
		t = pattern
	}
	if t = t.Resolve(); t.Absent() {
		return false
	}
	if template, ok := t.Expr.(*hclsyntax.TemplateExpr); ok && len(template.Parts) > 1 {
		t = t.Sub(template.Parts[len(template.Parts)-1])
	}
	text, _ := t.KnownText()
	return strings.HasSuffix(text, suffix)
}

// LastStep is the attribute or key that the expression selects last, or "".
func (t Term) LastStep() string {
	var steps []string
	if t = t.Resolve(); t.Absent() {
		return ""
	}
	switch expr := t.Expr.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		steps = Steps(expr.Traversal)
	case *hclsyntax.RelativeTraversalExpr:
		steps = Steps(expr.Traversal)
	}
	return strings.Join(steps[max(0, len(steps)-1):], "")
}

// HasText reports whether a string from which the value is computed contains one of the words.
func (t Term) HasText(words ...string) bool {
	return t.anyPart(func(_ Term, part hclsyntax.Node) bool {
		literal, ok := part.(*hclsyntax.LiteralValueExpr)
		return ok && slices.ContainsFunc(words, func(word string) bool {
			text, _ := knownString(literal.Val)
			return strings.Contains(text, word)
		})
	})
}

// Contains reports whether the value is computed from all the references and strings that other is computed from.
func (t Term) Contains(other Term) bool {
	return !other.anyPart(func(owner Term, part hclsyntax.Node) bool {
		switch part := part.(type) {
		case *hclsyntax.LiteralValueExpr:
			text, _ := knownString(part.Val)
			return !t.HasText(text)
		case *hclsyntax.ScopeTraversalExpr:
			return !t.RefersTo(func(in *Module, path []string) bool {
				return in == owner.In && slices.Equal(path, Steps(part.Traversal))
			})
		}
		return false
	})
}

// IsSameExpression reports whether two expressions are in one module, and differ in layout at most.
func (t Term) IsSameExpression(other Term) bool {
	tokens := func(t Term) hclsyntax.Tokens {
		all, _ := hclsyntax.LexExpression([]byte(t.Text()), "", hcl.InitialPos)
		return all
	}
	return t.Text() != "" && t.In == other.In && slices.EqualFunc(tokens(t), tokens(other),
		func(a, b hclsyntax.Token) bool { return bytes.Equal(a.Bytes, b.Bytes) })
}

// IsVariable reports whether the expression is a reference to a whole variable.
func (t Term) IsVariable() bool {
	reference, ok := t.Expr.(*hclsyntax.ScopeTraversalExpr)
	return ok && len(reference.Traversal) == 2 && reference.Traversal.RootName() == "var"
}

// IsAlwaysTrue is true for the literal true.
func (t Term) IsAlwaysTrue() bool { return Term{t.Node, emptyModule()}.IsTrue() }
