package fix

import (
	"cmp"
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

// copyFlag sets a flag if any run gives it a value. kubetoken ignores an empty value.
func (l *login) copyFlag(flag string, value config.Term) {
	if isSet(value) {
		l.setFlag(flag, l.copy(value, flag))
	}
}

// option returns the flag that is written as --name or -n. Its name is empty if the source has no such flag.
func (l *login) option(written string) source.Option {
	for _, o := range l.Flags(l.source) {
		if written == "--"+o.Name || (o.Short != "" && written == "-"+o.Short) {
			return o
		}
	}
	return source.Option{}
}

// loginOf reads an exec block. It returns nil if kubetoken cannot replace the plugin.
func (d *draft) loginOf(call *check.Call) *login {
	native := call.AsNative(check.NoVariables)
	if native == nil {
		return nil
	}
	l := d.newLogin(native.Source())
	l.hasFullName = check.IsFullName(native)
	// The old plugin may read a variable that kubetoken's own arguments ignore.
	readsShell := false
	translation, _ := call.Translate(call.Program, func(string) string { readsShell = true; return "" })
	if readsShell || translation.KeepArgs || len(translation.Env) > 0 || !call.OtherEnv.Absent() ||
		call.At.Get("command").Resolve().Literal() == "" ||
		slices.ContainsFunc(call.Written, func(t config.Term) bool { return t.In != d.in }) {
		d.cannotKeep(call.At)
	}
	for name, value := range call.Env {
		l.env[name] = d.copy(value, name)
	}
	for name := range translation.Env {
		l.env[name] = cmp.Or(l.env[name], blank(name))
	}
	// The old plugin ignored these variables, and an empty entry hides the shell's value.
	for _, name := range translation.Ignored {
		// The lookup needs the subscription.
		if !translation.KeepArgs && !strings.HasSuffix(name, "_SUBSCRIPTION_ID") {
			l.env[name] = `""`
		}
	}
	for args := native.Args[1:]; len(args) > 0; args = args[1:] {
		written, value, joined := strings.Cut(args[0], "=")
		switch flag := l.option(written); {
		case flag.Type == source.Bool && !joined:
			l.setFlag(flag.Name, "true")
		case flag.Name == "" || flag.Type == source.Bool || l.value(flag.Name) != "" && flag.Type != source.List ||
			!joined && len(args) == 1:
			d.cannotKeep(call.At.Get("args"))
		default:
			if !joined {
				args, value = args[1:], args[1]
			}
			l.flags = append(l.flags, block.Item{Name: flag.Name, Value: d.argument(call, value, flag.Name)})
		}
	}
	return l
}

// argument writes the value of a call's flag as an expression.
func (d *draft) argument(call *check.Call, text, flag string) block.Expr {
	if part := call.Part(text); !part.Absent() {
		return d.copy(part, flag)
	}
	quoted := string(block.String(text))
	if mayBeSecret(d.in.Expression(quoted).Node, flag) {
		return blank(flag)
	}
	for i, part := range call.Parts {
		quoted = strings.ReplaceAll(quoted, compat.Placeholder(i), "${"+string(d.copy(part, flag))+"}")
	}
	return block.Expr(quoted)
}

// exec writes the login as the inside of an exec block.
func (l *login) exec() block.Body {
	args := []block.Expr{block.String(l.source)}
	for _, item := range l.flags {
		args = append(args, block.String("--"+item.Name))
		switch {
		case l.option("--"+item.Name).Type == source.Bool:
		// args cannot hold a null.
		case l.in.Expression(string(item.Value)).MayBeEmpty():
			args = append(args, "try(coalesce("+item.Value+`), "")`)
		default:
			args = append(args, item.Value)
		}
	}
	return block.Exec{Command: block.String(l.Kubetoken), Args: args, Env: l.env}.Body()
}

// connection writes the login as the kubetoken provider's settings.
func (l *login) connection() block.Connection {
	definition, _ := source.Lookup(l.source)
	var attributes block.Body
	lists := map[string][]block.Expr{}
	for _, item := range l.flags {
		if lists[item.Name] = append(lists[item.Name], item.Value); len(lists[item.Name]) > 1 {
			item.Value = block.List(lists[item.Name]...)
		}
		if slices.ContainsFunc(definition.Options(), func(o source.Option) bool { return o.Name == item.Name }) {
			attributes = withItem(attributes, block.Item{Name: block.Attribute(item.Name), Value: item.Value})
		} else if !slices.Contains([]string{"broker", "broker-addr", "api-version", "output"}, item.Name) {
			l.leave("Carry --%s over to the kubetoken provider's block.", item.Name)
		}
	}
	return block.Connection{Cluster: block.Source(l.source, attributes), Env: l.env}
}
