package fix

import (
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

func describesCluster(o config.Origin) bool { return o.IsCluster() || o.Type() == config.GKEAuth }

// locate adds the flags with which kubetoken finds the cluster by name. cluster may be absent.
func (l *login) locate(cluster config.Origin) {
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
	if l.checkMayLookUp(provider); l.value("cluster-id") == "" && l.needsOwnName(cluster) {
		named := config.FirstSet(check.Creator(cluster.Term), cluster.Term)
		if l.setFlag("cluster", l.attributeOf(named, "name")); l.usesBroker || l.value("cluster") == "" ||
			named.Name != config.Managed {
			l.setFlag("cluster", l.copy(named.ClusterName(), "cluster"))
		}
	}
	for _, s := range settings {
		isNeeded := l.value(s.Flag) == "" && (!s.Value.Absent() || s.Flag == "resource-group" || s.Flag == "location")
		// The plugin's region only chose the STS endpoint. The lookup needs the cluster's region.
		if !l.hasFullName && (isNeeded || (s.Flag == "region" && !cluster.Absent() && l.canCopy(s.Value))) {
			l.setFlag(s.Flag, l.copy(s.Value, s.Flag))
		}
	}
	// The old host may be another of the cluster's addresses than the one that kubetoken would choose.
	attribute := strings.Join(cluster.Path, ".")
	isPublicName := strings.HasSuffix(attribute, "fqdn") && !strings.Contains(attribute, "private")
	switch {
	case l.value("endpoint") != "":
	case isPublicName && (cluster.IsRead() || isSet(cluster.Get("private_cluster_enabled"))):
		l.setFlag("endpoint", `"public"`)
	case l.source == "gke" && slices.ContainsFunc([]string{"private", "dns"}, func(kind string) bool {
		return strings.Contains(attribute, kind+"_endpoint") || strings.Contains(attribute, "endpoint_"+kind) ||
			isSet(cluster.Get("deploy_using_"+kind+"_endpoint")) || isSet(cluster.Get("use_"+kind+"_endpoint"))
	}):
		l.setFlag("endpoint", blank("endpoint"))
	}
}

// needsOwnName reports whether the name must come from the cluster's own block, and not from the old credential.
// The broker needs the name before the cluster exists.
func (l *login) needsOwnName(cluster config.Origin) bool {
	name := l.in.Expression(string(l.value("cluster")))
	if name.Absent() || cluster.Absent() {
		return name.Absent()
	}
	from, unknown := name.OnlyOrigin(config.Origin.IsCluster, true), name.Unknown()
	// From version 19 of the EKS module, cluster_id is empty outside AWS Outposts.
	isEmptyID := slices.Equal(from.Path, []string{"cluster_id"}) && !from.ModuleVersions().AllBefore(config.Version{19})
	return l.value("cluster") == blank("cluster") || isEmptyID || (l.usesBroker && name.WaitsForCluster()) ||
		(!unknown.Absent() && unknown.IsRead() && unknown.ConcernsCluster())
}

// addressOf refers to a cluster's address. It is empty if the draft's module cannot refer to the cluster.
func (d *draft) addressOf(cluster config.Term) block.Expr {
	prefix := ""
	if cluster = cluster.SeenFrom(d.in); !cluster.IsCluster() {
		return ""
	} else if cluster.Name == config.ModuleCall && cluster.Source() != "gke" {
		prefix = "cluster_"
	}
	switch {
	case cluster.Source() != "aks":
		return d.attributeOf(cluster, prefix+"endpoint")
	// Which of its two names a private cluster has depends on other settings.
	case isSet(cluster.Get("private_cluster_enabled")):
		return ""
	}
	return d.attributeOf(cluster, prefix+"fqdn")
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
