package fix

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// rewiring fixes all the faults of one provider block together.
type rewiring struct {
	*draft
	check.Connection
	// usesObjects means that kubernetes and exec are attributes, as in helm 3, and not blocks.
	usesObjects bool
	// needsCluster means that the block does not say where its cluster is.
	needsCluster bool
	// carried names the old settings whose meaning the new ones keep.
	carried []string
	// via is the kubetoken_connection that replaces the settings, if one does.
	via block.Expr
}

func credentialSettings() []string {
	return []string{"token", "client_certificate", "client_key", "username", "password", "exec"}
}

func addressSettings() []string {
	return []string{
		"host", "cluster_ca_certificate", "insecure", "tls_server_name", "proxy_url", "config_path", "config_paths",
		"config_context", "config_context_cluster", "config_context_auth_info",
	}
}

func isConnectionSetting(name string) bool {
	return slices.Contains(credentialSettings(), name) || slices.Contains(addressSettings(), name)
}

func (p *planner) fixConnection(c *check.Connection) *draft {
	r := &rewiring{draft: p.newDraft(c.Block.In, c.Block, c.Faults), Connection: *c}
	section := fieldFor(c.Block.Node, "kubernetes")
	r.usesObjects = section != nil && (section.Expr != nil) != c.Faults.Has(check.WrongSyntax)
	switch {
	case c.Type == "kustomization" && !r.manual:
		r.leave("Connect through the kubetoken provider, and build kubeconfig_raw with yamlencode from the " +
			"connection's host, cluster_ca_certificate and token.")
	case c.Settings.Absent() && !r.manual:
		r.leave("Correct the provider's block by hand, because its settings are computed.")
	case !c.Settings.Absent() && c.Type != "kustomization":
		r.plan()
		if section != nil && (c.Faults.Has(check.WrongSyntax) || (r.via != "" && r.Type == "helm" && r.usesObjects)) {
			r.set(r.Block, r.takeSettings()...)
		}
	}
	return r.draft
}

func (r *rewiring) change(name string, value block.Expr) {
	r.set(r.Settings, block.Item{Name: name, Value: value})
}

// value returns a setting as the fix has it so far, or "".
func (r *rewiring) value(name string) block.Expr {
	for _, c := range slices.Backward(r.changes) {
		if c.parent == r.Settings && c.item.Name == name {
			return c.item.Value
		}
	}
	if old := r.Settings.Get(name); r.mayBeSet(old) {
		return r.copy(old, name)
	}
	return ""
}

func (r *rewiring) plan() {
	if r.Opaque || r.Block.Field("for_each") != nil || r.Block.HasDynamic("kubernetes") ||
		r.Settings.HasDynamic("exec") {
		r.leave("The old settings differ between runs or instances. Give the new ones the same condition.")
	}
	if r.Call != nil {
		call := *r.Call
		call.Args, r.Call = slices.Clone(call.Args), &call
	}
	faults := check.Faults(slices.DeleteFunc(slices.Clone(r.Faults), func(f check.Fault) bool { return f.Step != "" }))
	for _, fault := range faults {
		r.fixSetting(fault)
	}
	isUnknown := r.needsCluster || !r.Kubeconfig.Absent() ||
		faults.Has(check.UnknownDuringPlan, check.KubeconfigFromState)
	needsLogin := faults.Has(check.StaticToken, check.EmptyCredential, check.ExecDisabled, check.RoleNotAssumed,
		check.ProfileNotPassed)
	switch {
	case r.Brokered && (!isUnknown || r.Method != Provider):
		r.fixBroker(isUnknown || needsLogin || faults.Has(check.BrokerMismatch, check.SourceMismatch))
	case isUnknown && r.usesBroker:
		r.fixBroker(true)
	// A hosted runner cannot run kubetoken as a plugin.
	case isUnknown, needsLogin && r.cfg.RunsRemotely() && !r.usesBroker:
		r.useProvider()
	case needsLogin:
		r.useExec(r.readLogin(r.cluster(), false))
	case faults.Has(check.CommandNotFound):
		r.fixCommand()
	}
}

func (r *rewiring) fixSetting(fault check.Fault) {
	switch name, old := fault.Value.Name, fault.Value; fault.Kind {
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

func (r *rewiring) hasCredential() bool {
	return slices.ContainsFunc(credentialSettings(), func(name string) bool { return r.mayBeSet(r.Settings.Get(name)) })
}

// cluster is the EKS, AKS or GKE cluster that the block reaches. It is absent for any other.
func (r *rewiring) cluster() config.Origin {
	from := config.FirstSet(r.Kubeconfig, r.Settings.Get("host"))
	if only := from.OnlyOrigin(describesCluster, false); !only.Absent() && !r.Brokered {
		return only
	}
	native := r.Call.AsNative(check.NoVariables)
	cluster := config.FirstSet(check.MadeCluster(r.cfg, native.Source(), native.Name()), r.Cluster().Term)
	if all := r.cfg.Clusters(); cluster.Absent() && len(all) == 1 && native.Name().Absent() &&
		(from.Absent() || r.Brokered) {
		cluster = all[0]
	}
	if site := cluster.SeenFrom(r.in); site.IsCluster() {
		cluster = site
	}
	return config.Origin{Term: cluster}
}

// readLogin returns the source that has the block's present identity. It returns nil if no source fits, and also if
// canStore is set and the block has a long-lived credential.
func (r *rewiring) readLogin(cluster config.Origin, canStore bool) *login {
	token := config.FirstSet(r.Settings.Get("token"), r.Kubeconfig)
	aks, isAdmin := r.AKSCredential()
	isEmptyOnAKS := r.Faults.Has(check.EmptyCredential) || (!isAdmin && check.UsesEntra(aks.Term))
	if isEmptyOnAKS || (!aks.Absent() && r.Call == nil) {
		for _, name := range credentialSettings() {
			if !r.Settings.Get(name).OnlyOrigin(config.Origin.IsCluster, true).Absent() {
				r.carried = append(r.carried, name)
			}
		}
	}
	switch found := token.Trace(check.IsToken); {
	case !found.Absent() && (r.Call == nil || r.Faults.Has(check.ExecDisabled)):
		r.checkShellCredential(token.MayBeEmpty())
		if only := token.OnlyOrigin(check.IsToken, false); !only.Absent() {
			found, r.carried = only, append(r.carried, "token", "exec")
		}
		return r.loginFor(found)
	case r.Call != nil:
		l := r.loginOf(r.Call)
		if fault, lacks := r.Faults.Find(check.RoleNotAssumed, check.ProfileNotPassed); lacks && l != nil {
			l.copyIdentity(fault.Origin.Term)
		}
		if l != nil {
			r.carried = append(r.carried, "exec")
			return l
		}
	case isEmptyOnAKS:
		r.step("This identity needs a role on the cluster, such as Azure Kubernetes Service RBAC Cluster Admin.")
		if isAdmin || !r.Kubeconfig.Absent() {
			r.leave("The new settings log in through Entra ID as the azurerm provider, which may be another identity.")
		}
		return r.loginFor(aks)
	case canStore && (r.hasCredential() || !r.Kubeconfig.Absent()) && !r.Faults.Has(check.StaticToken):
		return nil
	case !aks.Absent():
		l := r.loginFor(aks)
		if isAdmin {
			l.setFlag("admin", "true")
		}
		return l
	}
	if r.checkShellCredential(true); cluster.Absent() {
		return nil
	}
	return r.loginFor(cluster)
}

// checkShellCredential is for a block that, in some runs, takes its credential from the environment.
func (r *rewiring) checkShellCredential(mayLack bool) {
	for name := range strings.FieldsSeq("KUBE_TOKEN KUBE_CLIENT_CERT_DATA KUBE_CONFIG_PATH KUBE_CONFIG_PATHS") {
		if mayLack && r.Getenv(name) != "" {
			r.leave("%s may supply the credential now, and the new settings have the cloud provider's identity. "+
				"Check that the cluster accepts that identity.", name)
		}
	}
}

// replace removes old settings. The fix is manual if one of them has a meaning that the new settings do not keep.
func (r *rewiring) replace(names []string, with block.Body) {
	r.changes = slices.DeleteFunc(r.changes, func(c change) bool { return r.Call != nil && c.parent == r.Call.At })
	for _, name := range names {
		if old := r.Settings.Get(name); r.mayBeSet(old) && !slices.Contains(r.carried, name) {
			r.leave("The new settings do not carry over %s (%s). Check that they give the same cluster and identity "+
				"in every run.", name, config.Place(old.Whole))
		}
		if !slices.ContainsFunc(with, func(item block.Item) bool { return item.Name == name }) {
			r.change(name, "")
		}
	}
	r.set(r.Settings, with...)
}

func (r *rewiring) execItem(l *login) block.Item {
	if r.cfg.RunsRemotely() {
		r.leave("Runs are remote, so the runner needs kubetoken on its PATH. A hosted runner does not have it: " +
			"use the kubetoken provider there, with Terraform 1.10 or OpenTofu 1.11.")
	}
	return block.Item{Name: "exec", Body: l.exec().Body(), Object: r.usesObjects}
}

// useExec replaces the block's credential with a call of kubetoken. The host stays.
func (r *rewiring) useExec(l *login) {
	if l == nil {
		r.leave("Give the block an exec plugin as its only credential, such as kubetoken with one of its sources. " +
			"Check that the cluster accepts the plugin's identity.")
		return
	} else if l.value("cluster") == "" && (l.source == "eks" || l.source == "aks") {
		l.locate(r.cluster(), false)
	}
	for name := range strings.FieldsSeq("config_path config_paths") {
		if r.Call == nil && r.mayBeSet(r.Settings.Get(name)) {
			r.leave("The new exec block and the user in the kubeconfig (%s) conflict in runs that read that file. "+
				"If the token is set in some runs only, make exec a dynamic block with the same condition.", name)
		}
	}
	if loads := r.Settings.Get("load_config_file"); r.Call == nil && r.mayBeSet(loads) {
		r.leave("With an exec block, the provider ignores load_config_file. Make exec a dynamic block if some runs " +
			"need the kubeconfig.")
	}
	exec := r.execItem(l)
	kept := block.Body{{Name: "host", Value: r.value("host")}, {Name: "ca", Value: r.value("cluster_ca_certificate")}}
	r.orderUsers(r.keepOrder(append(kept, block.Item{Name: "exec", Body: exec.Body, Object: true}), nil))
	r.replace(credentialSettings(), block.Body{exec})
}

// takeSettings withdraws the changes of the connection's settings, and returns the settings after those changes as
// items for a provider block of r.Type.
func (r *rewiring) takeSettings() block.Body {
	body := slices.DeleteFunc(fieldsAfter(r.Settings.Node, r.changes), func(item block.Item) bool {
		return !isConnectionSetting(item.Name) && (item.Name != "load_config_file" || r.Type != "kubectl")
	})
	for i := range body {
		body[i].Object = body[i].Name == "exec" && r.usesObjects
	}
	if r.Settings.In != r.in {
		r.leave("The settings come from another module. Check the names in them.")
	}
	r.changes = slices.DeleteFunc(r.changes, func(c change) bool {
		return c.parent == r.Settings || (r.Call != nil && c.parent == r.Call.At)
	})
	switch {
	case r.via != "" && r.Type == "helm" && r.usesObjects:
		return block.Body{{Name: "kubernetes", Value: r.via}}
	case check.IsNested(r.Type):
		return block.Body{{Name: "kubernetes", Body: body, Object: r.usesObjects}}
	}
	return body
}
