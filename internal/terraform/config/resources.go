package config

import (
	"slices"
	"strings"
)

// The resource types that describe a cluster or give access to one.
const (
	EKSCluster   = "aws_eks_cluster"
	EKSToken     = "aws_eks_cluster_auth"
	AKSCluster   = "azurerm_kubernetes_cluster"
	GKECluster   = "google_container_cluster"
	GoogleToken  = "google_client_config"
	AccountToken = "google_service_account_access_token"
	// GKEAuth stands for the registry's module that wraps GoogleToken and a lookup of the cluster.
	GKEAuth    = "google_auth_module"
	Connection = "kubetoken_connection"
	Cluster    = "kubetoken_cluster"
)

// Type is that of a resource, or of the cluster that a well-known module creates.
func (t Term) Type() string {
	switch {
	case t.Absent() || len(t.Labels) == 0:
		return ""
	case t.Name == ModuleCall:
		return wellKnownModule(t.RegistrySource())
	}
	return t.Labels[0]
}

// RegistrySource is a module call's source without the public registry's host.
func (t Term) RegistrySource() string {
	source := strings.ToLower(t.Field("source").Literal())
	return strings.TrimPrefix(strings.TrimPrefix(source, "registry.terraform.io/"), "registry.opentofu.org/")
}

// wellKnownModule recognizes the most common modules, so that they need not be installed.
func wellKnownModule(source string) string {
	switch name, submodule, _ := strings.Cut(source, "//"); {
	case source == "terraform-aws-modules/eks/aws":
		return EKSCluster
	case source == "azure/aks/azurerm":
		return AKSCluster
	case name != "terraform-google-modules/kubernetes-engine/google":
	case submodule == "modules/auth":
		return GKEAuth
	case submodule == "" || strings.Contains(submodule, "-cluster"):
		return GKECluster
	}
	return ""
}

// Source names the kubetoken source that fits the resource, such as eks. It is empty if none does.
func (t Term) Source() string {
	switch t.Type() {
	case EKSCluster, EKSToken:
		return "eks"
	case AKSCluster:
		return "aks"
	case GKECluster, GoogleToken, AccountToken, GKEAuth:
		return "gke"
	case "kubernetes_secret", "kubernetes_secret_v1":
		return "secret"
	}
	return ""
}

// IsRead reports whether a run only reads the block, as with a data source.
func (t Term) IsRead() bool { return t.Name == Data || t.Name == Ephemeral || t.Type() == GKEAuth }

// IsCluster is true for an EKS, AKS or GKE cluster, managed or looked up.
func (t Term) IsCluster() bool {
	return slices.Contains([]string{EKSCluster, AKSCluster, GKECluster}, t.Type())
}

// ConcernsCluster reports whether the block has a ClusterName.
func (t Term) ConcernsCluster() bool {
	return t.IsCluster() || t.Type() == EKSToken || t.Type() == GKEAuth
}

// MakesCluster is true for a cluster that this configuration manages.
func (t Term) MakesCluster() bool { return t.IsCluster() && !t.IsRead() }

// ClusterName is the argument that names the cluster.
func (t Term) ClusterName() Term { return FirstSet(t.Get("cluster_name"), t.Get("name")) }

// Clusters lists the clusters that the configuration creates or, if there are none, the clusters that it looks up.
func (c *Config) Clusters() []Term {
	if c.clusters != nil {
		return c.clusters
	}
	made, read := []Term{}, []Term{}
	for _, m := range c.Modules {
		for _, t := range m.Blocks(Managed, Data, ModuleCall) {
			switch {
			case !t.IsCluster() || t.Disabled() || t.Child() != nil:
			case t.MakesCluster():
				made = append(made, t)
			default:
				read = append(read, t)
			}
		}
	}
	if c.clusters = made; len(made) == 0 {
		c.clusters = read
	}
	return c.clusters
}

// Roles returns an aws provider's chain of roles.
func (t Term) Roles() []Term {
	roles, _ := t.Sections("assume_role")
	return slices.DeleteFunc(roles, func(role Term) bool { return role.Get("role_arn").Empty() })
}
