package fix

import (
	"path/filepath"
	"slices"

	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
)

// showBroker prints the block for the broker. The fix is manual, because every resource then needs a depends_on.
func (r *rewiring) showBroker() {
	cluster := r.cluster()
	l := r.readLogin(cluster, false)
	if l == nil {
		r.leave("The broker needs one of kubetoken's sources, and none fits this cluster. The kubetoken provider " +
			"works with any cluster: use --cure provider, with Terraform 1.10 or OpenTofu 1.11. " +
			"Or create the cluster in a root module of its own, and apply that first.")
		return
	}
	l.locate(cluster, true)
	// The broker has only the cluster's name, which another account may use too.
	if pin := map[string]string{"eks": "account", "aks": "subscription", "gke": "project"}[l.source]; pin != "" &&
		l.value(pin) == "" && !l.hasFullName {
		l.setFlag(pin, blank(pin))
	}
	if l.setFlag("broker", "true"); r.BrokerAddr != request.DefaultBrokerAddr {
		l.setFlag("broker-addr", block.String(r.BrokerAddr))
	}
	ca := block.File(filepath.ToSlash(r.BrokerCA))
	if r.BrokerCA == broker.CAPath(filepath.Join(r.Home(), ".kube", "kubetoken")) {
		ca = block.BrokerCA
	}
	r.carried = append(r.carried, "host", "cluster_ca_certificate")
	r.replace(slices.Concat(credentialSettings(), addressSettings()), block.Body{
		{Name: "host", Value: block.String(proxy.URL(r.BrokerAddr, ""))},
		{Name: "cluster_ca_certificate", Value: ca}, r.execItem(l),
	})
	r.needsBrokerCA = true
	r.leave("Give each resource that uses this provider a depends_on for the cluster, its nodes and your access. " +
		"The arguments must be known before the cluster exists.")
}
