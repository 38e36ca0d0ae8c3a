package fix

import (
	"cmp"
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// useProvider replaces all the block's settings with a connection of the kubetoken provider.
func (r *rewiring) useProvider() {
	r.carried = append(r.carried, "host", "cluster_ca_certificate")
	if !r.Kubeconfig.Absent() && !r.Settings.Get("config_path").HasAlternatives() {
		r.carried = append(r.carried, "config_path")
	}
	via := r.addConnection()
	r.replace(connectionSettings, block.Through(via))
	if loads := r.Settings.Get("load_config_file"); isSet(loads) && r.Kubeconfig.Absent() {
		r.cannotKeep(loads)
	}
	switch {
	case r.Block.IsHelm3():
		r.changes = slices.DeleteFunc(r.changes, func(c change) bool { return c.parent == r.Settings })
		r.set(r.Block, block.Item{Name: "kubernetes", Value: via})
	case r.Type == "kubectl", r.Type != "flux" && r.cfg.ProviderVersions(r.Type).AllBefore(config.Version{2}):
		r.change("load_config_file", "false")
	}
}

// suggestSettings is for a provider that has none. Which cluster is meant is a guess, so the fix is manual.
func (r *rewiring) suggestSettings() {
	provider := block.Provider{Name: r.Ref.Name, Alias: r.Ref.Alias}
	if r.Type == "helm" && r.cfg.ProviderVersions(r.Type).AllBefore(config.Version{3}) {
		provider.Syntax = block.Helm2
	} else if check.IsNested(r.Type) {
		provider.Syntax = block.Helm3
	}
	path := block.String(cmp.Or(r.Getenv("KUBECONFIG"), "~/.kube/config"))
	provider.Connection = block.Body{
		{Name: "config_path", Value: path},
		{Name: "config_context", Value: blank("context")},
	}
	if !r.cluster().Absent() && !r.usesBroker {
		provider.Connection = block.Through(r.addConnection())
	}
	r.additions = append(r.additions, provider.String())
	r.leave("Check that this is the cluster that you mean. If the provider has a block, merge the new one into it.")
}

// addConnection adds the kubetoken_cluster, its provider block and its connection, and returns the connection.
func (r *rewiring) addConnection() block.Expr {
	var c block.Connection
	cluster, l := r.cluster(), r.readLogin(true)
	if l == nil {
		c, l = r.ownSettings(), r.newLogin("")
	} else {
		// A kubeconfig that the files build can hold anything. The two kinds of env differ: keys in the shell win over
		// AWS_PROFILE in an exec block, but not in the kubetoken provider.
		if !isStoredAttribute(r.Kubeconfig) {
			r.cannotKeep(r.Kubeconfig)
		} else if r.Call != nil && len(r.Call.Env) > 0 {
			r.cannotKeep(r.Call.At.Get("env"))
		}
		l.locate(cluster)
		c = l.connection()
		c.Endpoint = r.endpoint(cluster)
	}
	unknown := config.FirstSet(r.Kubeconfig, r.Settings.Get("host")).Unknown()
	name := r.in.Expression(string(l.value("cluster")))
	made := check.ClusterOf(r.cfg, l.source, name, r.in.Expression(string(c.Endpoint)))
	inputs := slices.Concat(c.Cluster, block.Body{{Name: "endpoint", Value: c.Endpoint}, block.Env(c.Env)})
	if items := r.keepOrder(inputs, r.prerequisites(made, r.Users)); len(items) > 0 {
		c.DependsOn = block.List(items...)
	}
	if advice := check.ManifestAdvice(r.Users, config.FirstSet(made, unknown.Cause())); advice != "" {
		r.leave("%s", advice)
	}
	r.checkResource(c)
	c.Name = r.label(c, config.FirstSet(check.Creator(cluster.Term), unknown.Term))
	r.requireProvider()
	r.additions = append(r.additions, c.String())
	return c.Reference()
}

// endpoint is the address that identifies the cluster. It is the old host, unless that comes from a lookup of a
// cluster which this module creates: the first plan cannot make that lookup.
func (r *rewiring) endpoint(cluster config.Origin) block.Expr {
	host := r.Settings.Get("host")
	isUsable := !host.Absent() && r.Kubeconfig.Absent() && !r.faults.Has(check.EmptyCredential)
	isClusters := !host.OnlyOrigin(describesCluster, true).Absent() || !host.OnlyOrigin(func(o config.Origin) bool {
		return o.Source() == "secret" || o.Type() == "terraform_remote_state" || o.Type() == "tfe_outputs"
	}, false).Absent()
	if isUsable && !isClusters {
		r.leave("cluster_endpoint must be one of the cluster's own addresses, in every run. Check that the old host "+
			"(%s) is. If it is a tunnel or a proxy, set cluster_proxy instead.", config.Place(host.Whole))
	}
	if own := r.addressOf(check.Creator(cluster.Term)); !isUsable || (own != "" && cluster.IsRead()) {
		return cmp.Or(own, r.addressOf(cluster.Term), blank("cluster-endpoint"))
	}
	return r.hostAsEndpoint()
}

// hostAsEndpoint turns an empty host, as in a run without a cluster, into null.
func (r *rewiring) hostAsEndpoint() block.Expr {
	host := r.Settings.Get("host")
	if slices.ContainsFunc(host.Choices(), func(t config.Term) bool { return !isSet(t) && !t.Evaluate().IsNull() }) {
		return "try(coalesce(" + r.copy(host, "cluster-endpoint") + "), null)"
	}
	return r.copy(host, "cluster-endpoint")
}

// ownSettings moves the block's address and credential into a kubetoken_cluster.
func (r *rewiring) ownSettings() (c block.Connection) {
	if !r.Kubeconfig.Absent() || r.Settings.Get("host").Empty() {
		c.Cluster = block.Body{{Name: "kubeconfig", Value: r.copy(r.Kubeconfig, "kubeconfig")}}
		c.ClusterID = r.idOf(r.Kubeconfig)
		// Of the three clouds, only AKS without Entra ID has a kubeconfig that needs no plugin.
		if aks, isAdmin := r.AKSCredential(); !r.Cluster().Absent() && !isAdmin &&
			(aks.Absent() || aks.Name != config.Managed) {
			r.leave("A kubetoken_cluster runs no plugin. If the kubeconfig has one, use the %s source instead.",
				r.Cluster().Source())
		}
		return c
	}
	for _, name := range []string{"host", "cluster_ca_certificate", "token", "client_certificate", "client_key"} {
		if r.carried = append(r.carried, name); isSet(r.Settings.Get(name)) {
			c.Cluster = append(c.Cluster, block.Item{Name: name, Value: r.copy(r.Settings.Get(name), name)})
		}
	}
	for _, decoded := range r.changes {
		if slices.Contains(r.carried, decoded.item.Name) {
			c.Cluster = withItem(c.Cluster, decoded.item)
		}
	}
	// AKS gives a user name and password beside the certificate, and the API server ignores them.
	for _, name := range []string{"username", "password"} {
		if r.Settings.Get(name).OnlyOrigin(config.Origin.IsCluster, true).Source() == "aks" {
			r.carried = append(r.carried, name)
		}
	}
	if r.Call != nil || (!isSet(r.Settings.Get("token")) && !isSet(r.Settings.Get("client_key"))) {
		c.Cluster = withItem(c.Cluster, block.Item{Name: "token", Value: blank("token")})
		r.leave("A kubetoken_cluster runs no plugin. Give it a token, a certificate and key, or the file source with " +
			"a kubeconfig that runs the plugin.")
	}
	c.Endpoint = r.hostAsEndpoint()
	return c
}
