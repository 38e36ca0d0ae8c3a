package fix

import (
	"path/filepath"
	"slices"

	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
)

func (r *rewiring) execItem(l *login) block.Item {
	if r.cfg.RunsRemotely() {
		r.leave("Runs are remote, so the runner needs kubetoken on its PATH. A hosted runner does not have it: " +
			"use the kubetoken provider there, with Terraform 1.10 or OpenTofu 1.11.")
	}
	return block.Item{Name: "exec", Body: l.exec(), Object: r.Settings.Expr != nil}
}

// useExec replaces the block's credential with a call of kubetoken. The host stays.
func (r *rewiring) useExec() {
	l := r.readLogin(false)
	if l == nil {
		r.leave("Give the block an installed exec plugin as its only credential, such as kubetoken with one of its " +
			"sources. Check that the cluster accepts the plugin's identity.")
		return
	} else if r.Call == nil && l.value("cluster") == "" && (l.source == "eks" || l.source == "aks") {
		l.locate(r.cluster())
	}
	if loads := r.Settings.Get("load_config_file"); r.Call == nil && isSet(loads) {
		r.cannotKeep(loads)
	}
	kept := block.Body{{Name: "exec", Body: l.exec(), Object: true}}
	for _, name := range []string{"host", "cluster_ca_certificate"} {
		kept = append(kept, block.Item{Name: name, Value: block.Expr(r.Settings.Get(name).Text())})
	}
	if lost := r.keepOrder(kept, nil); len(lost) > 0 {
		r.leave("The old token made the resources wait. Give each of them depends_on = %s.", block.List(lost...))
	}
	if r.Call != nil && !isSet(r.Settings.Get("token")) {
		r.replace(credentialSettings, block.Body{r.execItem(l)})
		return
	}
	// The old token won over a kubeconfig's user and over KUBE_TOKEN, but exec does not.
	// An empty setting stays, because it hides a variable. An empty list hides none, and conflicts with config_path.
	isKept := func(name string) bool { return name != "config_paths" && !isSet(r.Settings.Get(name)) }
	old := append(slices.DeleteFunc(slices.Clone(kubeconfigSettings), isKept), credentialSettings...)
	r.replace(old, append(r.hideVariables(), r.execItem(l)))
}

// hideVariables returns the empty settings that keep a credential in the shell from taking precedence over exec.
func (r *rewiring) hideVariables() (settings block.Body) {
	if !r.CanHideVariables() || !isSet(r.Settings.Get("token")) {
		return nil
	}
	names := []string{"token"}
	// A block without a CA may need the kubeconfig's. The other providers load no kubeconfig beside exec.
	if isSet(r.Settings.Get("cluster_ca_certificate")) {
		names = append(names, map[string][]string{
			"kubernetes": {"config_path", "config_context"}, "helm": {"config_path"}, "flux": {"config_path"},
		}[r.Type]...)
	}
	for _, name := range names {
		settings = append(settings, block.Item{Name: name, Value: `""`})
	}
	return settings
}

// showBroker prints the block for the broker. The fix is manual, because every resource then needs a depends_on.
func (r *rewiring) showBroker() {
	l := r.readLogin(false)
	if l == nil {
		r.leave("The broker needs one of kubetoken's sources, and none fits this cluster. The kubetoken provider " +
			"works with any cluster: use --cure provider, with Terraform 1.10 or OpenTofu 1.11.")
		return
	}
	l.locate(r.cluster())
	// The broker has only the cluster's name, which another account may use too.
	pin := map[string]string{"eks": "account", "aks": "subscription", "gke": "project"}[l.source]
	if pin != "" && l.value(pin) == "" && !l.hasFullName {
		l.setFlag(pin, blank(pin))
	}
	if l.setFlag("broker", "true"); r.BrokerAddr != request.DefaultBrokerAddr {
		l.setFlag("broker-addr", block.String(r.BrokerAddr))
	}
	ca := block.File(filepath.ToSlash(r.BrokerCA))
	if r.BrokerCA == broker.CAPath(filepath.Join(r.Home(), ".kube", "kubetoken")) {
		ca = block.BrokerCA
	}
	r.carried, r.needsBrokerCA = append(r.carried, "host", "cluster_ca_certificate"), true
	r.replace(connectionSettings, block.Body{
		{Name: "host", Value: block.String(proxy.URL(r.BrokerAddr, ""))},
		{Name: "cluster_ca_certificate", Value: ca}, r.execItem(l),
	})
	r.leave("Give each resource that uses this provider a depends_on for the cluster, its nodes and your access. " +
		"The arguments must be known before the cluster exists.")
}
