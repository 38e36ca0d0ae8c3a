package fix

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

func describesCluster(o config.Origin) bool { return o.IsCluster() || o.Type() == config.GKEAuth }

// locate adds the flags with which kubetoken finds the cluster by name. cluster may be absent.
// If early is set, the name must be known before the cluster exists.
func (l *login) locate(cluster config.Origin, early bool) {
	if cluster.Source() != l.source {
		cluster = config.Origin{}
	}
	if l.source == "gardener" && l.value("shoot") == "" {
		l.setFlag("shoot", blank("shoot"))
	}
	provider := check.CloudProvider(l.source, cluster.Term, l.in)
	settings := check.Location(l.source, cluster.Term, provider)
	if settings == nil {
		return
	}
	l.checkProviderIsOwn(provider)
	l.checkMayLookUp(provider)
	if l.value("cluster-id") == "" && l.needsOwnName(cluster, early) {
		named := config.FirstSet(check.Creator(cluster.Term), cluster.Term)
		name := l.attributeOf(named, "name")
		if early || name == "" || named.Name != config.Managed {
			name = l.copy(named.ClusterName(), "cluster")
		}
		l.setFlag("cluster", name)
	}
	for _, s := range settings {
		switch has := l.value(s.Flag) != ""; {
		case l.hasFullName:
		// The plugin's region only chose the STS endpoint. The lookup needs the cluster's region.
		case has && s.Flag == "region" && !cluster.Absent() && l.canCopy(s.Value):
			l.setFlag(s.Flag, l.copy(s.Value, s.Flag))
		case !has && (!s.Value.Absent() || s.Flag == "resource-group" || s.Flag == "location"):
			l.setFlag(s.Flag, l.copy(s.Value, s.Flag))
		}
	}
	if accounts, _ := provider.Get("allowed_account_ids").Elements(); len(accounts) == 1 && l.canCopy(accounts[0]) {
		l.copyFlag("account", accounts[0])
	}
	if l.env["ARM_SUBSCRIPTION_ID"] == `""` {
		// The lookup needs the subscription, although kubelogin ignored it.
		delete(l.env, "ARM_SUBSCRIPTION_ID")
		delete(l.env, "AZURE_SUBSCRIPTION_ID")
		l.step("If az is logged in to several accounts, kubetoken uses the one that has the cluster's subscription. " +
			"kubelogin used the default account.")
	}
	if l.value("endpoint") == "" {
		l.setFlag("endpoint", l.endpointKind(cluster))
	}
}

// checkMayLookUp makes the fix manual for an AWS identity other than the aws provider's. Signing a token needs no
// permission, so that identity may lack eks:DescribeCluster.
func (l *login) checkMayLookUp(provider config.Term) {
	if l.source != "eks" {
		return
	}
	cloud := l.newDraft(l.in, l.at, nil).newLogin(l.source)
	cloud.copyAWSIdentity(provider)
	identity := func(l *login) [3]block.Expr {
		return [3]block.Expr{
			l.value("role-arn"),
			cmp.Or(l.value("profile"), l.env["AWS_PROFILE"]),
			l.env["AWS_ACCESS_KEY_ID"],
		}
	}
	if identity(l) != identity(cloud) {
		l.leave("kubetoken looks the cluster up as the identity that signs the token, which is not the aws " +
			"provider's. Check that it is in the cluster's account, and has the permission eks:DescribeCluster.")
	}
}

// needsOwnName reports whether the name must come from the cluster's own block, and not from the old credential.
func (l *login) needsOwnName(cluster config.Origin, early bool) bool {
	name := l.in.Expression(string(l.value("cluster")))
	if name.Absent() || cluster.Absent() {
		return name.Absent()
	}
	from, unknown := name.OnlyOrigin(config.Origin.IsCluster, true), name.Unknown()
	// From version 19 of the EKS module, cluster_id is empty outside AWS Outposts.
	isEmptyID := slices.Equal(from.Path, []string{"cluster_id"}) && !from.ModuleVersions().AllBefore(config.Version{19})
	return hasBlank(name.Text()) || isEmptyID || (early && name.WaitsForCluster()) ||
		(!unknown.Absent() && unknown.IsRead() && unknown.ConcernsCluster())
}

// endpointKind says which of a cluster's addresses the old host was, if that is not the default.
func (l *login) endpointKind(cluster config.Origin) block.Expr {
	if last := strings.Join(cluster.Path, "."); strings.HasSuffix(last, "fqdn") && !strings.Contains(last, "private") &&
		(cluster.IsRead() || l.mayBeSet(cluster.Get("private_cluster_enabled"))) {
		return `"public"`
	}
	for _, kind := range []string{"private", "dns"} {
		for _, name := range []string{"deploy_using_" + kind + "_endpoint", "use_" + kind + "_endpoint"} {
			if chosen := cluster.Get(name); chosen.Text() == "true" {
				return block.String(kind)
			} else if l.mayBeSet(chosen) {
				return blank("endpoint")
			}
		}
		if cluster.Source() == "gke" && slices.ContainsFunc(cluster.Path, func(name string) bool {
			return strings.HasPrefix(name, kind+"_endpoint") || name == "endpoint_"+kind
		}) {
			return block.String(kind)
		}
	}
	return ""
}

// addressOf refers to a cluster's address. It is empty if the draft's module cannot refer to the cluster.
func (d *draft) addressOf(cluster config.Term) block.Expr {
	if site := cluster.SeenFrom(d.in); site.IsCluster() {
		cluster = site
	} else {
		return ""
	}
	prefix := ""
	if cluster.Name == config.ModuleCall && cluster.Source() != "gke" {
		prefix = "cluster_"
	}
	if cluster.Source() != "aks" {
		return d.attributeOf(cluster, prefix+"endpoint")
	}
	public, private := d.attributeOf(cluster, prefix+"fqdn"), d.attributeOf(cluster, prefix+"private_fqdn")
	if public == "" || !d.mayBeSet(cluster.Get("private_cluster_enabled")) {
		return public
	}
	return "try(coalesce(" + private + ", " + public + "), null)"
}

// attributeOf is null in a run in which the block has no instance. It is empty if the block may have several.
func (d *draft) attributeOf(t config.Term, attribute string) block.Expr {
	switch {
	case t.Absent() || t.In != d.in || t.MayBeMany():
		return ""
	case t.Field("count") != nil:
		return block.Expr("one(" + t.Reference() + "[*]." + attribute + ")")
	}
	return block.Expr(t.Reference() + "." + attribute)
}
