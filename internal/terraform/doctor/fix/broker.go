package fix

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// fixBroker connects the block through the broker. Unless rewrite is set, the host and the plugin stay.
func (r *rewiring) fixBroker(rewrite bool) {
	var wanted []config.Term
	cluster := r.cluster()
	if site := creator(
		cluster.Term,
	).SeenFrom(r.in); !site.Absent() &&
		(r.needsCluster || r.Faults.Has(check.MissingDependency)) {
		wanted = append(wanted, site)
	}
	ca := block.File(filepath.ToSlash(r.BrokerCA))
	if r.BrokerCA == broker.CAPath(filepath.Join(r.Home(), ".kube", "kubetoken")) {
		ca = block.BrokerCA
	}
	fault, hasWrongCA := r.Faults.Find(check.BrokerCA)
	if r.needsBrokerCA = hasWrongCA || rewrite; !rewrite {
		if r.orderUsers(wanted); hasWrongCA && fault.Right == "" {
			r.change("cluster_ca_certificate", ca)
		}
		return
	}
	l := r.readLogin(cluster, false)
	if r.needsBrokerCA = l != nil; l == nil {
		r.leave("The broker needs one of kubetoken's sources, and none fits this cluster. The kubetoken provider " +
			"works with any cluster: use --cure provider, with Terraform 1.10 or OpenTofu 1.11. " +
			"Or create the cluster in a root module of its own, and apply that first.")
		return
	}
	if host := r.Settings.Get(
		"host",
	); !host.Absent() && !r.Brokered && r.Kubeconfig.Absent() &&
		!isClusterAddress(host) {
		r.leave("The broker connects to the cluster's own address. Check that the old host (%s) is that address in "+
			"every run.", config.Place(host.Whole))
	}
	l.locate(cluster, true)
	if r.BrokerAddress(r.Machine) == "" {
		l.pin(cluster)
	}
	l.copyVariable("HTTPS_PROXY", r.Settings.Get("proxy_url"))
	addr := cmp.Or(r.BrokerAddress(r.Machine), r.BrokerAddr)
	l.setFlag("broker", "true")
	if l.setFlag(
		"broker-addr",
		"",
	); addr != request.DefaultBrokerAddr || addr != r.BrokerAddr ||
		l.env["KUBETOKEN_BROKER_ADDR"] != "" {
		l.setFlag("broker-addr", block.String(addr))
	}
	for _, flag := range l.flags {
		if found := r.in.Expression(string(flag.Value)).Unknown(); !found.Absent() {
			r.step("The arguments come from %s, so a plan that replaces it still fails. "+
				"The kubetoken provider does not have this limit.", found.Title())
		}
	}
	if advice := check.ManifestAdvice(r.Users, creator(cluster.Term)); advice != "" {
		r.leave("%s", advice)
	}
	exec := r.execItem(l)
	r.orderUsers(r.keepOrder(block.Body{{Name: "exec", Body: exec.Body, Object: true}}, wanted))
	r.carried = append(r.carried, "host", "cluster_ca_certificate", "proxy_url")
	r.replace(slices.Concat(credentialSettings(), addressSettings()), block.Body{
		{Name: "host", Value: block.String(proxy.URL(addr, r.in.Expression(string(l.value("cluster"))).Literal()))},
		{Name: "cluster_ca_certificate", Value: ca}, exec,
	})
	r.stopLoadingFiles()
}

// pin adds the account, because the broker has only the cluster's name and another account may use the same name.
func (l *login) pin(cluster config.Origin) {
	flag := map[string]string{"eks": "account", "aks": "subscription", "gke": "project"}[l.source]
	if flag == "" || l.value(flag) != "" || l.hasFullName {
		return
	}
	lookup := map[string]string{"eks": "aws_caller_identity", "aks": "azurerm_client_config"}[l.source]
	if provider := cluster.Provider(); lookup == "" || cluster.Source() != l.source || provider.Field("alias") != nil {
		l.setFlag(flag, blank(flag))
		return
	}
	if l.in.Find(config.Data, lookup, "kubetoken").Absent() {
		l.add(block.Body{{Name: `data "` + lookup + `" "kubetoken"`, Keep: true}}.String())
	}
	l.setFlag(flag, block.Expr("data."+lookup+".kubetoken."+flag+"_id"))
}
