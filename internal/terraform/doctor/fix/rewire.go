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
	check.Connection
	// usesObjects means that kubernetes and exec are attributes, as in helm 3, and not blocks.
	usesObjects bool
	// carried names the old settings whose meaning the new ones keep.
	carried []string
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
	r.usesObjects = c.Settings != c.Block && !c.Settings.Absent() && c.Settings.Expr != nil
	switch {
	case c.Type == "kustomization" && !r.manual:
		r.leave("Connect through the kubetoken provider, and build kubeconfig_raw with yamlencode from the " +
			"connection's host, cluster_ca_certificate and token.")
	case c.Settings.Absent() && !r.manual:
		r.leave("Correct the provider's block by hand, because its settings are computed.")
	case !c.Settings.Absent() && c.Type != "kustomization":
		r.plan()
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
	faults := slices.DeleteFunc(slices.Clone(r.Faults), func(f check.Fault) bool { return f.Step != "" })
	for _, fault := range faults {
		r.fixSetting(fault)
	}
	needsLogin := faults.Has(check.StaticToken, check.EmptyCredential, check.ExecDisabled, check.RoleNotAssumed,
		check.ProfileNotPassed, check.CommandNotFound)
	isOnlyMissing := len(faults) > 0 && !slices.ContainsFunc(faults, func(f check.Fault) bool {
		return f.Kind != check.CommandNotFound && f.Kind != check.RemovedAPIVersion
	})
	isUnknown := !r.Kubeconfig.Absent() || faults.Has(check.UnknownDuringPlan, check.KubeconfigFromState)
	if (isUnknown || needsLogin) && r.Call != nil && r.Call.At.Get("command").Resolve().Literal() == "" {
		r.leave("The plugin's command is computed. Check that the new settings give the same identity in every run.")
	}
	switch {
	case isUnknown && r.usesBroker:
		r.showBroker()
	// A hosted runner cannot run kubetoken as a plugin.
	case isUnknown, needsLogin && r.cfg.RunsRemotely() && !r.usesBroker:
		r.useProvider()
	case needsLogin && isOnlyMissing && r.Call.AsNative(check.NoVariables) != nil && r.acceptsArguments():
		r.set(r.Call.At, block.Item{Name: "command", Value: block.String(r.Kubetoken)})
	case needsLogin:
		r.useExec(r.readLogin(r.cluster(), false))
	}
}

// acceptsArguments reports whether kubetoken recognizes the old plugin by its arguments, and then follows its rules.
func (r *rewiring) acceptsArguments() bool {
	_, err := r.Call.Translate("kubetoken", r.Getenv)
	return err == nil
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
		r.leave("Give the block an installed exec plugin as its only credential, such as kubetoken with one of its " +
			"sources. Check that the cluster accepts the plugin's identity.")
		return
	} else if r.Call == nil && l.value("cluster") == "" && (l.source == "eks" || l.source == "aks") {
		l.locate(r.cluster(), false)
	}
	for _, name := range []string{"config_path", "config_paths", "load_config_file"} {
		if r.Call == nil && r.mayBeSet(r.Settings.Get(name)) {
			r.leave("The new exec block and the user in the kubeconfig (%s) conflict in runs that read that file. "+
				"If the token is set in some runs only, make exec a dynamic block with the same condition.", name)
		}
	}
	exec := r.execItem(l)
	kept := block.Body{{Name: "host", Value: r.value("host")}, {Name: "ca", Value: r.value("cluster_ca_certificate")}}
	kept = append(kept, block.Item{Name: "exec", Body: exec.Body, Object: true})
	if lost := dependsOn(nil, r.keepOrder(kept, nil)); lost != "" {
		r.leave("The old token made the provider's resources wait. Give each of them depends_on = %s.", lost)
	}
	r.replace(credentialSettings(), block.Body{exec})
}
