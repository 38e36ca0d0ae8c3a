package fix

import (
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// rewiring fixes all the faults of one provider block together.
type rewiring struct {
	*draft
	*check.Connection
	// carried names the old settings whose meaning the new ones keep.
	carried []string
}

var (
	credentialSettings = []string{"token", "client_certificate", "client_key", "username", "password", "exec"}
	kubeconfigSettings = []string{
		"config_path", "config_paths", "config_context", "config_context_cluster", "config_context_auth_info",
	}
	connectionSettings = slices.Concat([]string{
		"host", "cluster_ca_certificate", "insecure", "tls_server_name", "proxy_url",
	}, kubeconfigSettings, credentialSettings)
)

func (d *draft) fixConnection(c *check.Connection) {
	r := &rewiring{draft: d, Connection: c}
	faults := slices.DeleteFunc(slices.Clone(d.faults), func(f check.Fault) bool { return f.Step != "" })
	switch {
	case len(faults) == 0:
		return
	case faults.Has(check.NoProvider):
		r.suggestSettings()
		return
	case c.Settings.Absent() || c.Type == "kustomization":
		r.leave("Correct the block by hand. A kubetoken_connection gives a host, a cluster_ca_certificate and a token.")
		return
	case c.Opaque, c.Block.Repeats(), c.Block.HasDynamic("kubernetes"), c.Settings.HasDynamic("exec"):
		r.leave("The old settings differ between runs or instances. Give the new ones the same condition.")
	}
	for _, fault := range faults {
		r.fixSetting(fault)
	}
	needsLogin := faults.Has(check.StaticToken, check.EmptyCredential, check.ExecDisabled, check.RoleNotAssumed,
		check.ProfileNotPassed)
	isUnknown := !r.Kubeconfig.Absent() || faults.Has(check.UnknownDuringPlan, check.KubeconfigFromState)
	switch {
	case isUnknown && r.usesBroker:
		r.showBroker()
	// A hosted runner cannot run kubetoken as a plugin.
	case isUnknown, needsLogin && r.cfg.RunsRemotely() && !r.usesBroker:
		r.useProvider()
	case !needsLogin && faults.Has(check.CommandNotFound) && r.acceptsArguments():
		r.set(r.Call.At, block.Item{Name: "command", Value: block.String(r.Kubetoken)})
	case needsLogin, faults.Has(check.CommandNotFound):
		r.useExec()
	}
}

// acceptsArguments reports whether kubetoken recognizes the old plugin by its arguments, and then follows its rules.
func (r *rewiring) acceptsArguments() bool {
	_, err := r.Call.Translate("kubetoken", r.Getenv)
	return err == nil && r.Call.AsNative(check.NoVariables) != nil && r.Call.At.Get("command").Resolve().Literal() != ""
}

// fixSetting corrects a fault that concerns one setting.
func (r *rewiring) fixSetting(fault check.Fault) {
	switch name, old := fault.Value.Name, fault.Value; fault.Kind {
	case check.NotDecoded:
		if r.change(name, "base64decode("+r.copy(old, name)+")"); old.HasAlternatives() || old.MayBeEmpty() {
			r.leave("%s differs between runs. Decode only the alternative that needs it.", name)
		}
	case check.LoadsHomeKubeconfig:
		if r.change("load_config_file", "false"); !r.hasCredential() {
			r.leave("The block has no credential of its own. If it needs the one in that file, set config_path.")
		}
	case check.RemovedArgument:
		if r.change(name, ""); isSet(old) && r.Settings.Field("config_path") == nil {
			r.leave("The provider no longer loads ~/.kube/config by default. If it needs that file, set config_path.")
		}
	case check.RemovedAPIVersion:
		r.set(r.Call.At, block.Item{Name: "api_version", Value: block.APIVersion})
	case check.BrokerCA:
		r.needsBrokerCA = true
	}
}

func (r *rewiring) change(name string, value block.Expr) {
	r.set(r.Settings, block.Item{Name: name, Value: value})
}

func (r *rewiring) hasCredential() bool {
	return slices.ContainsFunc(credentialSettings, func(name string) bool { return isSet(r.Settings.Get(name)) })
}

// cluster is the EKS, AKS or GKE cluster that the block reaches. It is absent for any other.
func (r *rewiring) cluster() config.Origin {
	from := config.FirstSet(r.Kubeconfig, r.Settings.Get("host"))
	if only := from.OnlyOrigin(describesCluster, false); !only.Absent() {
		return only
	} else if all := r.cfg.Clusters(); from.Absent() && len(all) == 1 {
		// The block has no address, so the fix is manual, and a guess does no harm.
		return config.Origin{Term: all[0]}
	}
	return r.Cluster()
}

// readLogin returns the source that has the block's present identity. If the block has none that a source can have,
// the fix is manual, and suggests the cloud provider's identity. readLogin returns nil if no source fits, and also if
// canStore is set and the block has a long-lived credential.
func (r *rewiring) readLogin(canStore bool) *login {
	token := config.FirstSet(r.Settings.Get("token"), r.Kubeconfig)
	aks, isAdmin := r.AKSCredential()
	switch found := token.Trace(check.IsToken); {
	case !found.Absent() && (r.Call == nil || r.faults.Has(check.ExecDisabled)):
		// In a run without a token, the provider may take a credential from the shell.
		if only := token.OnlyOrigin(check.IsToken, false); !only.Absent() && !token.MayBeEmpty() {
			found, r.carried = only, append(r.carried, "token", "exec")
		}
		l := r.loginFor(found)
		if r.faults.Has(check.WrongCluster) {
			l.setFlag("cluster", blank("cluster"))
		}
		return l
	case r.Call != nil:
		if l := r.loginOf(r.Call); l != nil {
			l.suggest()
			r.carried = append(r.carried, "exec")
			return l
		}
	case r.faults.Has(check.EmptyCredential, check.StaticToken), !isAdmin && check.UsesEntra(aks.Term):
	case canStore && (r.hasCredential() || !r.Kubeconfig.Absent()):
		return nil
	}
	if r.cluster().Absent() {
		return nil
	}
	r.carried = append(r.carried, credentialSettings...)
	r.leave(newIdentityStep)
	return r.loginFor(r.cluster())
}

// replace removes old settings. The fix is manual if one of them has a meaning that the new settings do not keep.
func (r *rewiring) replace(names []string, with block.Body) {
	r.changes = slices.DeleteFunc(r.changes, func(c change) bool { return r.Call != nil && c.parent == r.Call.At })
	for _, name := range names {
		if old := r.Settings.Get(name); isSet(old) && !slices.Contains(r.carried, name) {
			r.cannotKeep(old)
		}
		if !slices.ContainsFunc(with, func(item block.Item) bool { return item.Name == name }) {
			r.change(name, "")
		}
	}
	r.set(r.Settings, with...)
}

// keepOrder returns what a depends_on must name: the wanted blocks, and everything that the old settings waited for
// and the new ones do not.
func (r *rewiring) keepOrder(settings block.Body, wanted []config.Term) (items []block.Expr) {
	var old, lost []config.Term
	for _, field := range r.Settings.Children() {
		if slices.Contains(connectionSettings, field.Setting()) {
			old = append(old, r.Settings.Beside(field))
		}
	}
	kept := r.in.Dependencies(append(slices.Clone(wanted), r.in.Expression("{\n"+settings.String()+"}"))...)
	for _, t := range r.in.Dependencies(old...).Without(kept) {
		if site := t.SeenFrom(r.in); !site.Absent() && (site == t || !check.NeedsClusterAPI(r.cfg, site)) {
			lost = appendNew(lost, site)
			continue
		}
		r.leave("The old settings made the cluster's contents wait for %s, which this module cannot name in "+
			"depends_on. Keep that order, for example through a variable or an output.", t.Title())
		break
	}
	for _, t := range append(wanted, lost...) {
		others := slices.DeleteFunc(slices.Clone(lost), func(other config.Term) bool { return other == t })
		if slices.Contains(wanted, t) || !r.in.Dependencies(others...).Has(t) {
			items = appendNew(items, block.Expr(t.Reference()))
		}
	}
	return items
}
