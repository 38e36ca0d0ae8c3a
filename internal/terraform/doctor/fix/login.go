package fix

import (
	"errors"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// login is a source with its options and environment, as expressions of the draft's module.
// It is written either as an exec block or as the kubetoken provider's settings.
type login struct {
	*draft
	source string
	// flags are named without dashes. A list repeats its name.
	flags block.Body
	env   map[string]block.Expr
	// hasFullName means that the cluster's name is an ARN or the like, which also says where the cluster is.
	hasFullName bool
}

func (d *draft) newLogin(source string) *login {
	return &login{draft: d, source: source, env: map[string]block.Expr{}}
}

func (l *login) value(flag string) block.Expr {
	if i := slices.IndexFunc(l.flags, func(item block.Item) bool { return item.Name == flag }); i >= 0 {
		return l.flags[i].Value
	}
	return ""
}

// setFlag replaces a flag's value. An empty expression removes the flag.
func (l *login) setFlag(flag string, value block.Expr) {
	l.flags = withItem(l.flags, block.Item{Name: flag, Value: value})
}

// copyFlag adds a flag that is not there yet, if any run gives it a value. kubetoken ignores an empty value.
func (l *login) copyFlag(flag string, value config.Term) {
	if l.mayBeSet(value) && l.value(flag) == "" {
		l.setFlag(flag, l.copy(value, flag))
	}
}

// copyVariable adds an entry to env, and reports whether it did. A secret is referred to, and never written twice.
func (l *login) copyVariable(name string, value config.Term) bool {
	switch {
	case !l.mayBeSet(value) || l.env[name] != "":
		return false
	case value.MayBeEmpty():
		// An empty entry would hide the shell's variable, which the cloud provider then uses.
		l.leave("In runs that set %s (%s), add it to env as %s.", value.Name, config.Place(value.Whole), name)
	case !isPlainName(name) && holdsLiteral(value.Node):
		l.env[name] = blank(name)
	default:
		l.env[name] = l.copy(value, name)
	}
	return true
}

// hideVariables keeps variables of the shell from changing the identity.
func (l *login) hideVariables(names ...string) {
	for _, name := range names {
		if l.env[name] == "" {
			l.env[name] = `""`
		}
	}
}

// argument writes an argument of a call as an expression.
func (d *draft) argument(call *check.Call, text, what string) block.Expr {
	if part := call.Part(text); !part.Absent() {
		return d.copy(part, what)
	}
	quoted := string(block.String(text))
	for i, part := range call.Parts {
		quoted = strings.ReplaceAll(quoted, compat.Placeholder(i), "${"+string(d.copy(part, what))+"}")
	}
	return block.Expr(quoted)
}

// loginOf reads an exec block. It returns nil if kubetoken cannot replace the plugin.
func (d *draft) loginOf(call *check.Call) *login {
	native := call.AsNative(check.NoVariables)
	translation, err := call.Translate(call.Program, check.NoVariables)
	if native == nil {
		if !errors.Is(err, compat.ErrNotPeer) {
			d.leave("kubetoken cannot replace the plugin. %v.", err)
		}
		return nil
	}
	l := d.newLogin(native.Source())
	l.hasFullName = check.IsFullName(native)
	if !call.OtherEnv.Absent() || slices.ContainsFunc(call.Written, func(t config.Term) bool { return t.In != d.in }) {
		d.leave("Carry over the args and env (%s), which are computed or come from another module.",
			config.Place(call.At.Whole))
	}
	for name, value := range call.Env {
		l.env[name] = d.copy(value, name)
	}
	if inShell, _ := call.Translate(call.Program, d.Getenv); translation.KeepArgs ||
		(call.Source() == "" && call.HasComputedLogin()) ||
		!slices.Equal(inShell.Args, translation.Args) {
		d.leave("Variables or files decide the identity of %s, and kubetoken's own arguments follow other rules. "+
			"Check that they name the identity that you mean.", translation.Peer)
	}
	for name, value := range translation.Env {
		if value != "" {
			l.env[name] = d.argument(call, value, name)
		}
	}
	for _, name := range translation.Ignored {
		if !translation.KeepArgs {
			l.env[name] = `""`
		}
	}
	l.readArguments(native)
	return l
}

func (l *login) readArguments(call *check.Call) {
	for i := 1; i < len(call.Args); i++ {
		name, value, joined := strings.Cut(call.Args[i], "=")
		flag, exists := l.option(func(o source.Option) bool { return name == "--"+o.Name || name == "-"+o.Short })
		switch {
		case !exists || name == "-" || (!joined && flag.Type != source.Bool && i+1 == len(call.Args)):
			l.leave("An argument of the exec block (%s) is not a flag that doctor can read. Carry it over by hand.",
				config.Place(call.At.Whole))
			continue
		case !joined && flag.Type == source.Bool:
			l.setFlag(flag.Name, "true")
			continue
		case !joined:
			i++
			value = call.Args[i]
		}
		if flag.Type != source.List {
			l.setFlag(flag.Name, "")
		}
		l.flags = append(l.flags, block.Item{Name: flag.Name, Value: l.argument(call, value, flag.Name)})
	}
}

func (l *login) option(match func(source.Option) bool) (source.Option, bool) {
	options := l.Flags(l.source)
	if i := slices.IndexFunc(options, match); i >= 0 {
		return options[i], true
	}
	return source.Option{}, false
}

// exec writes the login as an exec block.
func (l *login) exec() block.Exec {
	args := []block.Expr{block.String(l.source)}
	for _, item := range l.flags {
		value := item.Value
		if l.in.Expression(string(value)).MayBeEmpty() {
			// args cannot hold a null.
			value = "try(coalesce(" + value + `), "")`
		}
		switch flag, _ := l.option(func(o source.Option) bool { return o.Name == item.Name }); {
		case item.Value == "true" && flag.Type == source.Bool:
			args = append(args, block.String("--"+item.Name))
		case flag.Type == source.Bool:
			args = append(args, block.Expr(`"--`+item.Name+"=${")+item.Value+`}"`)
		default:
			args = append(args, block.String("--"+item.Name), value)
		}
	}
	return block.Exec{Command: block.String(l.Kubetoken), Args: args, Env: l.env}
}

// attributes writes the source's own flags as the kubetoken provider takes them, and returns the other flags.
func (l *login) attributes() (own, others block.Body) {
	definition, _ := source.Lookup(l.source)
	options, lists := definition.Options(), map[string][]block.Expr{}
	for _, item := range l.flags {
		i := slices.IndexFunc(options, func(o source.Option) bool { return o.Name == item.Name })
		if i < 0 {
			others = append(others, item)
			continue
		}
		if lists[item.Name] = append(lists[item.Name], item.Value); len(lists[item.Name]) > 1 {
			item.Value = block.List(lists[item.Name]...)
		}
		own = withItem(own, block.Item{Name: block.Attribute(item.Name), Value: item.Value})
	}
	return own, others
}
