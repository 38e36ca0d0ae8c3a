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
	// Written holds the expression behind each of the original Args.
	Written []config.Term
	Env     map[string]config.Term
	// OtherArgs and OtherEnv are set if the whole list or map is computed.
	OtherArgs, OtherEnv config.Term
	// Parts are the expressions that the placeholders stand for.
	Parts []config.Term
}

func (k *checker) readExec(exec config.Term) *Call {
	c := &Call{At: exec}
	c.Command, _ = exec.Get("command").KnownText()
	c.readEnv(exec.Get("env"))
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
	c := &Call{At: input, Program: "kubetoken", Args: []string{input.Name}, Written: []config.Term{input}}
	c.readEnv(env)
	for _, field := range object.Fields {
		value := object.Beside(field)
		items, isList := value.Elements()
		if !isList {
			items = []config.Term{value}
		}
		for _, item := range items {
			c.Args = append(c.Args, "--"+strings.ReplaceAll(field.Name, "_", "-")+"="+c.placeholder(item))
			c.Written = append(c.Written, value)
		}
	}
	return c
}

func (c *Call) readEnv(env config.Term) {
	c.Env = map[string]config.Term{}
	written := env.Resolve()
	if !written.Absent() && !written.HasFields() {
		c.OtherEnv = env
		return
	}
	for _, field := range written.Children() {
		c.Env[field.Name] = written.Beside(field)
		c.placeholder(c.Env[field.Name])
	}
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

// Known returns an argument's value, if the files determine it.
func (c *Call) Known(text string) (string, bool) {
	for i, part := range c.Parts {
		if placeholder := compat.Placeholder(i); strings.Contains(text, placeholder) {
			value, known := part.KnownText()
			if !known {
				return "", false
			}
			text = strings.ReplaceAll(text, placeholder, value)
		}
	}
	return text, true
}

// Source is the source that a call of kubetoken names. It is empty for another program, or another plugin's arguments.
func (c *Call) Source() string {
	if c == nil || c.Program != "kubetoken" || len(c.Args) == 0 || slices.Contains(c.Args, "get-token") {
		return ""
	}
	definition, _ := source.Lookup(c.Args[0])
	return definition.Name
}

// Values returns each value of a flag. For a flag that takes none, that is the next argument or "".
func (c *Call) Values(flag string) (values []string) {
	for i, arg := range c.Args {
		if value, ok := strings.CutPrefix(arg, "--"+flag+"="); ok {
			values = append(values, value)
		} else if arg == "--"+flag {
			values = append(values, strings.Join(c.Args[i+1:min(i+2, len(c.Args))], ""))
		}
	}
	return values
}

// Value returns the last value of a flag, or "".
func (c *Call) Value(flag string) string {
	values := append([]string{""}, c.Values(flag)...)
	return values[len(values)-1]
}

// Has reports whether the flag is given.
func (c *Call) Has(flag string) bool { return len(c.Values(flag)) > 0 }

// Sets reports whether env has one of the variables.
func (c *Call) Sets(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return !c.Env[name].Absent() })
}

// Translate reads the call as a call of program. inherited gives the variables that env does not set.
func (c *Call) Translate(program string, inherited func(string) string) (compat.Translation, error) {
	if !c.OtherArgs.Absent() {
		return compat.Translation{}, compat.ErrNotPeer
	}
	args := slices.Clone(c.Args)
	for i := 1; i < len(args); i++ {
		// kubelogin's other flags mean nothing without the login method.
		if method, known := c.Known(args[i]); known && (args[i-1] == "--login" || args[i-1] == "-l") {
			args[i] = method
		}
	}
	return compat.Translate(program, args, func(name string) string {
		value, set := c.Env[name]
		if !set {
			return inherited(name)
		} else if value.Literal() != "" || value.IsEmptyLiteral() {
			return value.Literal()
		}
		return compat.Placeholder(slices.Index(c.Parts, value))
	})
}

// HasComputedLogin reports whether kubelogin's login method may differ from the one that Translate saw in this run.
func (c *Call) HasComputedLogin() bool {
	for i := 1; i < len(c.Args); i++ {
		if (c.Args[i-1] == "--login" || c.Args[i-1] == "-l") && !c.Part(c.Args[i]).Absent() {
			return true
		}
	}
	return false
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

// term returns an argument as an expression. It is absent if the argument is empty or only partly computed.
func (c *Call) term(text string) config.Term {
	if known, _ := c.Known(text); known != "" && c.Part(text).Absent() {
		return c.At.In.Expression(string(block.String(known)))
	}
	return c.Part(text)
}

// Name is the value of --cluster. It may be called on nil.
func (c *Call) Name() config.Term {
	if c == nil {
		return config.Term{}
	}
	return c.term(c.Value("cluster"))
}

// equals reports whether an argument certainly has the value.
func (c *Call) equals(text string, value config.Term) bool { return isSame(c.term(text), value) }

func isSame(a, b config.Term) bool {
	first, known := a.KnownText()
	if second, alsoKnown := b.KnownText(); known && alsoKnown {
		return first == second
	}
	a, b = a.Resolve(), b.Resolve()
	return !a.Absent() && a.In == b.In && a.Text() == b.Text()
}

// differs reports whether an argument certainly has another value.
func (c *Call) differs(text string, value config.Term) bool {
	own, _ := c.Known(text)
	other, _ := value.KnownText()
	return own != "" && other != "" && !strings.EqualFold(own, other)
}
