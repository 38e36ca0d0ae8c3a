package check

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// Call is a plugin's command line as text, which package compat can translate. Placeholders stand for computed values.
type Call struct {
	// At is the exec block, or a source's object in the kubetoken provider.
	At config.Term
	// Command is empty if the files do not determine it, and Program is its base name.
	Command, Program string
	Args             []string
	// Written holds the expression behind each of an exec block's Args.
	Written []config.Term
	Env     map[string]config.Term
	// OtherArgs and OtherEnv are set if the whole list or map is computed.
	OtherArgs, OtherEnv config.Term
	// Parts are the expressions that the placeholders stand for.
	Parts []config.Term
}

func (k *checker) readExec(exec config.Term) *Call {
	c := newCall(exec, exec.Get("env"))
	c.Command, _ = exec.Get("command").KnownText()
	args, listed := exec.Get("args").Elements()
	if !listed {
		c.OtherArgs = exec.Get("args")
	}
	for _, arg := range args {
		c.Args, c.Written = append(c.Args, c.text(arg)), append(c.Written, arg)
	}
	if !strings.Contains(c.Command, " ") || k.finds(c.Command) {
		c.Program = compat.Program(c.Command)
	}
	return c
}

// readSource reads a source's object as the command line that it stands for. It returns nil for any other input.
func readSource(input, env config.Term) *Call {
	object := input.Resolve()
	if _, isSource := source.Lookup(input.Name); !isSource || !object.HasFields() {
		return nil
	}
	c := newCall(input, env)
	c.Program, c.Args = "kubetoken", []string{input.Name}
	for _, field := range object.Fields {
		items, isList := object.Beside(field).Elements()
		if !isList {
			items = []config.Term{object.Beside(field)}
		}
		for _, item := range items {
			c.Args = append(c.Args, "--"+strings.ReplaceAll(field.Name, "_", "-")+"="+c.placeholder(item))
		}
	}
	return c
}

func newCall(at, env config.Term) *Call {
	c, written := &Call{At: at, Env: map[string]config.Term{}}, env.Resolve()
	if !written.Absent() && !written.HasFields() {
		c.OtherEnv = env
		return c
	}
	for _, field := range written.Children() {
		c.Env[field.Name] = written.Beside(field)
		c.placeholder(c.Env[field.Name])
	}
	return c
}

// text returns a value as an argument. A flag that is joined to a computed value stays readable.
func (c *Call) text(value config.Term) string {
	template, ok := value.Expr.(*hclsyntax.TemplateExpr)
	if !ok || (value.Literal() == "" && !strings.HasPrefix(value.Beginning(), "-")) {
		return c.placeholder(value)
	}
	text := ""
	for _, part := range template.Parts {
		switch part.(type) {
		case *hclsyntax.LiteralValueExpr:
			plain, _ := value.Sub(part).KnownText()
			text += plain
		case *hclsyntax.ConditionalExpr, *hclsyntax.TemplateJoinExpr:
			return c.placeholder(value)
		default:
			text += c.placeholder(value.Sub(part))
		}
	}
	return text
}

// placeholder looks like a plain name, so that it passes a translation unchanged.
func (c *Call) placeholder(value config.Term) string {
	c.Parts = append(c.Parts, value)
	return compat.Placeholder(len(c.Parts) - 1)
}

// Part returns the expression that text stands for, if text is exactly one placeholder.
func (c *Call) Part(text string) config.Term {
	for i, part := range c.Parts {
		if text == compat.Placeholder(i) {
			return part
		}
	}
	return config.Term{}
}

// term returns an argument as an expression. It is absent if the argument is empty, or partly computed and not known.
func (c *Call) term(text string) config.Term {
	if part := c.Part(text); text == "" || !part.Absent() {
		return part
	}
	for i, part := range c.Parts {
		value, known := part.KnownText()
		if !known && strings.Contains(text, compat.Placeholder(i)) {
			return config.Term{}
		}
		text = strings.ReplaceAll(text, compat.Placeholder(i), value)
	}
	return c.At.In.Expression(string(block.String(text)))
}

// Source is the source that a call of kubetoken names. It is empty for another program, or another plugin's arguments.
func (c *Call) Source() string {
	if c == nil || c.Program != "kubetoken" || len(c.Args) == 0 || slices.Contains(c.Args, "get-token") {
		return ""
	}
	definition, _ := source.Lookup(c.Args[0])
	return definition.Name
}

// values returns each value of a flag. For a flag that takes none, that is the next argument or "".
func (c *Call) values(flag string) (values []string) {
	for i, arg := range c.Args {
		if value, ok := strings.CutPrefix(arg, "--"+flag+"="); ok {
			values = append(values, value)
		} else if arg == "--"+flag {
			values = append(values, strings.Join(c.Args[i+1:min(i+2, len(c.Args))], ""))
		}
	}
	return values
}

// flag returns the last value of a flag. It may be called on nil.
func (c *Call) flag(name string) config.Term {
	if c == nil || !c.has(name) {
		return config.Term{}
	}
	return c.term(c.values(name)[len(c.values(name))-1])
}

func (c *Call) has(flag string) bool { return len(c.values(flag)) > 0 }

// sets reports whether env has one of the variables.
func (c *Call) sets(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return !c.Env[name].Absent() })
}

// Translate reads the call as a call of program. inherited gives the variables that env does not set.
func (c *Call) Translate(program string, inherited func(string) string) (compat.Translation, error) {
	if !c.OtherArgs.Absent() {
		return compat.Translation{}, compat.ErrNotPeer
	}
	return compat.Translate(program, c.Args, func(name string) string {
		value, set := c.Env[name]
		if !set {
			return inherited(name)
		} else if value.Literal() != "" || value.IsEmptyLiteral() {
			return value.Literal()
		}
		return compat.Placeholder(slices.Index(c.Parts, value))
	})
}

// NoVariables is an empty environment, for translations that must not depend on this shell.
func NoVariables(string) string { return "" }

// AsNative returns the call with kubetoken's own arguments, or nil if kubetoken cannot replace it.
func (c *Call) AsNative(inherited func(string) string) *Call {
	if c == nil || c.Source() != "" {
		return c
	}
	translation, err := c.Translate(c.Program, inherited)
	if err != nil {
		return nil
	}
	native := *c
	native.Program, native.Args = "kubetoken", translation.Args
	return &native
}

// isSame reports whether two values are certainly equal.
func isSame(a, b config.Term) bool {
	first, known := a.KnownText()
	if second, alsoKnown := b.KnownText(); known && alsoKnown {
		return first == second
	}
	return a.Resolve().IsSameExpression(b.Resolve())
}

// differ reports whether two values are both set, and certainly not equal.
func differ(a, b config.Term) bool {
	first, _ := a.KnownText()
	second, _ := b.KnownText()
	return first != "" && second != "" && !strings.EqualFold(first, second)
}
