package check

import (
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// ClusterOf returns the block of the cluster that a source's name and an endpoint mean. It prefers the block that
// creates the cluster to one that looks it up, and is absent if the configuration has neither.
func ClusterOf(cfg *config.Config, source string, name, endpoint config.Term) config.Term {
	traced := endpoint.Trace(config.Origin.IsCluster).Term
	if traced.MakesCluster() {
		return traced
	}
	named := slices.DeleteFunc(slices.Clone(cfg.Clusters()), func(cluster config.Term) bool {
		return !cluster.MakesCluster() || cluster.Source() != source ||
			(!isSame(name, cluster.ClusterName()) && name.TraceTo(cluster.Type()).Term != cluster)
	})
	// Clusters in different accounts or regions can have the same name.
	if len(named) == 1 {
		return named[0]
	}
	return traced
}

// Prerequisites lists the blocks of a module that hold a cluster's nodes and access grants. The cluster's contents must
// be created after them and destroyed before them. A block that needs the cluster's API itself is left out, because
// depending on it would be a cycle.
func Prerequisites(cfg *config.Config, cluster config.Term, in *config.Module) (blocks []config.Term) {
	if cluster.Absent() {
		return nil
	}
	var found []config.Term
	if site := cluster.SeenFrom(in); cluster.MakesCluster() && !site.Absent() && site.Name == config.ModuleCall {
		found = append(found, cluster)
	}
	isCluster := func(o config.Origin) bool { return o.MakesCluster() || o.Term == cluster }
	for _, m := range cfg.Modules {
		for _, t := range m.Blocks(config.Managed, config.ModuleCall) {
			argument := t.Get(clusterArgument(t))
			if argument.Absent() || t.Disabled() {
				continue
			}
			if isSame(argument, cluster.ClusterName()) || argument.Trace(isCluster).Term == cluster {
				found = append(found, t)
			}
		}
	}
	for _, t := range found {
		site := t.SeenFrom(in)
		switch {
		case site.Absent() || slices.Contains(blocks, site):
		case NeedsClusterAPI(cfg, site):
			cfg.Note("A kubetoken_cluster cannot depend on %s, which may need the cluster's API itself. If a destroy "+
				"removes nodes or access too early, destroy the cluster's contents first, with -target.", site.Title())
		default:
			blocks = append(blocks, site)
		}
	}
	return blocks
}

// clusterArgument is the argument in which a node group or an access grant names its cluster.
func clusterArgument(t config.Term) string {
	switch t.Type() {
	case "aws_eks_access_entry", "aws_eks_access_policy_association", "aws_eks_node_group", "aws_eks_fargate_profile":
		return "cluster_name"
	case "azurerm_kubernetes_cluster_node_pool":
		return "kubernetes_cluster_id"
	case "azurerm_role_assignment":
		return "scope"
	case "google_container_node_pool":
		return "cluster"
	}
	if source := t.RegistrySource(); strings.HasPrefix(source, "terraform-aws-modules/eks/aws//") &&
		(strings.HasSuffix(source, "-node-group") || strings.HasSuffix(source, "fargate-profile")) {
		return "cluster_name"
	}
	return ""
}

// NeedsClusterAPI reports whether a block uses a Kubernetes provider, or depends on something that does. Resources
// without instances count too, because Terraform looks for cycles before it expands count and for_each.
func NeedsClusterAPI(cfg *config.Config, block config.Term) bool {
	needed := block.In.Dependencies(block)
	for _, m := range cfg.Modules {
		for _, t := range m.Blocks(config.Managed, config.Data, config.Ephemeral, config.ModuleCall) {
			switch {
			case t.Name != config.ModuleCall:
				if needed.Has(t) && needsCluster(m.ProviderType(t.ProviderRef().Name)) {
					return true
				}
			case t.Child() != nil:
			case t.IsCluster():
				// The EKS module before version 20, and the GKE module, declare kubernetes resources.
				if needed.Has(t) && (t.Source() == "gke" ||
					(t.Source() == "eks" && t.ModuleVersions().AllBefore(config.Version{20}))) {
					return true
				}
			case needed.HasOutputOf(t) && mayUse(t, "kubernetes"):
				return true
			}
		}
	}
	return false
}

// checkOrder reports users that do not wait for a cluster which the configuration creates, or for its prerequisites.
func (k *checker) checkOrder(s *Subject, at, cluster config.Term, users, prerequisites []config.Term) {
	if advice := ManifestAdvice(users, cluster); advice != "" {
		k.Note("%s", advice)
	}
	for i, block := range append([]config.Term{cluster}, prerequisites...) {
		// Any output of a module waits for the cluster, but only depends_on waits for the rest of the module.
		waits := func(t config.Term) bool { return t == block || t.In.Dependencies(t).Has(block) }
		if i == 0 && !cluster.MakesCluster() {
			continue
		} else if i == 0 {
			waits = block.Dependents()
		}
		if !waits(s.At) && slices.ContainsFunc(users, func(t config.Term) bool { return !waits(t) }) {
			fault := s.add(MissingDependency, at, "Nothing makes %s wait for %s. An apply can start before the "+
				"cluster is usable, and a destroy can remove the cluster, its nodes or your access before its "+
				"contents.", andMore(slices.DeleteFunc(slices.Clone(users), waits)), block.Title())
			if s.Setup == nil {
				fault.Step = "Give each resource that uses this provider a depends_on for the cluster."
			}
			return
		}
	}
}

// ManifestAdvice is set if a user needs the API server during the plan, and the same state creates the cluster.
func ManifestAdvice(users []config.Term, cluster config.Term) string {
	i := slices.IndexFunc(users, func(user config.Term) bool {
		return user.Name == config.Managed && user.Type() == "kubernetes_manifest"
	})
	if i < 0 || cluster.Absent() || cluster.IsRead() {
		return ""
	}
	return users[i].Title() + " needs the API server during the plan, so no plan works before the cluster exists. " +
		"Create the cluster first, with -target=" + cluster.Title() + ", or move the manifest into a Helm chart."
}
