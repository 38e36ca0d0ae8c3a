package check

import (
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// Connection is how one provider configuration connects to its cluster.
type Connection struct {
	*Subject
	// Block is absent if the configuration has no block.
	Block config.Term
	Ref   config.ProviderRef
	// Type is the provider's, such as kubernetes or helm.
	Type string
	// Settings is the part of the block that holds host. It is absent if there is none, or it is not written out.
	Settings config.Term
	// Call is nil without an exec block. Opaque means that there may be one which cannot be read.
	Call   *Call
	Opaque bool
	// Kubeconfig is the text of the kubeconfig that the block means, where the configuration holds it.
	Kubeconfig config.Term
	// Users are the resources, and the calls of modules that were not read, which need the block.
	Users []config.Term

	// ephemeral is the kubetoken_connection that the block uses, if any.
	ephemeral config.Term
}

// needsCluster reports whether a provider of this type cannot work without being told its cluster.
func needsCluster(providerType string) bool {
	return slices.Contains([]string{"kubernetes", "helm", "kubectl", "flux"}, providerType)
}

// IsNested reports whether a provider of this type keeps its connection under the name kubernetes.
func IsNested(providerType string) bool { return providerType == "helm" || providerType == "flux" }

// connection returns what a module's reference to a provider leads to. It is nil unless the provider needs a cluster,
// or has the same settings as those that do.
func (k *checker) connection(m *config.Module, ref config.ProviderRef) *Connection {
	block, ref := m.FollowProvider(ref)
	name := block.In.Prefix() + ref.String()
	if c, isKnown := k.byName[name]; isKnown {
		return c
	}
	c := &Connection{Block: block, Ref: ref, Type: block.In.ProviderType(ref.Name), Settings: block}
	c.Subject = &Subject{At: block, Connection: c, name: name}
	if IsNested(c.Type) || block.Field("kubernetes") != nil {
		settings, readable := block.Section("kubernetes")
		c.Settings, c.Opaque = settings, !readable
	}
	looksAlike := c.Type == "kustomization" || c.Settings.Field("cluster_ca_certificate") != nil ||
		(c.Settings.Node != block.Node && c.namesCluster() && !c.Opaque)
	// An alias that is not defined is left for Terraform to report.
	if k.byName[name] = nil; (!needsCluster(c.Type) && !looksAlike) || (block.Absent() && ref.Alias != "") {
		return nil
	}
	exec, readable := c.Settings.Section("exec")
	if c.Opaque = c.Opaque || !readable; !exec.Absent() {
		c.Call = k.readExec(exec)
	}
	c.ephemeral = config.FirstSet(block.Connections()...)
	k.byName[name], k.connections = c, append(k.connections, c)
	return c
}

// namesCluster reports whether the block says where its cluster is, or may.
func (c *Connection) namesCluster() bool {
	return c != nil && ((c.Opaque && c.Settings.Absent()) ||
		slices.ContainsFunc([]string{"host", "config_path", "config_paths", "kubeconfig_path", "kubeconfig_raw"},
			func(name string) bool { return !c.Settings.Get(name).IsAlwaysEmpty() }))
}

// Cluster is the EKS, AKS or GKE cluster from which the host or the kubeconfig comes, if there is one.
func (c *Connection) Cluster() config.Origin {
	return config.FirstSet(c.Settings.Get("host"), c.Kubeconfig).
		TraceTo(config.EKSCluster, config.AKSCluster, config.GKECluster, config.GKEAuth)
}

func (k *checker) checkConnection(c *Connection) {
	if len(c.Users) > 0 && k.isUnconfigured(c) {
		k.reportUnconfigured(c)
		return
	} else if c.Block.Absent() && len(c.Users) == 0 {
		return
	}
	k.checkVersion(c)
	if c.Type == "kubectl" {
		k.checkKubectlLoading(c)
	}
	// The other providers ignore a context if they load no kubeconfig.
	if context := k.setting(c, "config_context", "KUBE_CTX"); c.Type == "kubernetes" && context.Beginning() != "" &&
		len(k.kubeconfigPaths(c)) == 0 {
		c.add(ContextNotFound, context, "%s names a context, but the provider loads no kubeconfig. It stops, because "+
			"the context does not exist.", context.Name).Step = "Remove " + context.Name + ", or set config_path."
	}
	if !c.ephemeral.Absent() {
		c.checkBypass()
		return
	} else if c.Opaque {
		k.skip("the settings of "+c.name, c.Block, "they are computed")
	}
	k.checkKubeconfig(c)
	k.checkCredentials(c)
	c.checkClusterName()
	isBrokered := k.checkBroker(c)
	k.checkAddress(c)
	isOther := func(other *Connection) bool { return other.Type != "helm" && len(other.Users) > 0 }
	if c.Call != nil && len(c.Users) > 0 && !isBrokered && !slices.ContainsFunc(k.connections, isOther) {
		k.Note("This state has only Helm releases. After an outage or a rejected credential, the helm provider " +
			"removes its releases from the state without an error. The kubetoken provider stops such a run, and so " +
			"does any kubernetes resource or data source in the same state.")
	}
}

func (c *Connection) outcomeWithoutHost() string {
	if c.Type == "helm" {
		return "finds no cluster (Kubernetes cluster unreachable)"
	}
	return "falls back to localhost (dial tcp 127.0.0.1:80: connection refused)"
}
