package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Origin is the resource from which a value comes, or the call of a module that is not installed.
type Origin struct {
	Term
	// Path leads from the resource to the value. It is cut short where a function hides the rest.
	Path []string
}

// Attribute is the last step of Path, or "".
func (o Origin) Attribute() string { return strings.Join(o.Path[max(0, len(o.Path)-1):], "") }

// Trace returns the first origin that matches, or an absent term. It follows the value through locals,
// variables, outputs and functions, and through resources whose attribute the configuration sets.
func (t Term) Trace(match func(Origin) bool) Origin { return newSearch(match).from(t) }

// TraceUnchanged is Trace for a value that no function or template changes on its way.
func (t Term) TraceUnchanged(match func(Origin) bool) Origin {
	s := newSearch(match)
	s.unchanged = true
	return s.from(t)
}

// OnlyOrigin returns the attribute that the value comes from in every run that sets it, whatever the variables are.
// It is absent if runs can differ, or if unchanged is set and a function does more than decode the attribute.
// A well-known module counts as one resource, even if it is installed.
func (t Term) OnlyOrigin(match func(Origin) bool, unchanged bool) Origin {
	s := newSearch(match)
	s.unchanged, s.everyRun = unchanged, true
	return s.among(t.Choices(), s.from)
}

// TraceTo is Trace for resources of these types.
func (t Term) TraceTo(types ...string) Origin {
	return t.Trace(func(o Origin) bool { return slices.Contains(types, o.Type()) })
}

const mostSteps = 100_000

// search remembers where each reference led, so that it visits each once however many ways lead there.
type search struct {
	match     func(Origin) bool
	unchanged bool
	// everyRun ignores the values that variables have now, and requires all alternatives to have the same origin.
	everyRun bool
	// alwaysSet, with everyRun, allows nothing that could make the value null or unknown in some plan.
	alwaysSet bool

	followed     map[reference]Origin
	steps, depth int
	exhausted    bool
}

type reference struct {
	in   *Module
	path string
}

func newSearch(match func(Origin) bool) *search {
	return &search{match: match, followed: map[reference]Origin{}}
}

func (s *search) from(t Term) Origin {
	if s.depth > 0 {
		return s.find(t, nil)
	}
	s.steps, s.exhausted = 0, false
	found := s.find(t, nil)
	if s.exhausted {
		clear(s.followed)
		t.skipTooComplex()
	}
	return found
}

// find returns the first origin that matches, of the value at path within t.
func (s *search) find(t Term, path []string) Origin {
	if t.Absent() {
		return Origin{}
	}
	if s.steps++; s.steps > mostSteps || s.depth > 4*longestChain || len(path) > deepestNesting {
		s.exhausted = true
		return Origin{}
	}
	if s.alwaysSet && t.mayLoseValue() {
		return Origin{}
	}
	s.depth++
	defer func() { s.depth-- }()
	switch expr := t.Expr.(type) {
	case nil, *hclsyntax.ObjectConsExpr, *hclsyntax.TupleConsExpr:
		return s.findInside(t, path)
	case *hclsyntax.ScopeTraversalExpr:
		return s.follow(t.In, append(Steps(expr.Traversal), path...))
	case *hclsyntax.RelativeTraversalExpr:
		return s.findIn(t, append(Steps(expr.Traversal), path...), expr.Source)
	case *hclsyntax.IndexExpr:
		return s.findIn(t, append([]string{s.key(t.Sub(expr.Key))}, path...), expr.Collection)
	case *hclsyntax.SplatExpr:
		if each, ok := expr.Each.(*hclsyntax.RelativeTraversalExpr); ok {
			path = slices.Concat([]string{AnyKey}, Steps(each.Traversal), path[min(1, len(path)):])
		}
		return s.findIn(t, path, expr.Source)
	case *hclsyntax.ParenthesesExpr:
		return s.findIn(t, path, expr.Expression)
	case *hclsyntax.TemplateWrapExpr:
		return s.findIn(t, path, expr.Wrapped)
	case *hclsyntax.TemplateExpr:
		return s.findInChanged(t, expr.Parts...)
	case *hclsyntax.TemplateJoinExpr:
		return s.findInChanged(t, expr.Tuple)
	case *hclsyntax.ConditionalExpr:
		return s.findInChoice(t, expr, path)
	case *hclsyntax.ForExpr:
		return s.findInChanged(t, expr.ValExpr, expr.CollExpr)
	case *hclsyntax.FunctionCallExpr:
		return s.findInCall(t, expr, path)
	}
	return Origin{}
}

// mayLoseValue is true for a function, a condition, and an index or a key that waits for a resource.
func (t Term) mayLoseValue() bool {
	var keys []Term
	switch expr := t.Expr.(type) {
	case *hclsyntax.FunctionCallExpr, *hclsyntax.ConditionalExpr:
		return true
	case *hclsyntax.IndexExpr:
		keys = append(keys, t.Sub(expr.Key))
	case *hclsyntax.ObjectConsExpr:
		for _, item := range expr.Items {
			keys = append(keys, t.Sub(item.KeyExpr))
		}
	}
	// A constant is known even in a module that has depends_on.
	keys = slices.DeleteFunc(keys, func(key Term) bool { return len(key.references()) == 0 })
	return len(keys) > 0 && len(t.In.Dependencies(keys...).Without(Dependencies{})) > 0
}

// among returns the first origin that one of the alternatives has or, with everyRun, the origin that all of them have.
func (s *search) among(alternatives []Term, originOf func(Term) Origin) (only Origin) {
	for _, alternative := range alternatives {
		if s.everyRun && !s.alwaysSet && alternative.IsEmptyLiteral() {
			continue
		}
		switch found := originOf(alternative); {
		case !s.everyRun && found.Absent():
		case !s.everyRun:
			return found
		case found.Absent(), !only.Absent() && (found.Term != only.Term || !slices.Equal(found.Path, only.Path)):
			return Origin{}
		default:
			only = found
		}
	}
	return only
}

// findIn looks for path in pieces of t's expression.
func (s *search) findIn(t Term, path []string, exprs ...hclsyntax.Expression) Origin {
	var pieces []Term
	for _, expr := range exprs {
		pieces = append(pieces, t.Sub(expr))
	}
	return s.among(pieces, func(piece Term) Origin { return s.find(piece, path) })
}

// findInChanged is for the inputs of a template or a function that makes a new value of them.
func (s *search) findInChanged(t Term, exprs ...hclsyntax.Expression) Origin {
	if s.unchanged {
		return Origin{}
	}
	isConstant := func(expr hclsyntax.Expression) bool { return s.everyRun && len(expr.Variables()) == 0 }
	return s.findIn(t, nil, slices.DeleteFunc(slices.Clone(exprs), isConstant)...)
}

func (s *search) findInCall(t Term, call *hclsyntax.FunctionCallExpr, path []string) Origin {
	switch args := call.Args; call.Name {
	case "one", "element":
		return s.findIn(t, append([]string{AnyKey}, path...), args[:min(1, len(args))]...)
	case "lookup":
		if len(args) < 2 {
			break
		}
		// lookup(map, key, default) is try(map[key], default).
		item := &hclsyntax.IndexExpr{Collection: args[0], Key: args[1], SrcRange: call.Range()}
		args = append([]hclsyntax.Expression{item}, args[2:]...)
		fallthrough
	case "try", "coalesce":
		// What follows an argument that is known to be set is never used.
		isSet := func(arg hclsyntax.Expression) bool { return t.Sub(arg).Beginning() != "" }
		if used := slices.IndexFunc(args, isSet); used >= 0 && !s.everyRun {
			args = args[:used+1]
		}
		return s.findIn(t, path, args...)
	case "merge", "concat", "coalescelist", "tolist", "tomap", "tostring", "values", "sensitive", "nonsensitive",
		"trimspace", "chomp":
		return s.findIn(t, path, args...)
	case "base64decode", "jsondecode", "yamldecode":
		if s.everyRun {
			return s.findIn(t, nil, args...)
		}
	}
	return s.findInChanged(t, call.Args...)
}

func (s *search) key(t Term) string {
	if s.everyRun {
		t.In = emptyModule()
	}
	if key, ok := t.KnownText(); ok {
		return key
	}
	return AnyKey
}

func (s *search) findInside(t Term, path []string) Origin {
	var selected []Term
	for _, child := range slices.Concat(t.Fields, t.Items) {
		if len(path) == 0 || path[0] == AnyKey || child.Name == "" || child.Name == path[0] {
			selected = append(selected, t.Beside(child))
		}
	}
	return s.among(selected, func(child Term) Origin { return s.find(child, path[min(1, len(path)):]) })
}

// findInChoice follows a conditional. If the condition is unknown, every branch that has a value must match.
func (s *search) findInChoice(t Term, choice *hclsyntax.ConditionalExpr, path []string) Origin {
	yes, no := t.Sub(choice.TrueResult), t.Sub(choice.FalseResult)
	switch condition, known := t.Sub(choice.Condition).Truth(); {
	case s.everyRun:
		return s.findIn(t, path, choice.TrueResult, choice.FalseResult)
	case known && condition, !known && no.Empty():
		return s.find(yes, path)
	case known, yes.Empty():
		return s.find(no, path)
	case s.find(no, path).Absent():
		return Origin{}
	}
	return s.find(yes, path)
}

func (s *search) follow(m *Module, path []string) Origin {
	key := reference{m, strings.Join(path, "\x00")}
	found, seen := s.followed[key]
	if !seen && len(path) > 1 {
		// This ends a cycle.
		s.followed[key] = Origin{}
		found = s.followUncached(m, path)
		s.followed[key] = found
	}
	return found
}

func (s *search) followUncached(m *Module, path []string) Origin {
	if s.everyRun && path[0] == "var" && m.Parent == nil {
		return Origin{}
	} else if path[0] == "var" || path[0] == Local {
		return s.find(m.Definition(path[0], path[1]), path[2:])
	}
	block, rest := m.PossibleInstance(path)
	if block.Absent() || (!s.everyRun && block.Disabled()) {
		return Origin{}
	}
	if child := block.Child(); child != nil && (!s.everyRun || block.Type() == "") {
		if len(rest) > 0 && rest[0] != AnyKey {
			return s.find(child.Find("output", rest[0]).Get("value"), rest[1:])
		}
		return s.among(child.Blocks("output"), func(output Term) Origin {
			return s.find(output.Get("value"), rest[min(1, len(rest)):])
		})
	}
	found := Origin{block, rest}
	if block.Type() != "" && s.match(found) {
		return found
	}
	return s.find(found.passedThrough())
}

// Argument returns the expression that sets a resource's attribute, and the rest of the path.
// Without one, the provider computes the attribute.
func (o Origin) Argument() (Term, []string) {
	if o.Name == ModuleCall {
		// The GKE module cuts its name output from the cluster's id, so that output is unknown at first.
		if len(o.Path) == 1 && (o.Path[0] == "cluster_name" || o.Path[0] == "aks_name") {
			return o.ClusterName(), nil
		}
		return Term{}, nil
	}
	t, path := o.Term, o.Path
	for ; len(path) > 0 && !t.Absent() && (t.Expr == nil || t.File.IsJSON() && t.HasFields()); path = path[1:] {
		if path[0] != AnyKey {
			t = t.Get(path[0])
		}
	}
	if t.Absent() || t.Expr == nil {
		return Term{}, nil
	}
	return t, path
}

// passedThrough is Argument, but also follows the resources whose output is a copy of their input.
func (o Origin) passedThrough() (Term, []string) {
	if len(o.Path) > 0 {
		switch o.Type() + "." + o.Path[0] {
		case "terraform_data.output":
			return o.Get("input"), o.Path[1:]
		case "null_data_source.outputs":
			return o.Get("inputs"), o.Path[1:]
		case "template_file.rendered":
			return o.Get("vars"), nil
		}
	}
	return o.Argument()
}
