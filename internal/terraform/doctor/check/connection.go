package check

import (
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// Connection is how one provider block connects to its cluster.
type Connection struct {
	Subject
	Block config.Term
	// Type is the provider's, such as kubernetes or helm.
	Type string
	// Settings is the part of the block that holds host. It is absent if there is none, or it is not written out.
	Settings config.Term
	// Call is nil without an exec block. Opaque means that there may be one which cannot be read.
	Call   *Call
	Opaque bool
	// Ephemeral is the kubetoken_connection that the block uses, if any.
	Ephemeral config.Term
	// Kubeconfig is the text of the kubeconfig that the block means, where the configuration holds it.
	Kubeconfig config.Term
	// Brokered means that the block is meant to go through the broker.
	Brokered bool
	// Users are the resources, and the calls of modules that were not read, which need the block.
	Users []config.Term

	unconfigured bool
}

// at is the block or, for a provider that only variables configure, its first user.
func (c *Connection) at() config.Term {
	if c.Block.Absent() {
		return c.Users[0]
	}
	return c.Block
}

// needsCluster reports whether a provider of this type cannot work without being told its cluster.
func needsCluster(providerType string) bool {
	return slices.Contains([]string{"kubernetes", "helm", "kubectl", "flux"}, providerType)
}

// IsNested reports whether a provider of this type keeps its connection under the name kubernetes.
func IsNested(providerType string) bool { return providerType == "helm" || providerType == "flux" }

// readConnections also reads any other provider that has the same settings as these.
func (k *checker) readConnections() {
	for _, m := range k.Modules {
		for _, block := range m.Blocks("provider") {
			c := &Connection{Block: block, Type: m.ProviderType(block.Labels[0]), Settings: block}
			c.name = m.Prefix() + block.ProviderRef().String()
			if IsNested(c.Type) || block.Field("kubernetes") != nil {
				settings, readable := block.Section("kubernetes")
				c.Settings, c.Opaque = settings, !readable
			}
			looksAlike := c.Type == "kustomization" || c.Settings.Field("cluster_ca_certificate") != nil ||
				(c.Settings.Node != block.Node && c.namesCluster() && !c.Opaque)
			if !needsCluster(c.Type) && !looksAlike {
				continue
			}
			if exec, readable := c.Settings.Section("exec"); !exec.Absent() {
				c.Call = k.readExec(exec)
			} else if !readable {
				c.Opaque = true
			}
			c.Ephemeral = config.FirstSet(block.Connections()...)
			k.connections[block] = c
			k.ordered = append(k.ordered, c)
		}
	}
}

// namesCluster reports whether the block says where its cluster is, or may.
func (c *Connection) namesCluster() bool {
	return c != nil && ((c.Opaque && c.Settings.Absent()) ||
		slices.ContainsFunc([]string{"host", "config_path", "config_paths", "kubeconfig_path", "kubeconfig_raw"},
			func(name string) bool { return !c.Settings.Get(name).IsAlwaysEmpty() }))
}

// Cluster is the EKS, AKS or GKE cluster from which the host or the kubeconfig comes, if there is one.
func (c *Connection) Cluster() config.Origin {
	for _, value := range []config.Term{c.Settings.Get("host"), c.Kubeconfig} {
		found := value.TraceTo(config.EKSCluster, config.AKSCluster, config.GKECluster, config.GKEAuth)
		if !found.Absent() {
			return found
		}
	}
	return config.Origin{}
}

func (k *checker) checkConnection(c *Connection) {
	k.checkVersion(c)
	if c.Opaque && c.Ephemeral.Absent() {
		k.Skip("the settings of "+c.name+" ("+config.Place(c.Block.Whole)+")", "they are computed")
	}
	if c.Type == "kubectl" {
		k.checkKubectlLoading(c)
	}
	if !c.Ephemeral.Absent() {
		c.checkBypass()
		return
	}
	if len(c.Users) > 0 || !c.Settings.Absent() {
		k.checkKubeconfig(c)
	}
	if c.Call != nil {
		k.checkExec(c)
		// A token takes precedence over the plugin, so the token's identity is the one that counts.
		if !isCertainlySet(c.Settings.Get("token")) {
			k.checkIdentity(&c.Subject, c.Call, c.Cluster().Term)
		}
		k.noteGardenerSecret(c.Call)
	}
	c.checkClusterName()
	k.checkBroker(c)
	k.checkCredentials(c)
	c.checkUnknowns()
	c.checkScheme()
	c.checkEncoding()
	k.checkInsecure(c)
	k.noteHelmAlone(c)
}

func outcomeWithoutHost(providerType string) string {
	if providerType == "helm" {
		return "finds no cluster (Kubernetes cluster unreachable)"
	}
	return "falls back to localhost (dial tcp 127.0.0.1:80: connection refused)"
}

// noteHelmAlone is for a helm provider whose failures go unnoticed, because no other provider fails with it.
func (k *checker) noteHelmAlone(c *Connection) {
	if c.Type != "helm" || c.Call == nil || c.Brokered || len(c.Users) == 0 ||
		slices.ContainsFunc(k.ordered, func(other *Connection) bool {
			return other.Type != "helm" && len(other.Users) > 0
		}) {
		return
	}
	k.Note("This state has only Helm releases. After an outage or a rejected credential, the helm provider removes " +
		"its releases from the state without an error. The kubetoken provider stops such a run, and so does " +
		"any kubernetes resource or data source in the same state.")
}
