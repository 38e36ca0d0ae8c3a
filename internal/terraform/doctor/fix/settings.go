package fix

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// fixSetting corrects a fault that concerns one setting.
func (r *rewiring) fixSetting(fault check.Fault) {
	name, old := fault.Value.Name, fault.Value
	if choices := old.Choices(); (fault.Kind == check.PlainHTTP || fault.Kind == check.NotDecoded) &&
		len(slices.DeleteFunc(choices, func(t config.Term) bool { return t.Text() == `""` })) > 1 {
		r.leave("%s differs between runs. Change only the alternative that needs it.", name)
	}
	switch fault.Kind {
	case check.PlainHTTP:
		host := r.value("host")
		if rest, isLiteral := strings.CutPrefix(old.Literal(), "http://"); isLiteral {
			r.change("host", block.String("https://"+rest))
		} else if _, isQuoted := old.Expr.(*hclsyntax.TemplateExpr); isQuoted && check.IsBareName(old) && r.canCopy(old) {
			r.change("host", `"https://`+host[1:])
		} else if check.IsBareName(old) {
			r.change("host", `"https://${`+host+`}"`)
		} else {
			r.change("host", "replace("+host+`, "/(?i)^http:/", "https:")`)
		}
		if start := old.Beginning(); r.Settings.Get("cluster_ca_certificate").Empty() &&
			(strings.Contains(start, "//127.") || strings.Contains(start, "//localhost")) {
			r.leave("If this host is `kubectl proxy` or a similar proxy, keep it and remove the credential.")
		}
	case check.NotDecoded:
		r.change(name, "base64decode("+r.value(name)+")")
	case check.PathHoldsContent:
		if path := old.ArgumentOf("file"); !path.Absent() && name == "config_path" {
			r.change(name, r.copy(path, name))
		} else if !path.Absent() {
			r.leave("Give the path at %s without file().", config.Place(fault.At))
		}
	case check.ContextNotFound:
		if fault.Right != "" && old.Literal() != "" {
			r.change("config_context", block.String(fault.Right))
		} else {
			r.change("config_context", blank("context"))
		}
	case check.LoadsHomeKubeconfig:
		if r.change("load_config_file", "false"); !r.hasCredential() {
			r.leave("The block has no credential of its own. If it needs the one in that file, set config_path.")
		}
	case check.RemovedArgument:
		if name != "load_config_file" {
			r.set(r.Block, block.Item{Name: name})
		} else if r.change(name, ""); !old.IsEmptyLiteral() && r.Settings.Field("config_path") == nil {
			r.leave("The provider no longer loads ~/.kube/config by default. If it needs that file, set config_path.")
		}
	case check.WrongSyntax:
		for _, t := range append([]config.Term{r.Block}, r.Users...) {
			for name := range strings.FieldsSeq("registry experiments set set_list set_sensitive postrender") {
				if field := fieldFor(t.Node, name); field != nil && (field.Expr == nil) == r.usesObjects &&
					t.Name != config.ModuleCall && !r.manual {
					r.leave("%s (%s) also needs the syntax of this provider version.", name, config.Place(field.Whole))
				}
			}
		}
	case check.RemovedAPIVersion:
		r.set(r.Call.At, block.Item{Name: "api_version", Value: block.APIVersion})
	case check.BadArgument:
		r.Call.Args[slices.Index(r.Call.Written, old)] = fault.Right
		var args []block.Expr
		for _, arg := range r.Call.Args {
			args = append(args, r.argument(r.Call, arg, "argument"))
		}
		if r.set(r.Call.At, block.Item{Name: "args", Value: block.List(args...)}); old.Resolve().In != r.in {
			r.leave("Correct the argument at %s.", config.Place(fault.At))
		}
	}
}

// fixCommand lets kubetoken replace a plugin that is not installed. The arguments stay if kubetoken recognizes them.
func (r *rewiring) fixCommand() {
	_, asPeer := r.Call.Translate(r.Call.Program, check.NoVariables)
	_, asKubetoken := r.Call.Translate("kubetoken", r.Getenv)
	switch {
	case strings.HasPrefix(r.Call.Command, "~"):
		r.set(
			r.Call.At,
			block.Item{Name: "command", Value: "pathexpand(" + r.copy(r.Call.At.Get("command"), "command") + ")"},
		)
	case r.Call.Program == "kubetoken" || (asPeer == nil && asKubetoken == nil):
		r.set(r.Call.At, block.Item{Name: "command", Value: block.String(r.Kubetoken)})
	case asPeer == nil:
		r.useExec(r.loginOf(r.Call))
	default:
		r.leave("Install the plugin where Terraform runs, or set command to its full path.")
	}
}

