package config

import (
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

// Evaluate returns the value as far as the files determine it. Resources, and many functions, are unknown.
func (t Term) Evaluate() cty.Value {
	if t.Absent() {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	if t.Expr == nil {
		return cty.DynamicVal
	}
	var cost exprCost
	_ = hclsyntax.Walk(t.Expr, &cost)
	scope := &hcl.EvalContext{Variables: map[string]cty.Value{}, Functions: map[string]function.Function{}}
	for _, name := range cost.functions {
		scope.Functions[name] = lookUpFunction(name)
	}
	named := map[string]map[string]cty.Value{"var": {}, Local: {}, "path": {}}
	size := 0
	for _, traversal := range t.Expr.Variables() {
		path := Steps(traversal)
		scope.Variables[path[0]] = cty.DynamicVal
		if values := named[path[0]]; values != nil && len(path) > 1 {
			values[path[1]] = t.In.value(path[0], path[1])
			bytes, parts := measure(values[path[1]])
			size, cost.items = size+bytes, cost.items+parts-1
		}
	}
	if cost.tooCostly() || size > 64*largestValue {
		t.skipTooComplex()
		return cty.DynamicVal
	}
	for kind, values := range named {
		scope.Variables[kind] = cty.ObjectVal(values)
	}
	value, diags := t.Expr.Value(scope)
	if diags.HasErrors() {
		return cty.DynamicVal
	} else if oversized(value) || cost.hasHugeOperand(scope) {
		t.skipTooComplex()
		return cty.DynamicVal
	}
	return value
}

func (m *Module) value(kind, name string) cty.Value {
	key := kind + "." + name
	if value, ok := m.values[key]; ok {
		return value
	}
	if m.config == nil {
		return cty.DynamicVal
	}
	if m.values == nil {
		m.values = map[string]cty.Value{}
	}
	// This ends a cycle.
	value := cty.DynamicVal
	m.values[key] = value
	switch definition, input := m.Definition(kind, name), m.inputs[name]; {
	case kind == "var" && input != cty.NilVal:
		value = input
	case key == "path.module", key == "path.root", key == "path.cwd":
		value = m.path(name)
	case definition.Absent():
	case m.config.depth >= longestChain:
		definition.skipTooComplex()
	default:
		m.config.depth++
		value = definition.Evaluate()
		m.config.depth--
	}
	if kind == "var" {
		value = m.Find("variable", name).convert(value)
	}
	m.values[key] = value
	return value
}

func (m *Module) path(name string) cty.Value {
	if name != "module" {
		m = m.config.Root
	}
	dir, err := filepath.Abs(m.Dir)
	if err != nil {
		return cty.DynamicVal
	}
	return cty.StringVal(dir)
}

// convert gives a value the type of this variable, with the defaults of its optional attributes.
func (t Term) convert(value cty.Value) cty.Value {
	if nullable, known := t.Get("nullable").Truth(); known && !nullable && value.IsNull() {
		value = t.Get("default").Evaluate()
	}
	want, defaults := t.constraint()
	if defaults != nil && !value.IsNull() {
		value = defaults.Apply(value)
	}
	if converted, err := convert.Convert(value, want); err == nil && !oversized(converted) {
		return converted
	}
	return value
}

func (t Term) constraint() (cty.Type, *typeexpr.Defaults) {
	written := t.Get("type")
	// JSON and old configurations quote it.
	if text := written.Literal(); text != "" {
		written = standalone(text)
	}
	if written.Absent() || written.Expr == nil {
		return cty.DynamicPseudoType, nil
	}
	var cost exprCost
	if _ = hclsyntax.Walk(written.Expr, &cost); cost.loops > 0 || cost.hugeNumber {
		return cty.DynamicPseudoType, nil
	}
	want, defaults, diags := typeexpr.TypeConstraintWithDefaults(written.Expr)
	if diags.HasErrors() {
		return cty.DynamicPseudoType, nil
	}
	return want, defaults
}

func knownString(value cty.Value) (string, bool) {
	if value.Type() != cty.String || !value.IsKnown() || value.IsNull() {
		return "", false
	}
	return value.AsString(), true
}

// KnownText is the value, if it is a string that the files determine.
func (t Term) KnownText() (string, bool) { return knownString(t.Evaluate()) }

// Beginning is as much of a string's start as is known.
func (t Term) Beginning() string {
	value := t.Evaluate()
	if text, ok := knownString(value); ok {
		return text
	}
	if value.Type() == cty.String && !value.IsKnown() {
		return value.Range().StringPrefix()
	}
	return ""
}

// Empty reports whether the value is known to be absent, null, "" or an empty collection.
func (t Term) Empty() bool {
	value := t.Evaluate()
	if text, ok := knownString(value); ok {
		return text == ""
	}
	return value.IsNull() || (value.IsWhollyKnown() && value.CanIterateElements() && value.LengthInt() == 0)
}

// FirstSet returns the first of the terms that is not Empty.
func FirstSet(terms ...Term) Term {
	for _, t := range terms {
		if !t.Empty() {
			return t
		}
	}
	return Term{}
}

// Truth is the value as a bool.
func (t Term) Truth() (value, known bool) {
	converted, err := convert.Convert(t.Evaluate(), cty.Bool)
	if err != nil || !converted.IsKnown() || converted.IsNull() {
		return false, false
	}
	return converted.True(), true
}

// IsTrue reports whether the value is known to be true.
func (t Term) IsTrue() bool {
	value, _ := t.Truth()
	return value
}

// Disabled is true for a resource or module call that is known to have no instance.
func (t Term) Disabled() bool {
	enabled, known := t.Get("lifecycle").Get("enabled").Truth()
	return (known && !enabled) || t.Get("count").Evaluate().RawEquals(cty.Zero) ||
		(!t.Get("for_each").Absent() && t.Get("for_each").Empty())
}

// MayBeMany is true for a resource or module call that is not known to have one instance at most.
func (t Term) MayBeMany() bool {
	if t.Field("count") == nil {
		return t.Field("for_each") != nil
	}
	count := t.Get("count").Evaluate()
	if count.Type() != cty.Number || count.IsNull() {
		return true
	}
	most, _ := count.Range().NumberUpperBound()
	return !most.IsKnown() || most.GreaterThan(cty.NumberIntVal(1)).True()
}
