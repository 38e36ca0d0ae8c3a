package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

func (k *checker) checkCredentials(c *Connection) {
	if c.Call == nil {
		k.checkToken(c)
		c.checkEmptyCredential()
		return
	}
	k.checkExec(c)
	// A token takes precedence over the plugin, so the token's identity is the one that counts.
	if !isCertainlySet(c.Settings.Get("token")) {
		k.checkIdentity(c.Subject, c.Call, c.Cluster().Term)
	}
	const outcome = "takes precedence over exec, so the plugin never runs and nothing renews the credential."
	for _, name := range []string{"token", "client_certificate", "username"} {
		if value := c.Settings.Get(name); isCertainlySet(value) {
			c.add(ExecDisabled, value, "%s %s", name, outcome)
		}
	}
	token := c.Settings.Get("token")
	if k.Getenv("KUBE_TOKEN") != "" && (token.Evaluate().IsNull() || (token.Empty() && !c.CanHideVariables())) {
		c.add(ExecDisabled, c.Call.At, "KUBE_TOKEN is set. It %s", outcome).Step =
			"Unset KUBE_TOKEN where Terraform runs."
	}
}

func (k *checker) checkToken(c *Connection) {
	token := config.FirstSet(c.Settings.Get("token"), c.Block.Get("kubeconfig_raw"))
	if found := token.Trace(isStoredToken); !found.Absent() && !c.Opaque {
		life := map[string]string{"eks": ", after 15 minutes", "gke": ", within an hour"}[found.Source()]
		c.add(StaticToken, token, "The token is read once, from %s, and kept in the plan and the state. When it "+
			"expires%s, every request is Unauthorized.", found.Title(), cmp.Or(life, " or is rotated"))
	} else if found := token.TraceTo("terraform_remote_state", "tfe_outputs"); !found.Absent() && len(c.Users) > 0 {
		k.Note("The token (%s) is as old as the state that %s reads. If a cloud issued it, it has expired; "+
			"use an exec block instead.", config.Place(token.Whole), found.Title())
	}
}

// IsToken is true for a cloud token or a Secret, for which kubetoken has a source.
func IsToken(o config.Origin) bool { return o.Source() != "" && !o.IsCluster() }

// isStoredToken leaves out ephemeral resources, which are read again for each apply and never stored.
func isStoredToken(o config.Origin) bool {
	return o.Name != config.Ephemeral && (IsToken(o) || slices.Contains([]string{
		"external", "kubernetes_token_request_v1", "vault_kubernetes_service_account_token",
	}, o.Type()))
}

// isCertainlySet is false for a value that may be empty, such as an AKS cluster's certificate under Entra ID.
func isCertainlySet(t config.Term) bool {
	if t.Empty() {
		return false
	}
	isVariable := t.Name == "token" && t.Resolve().IsVariable()
	isToken := !t.Trace(func(o config.Origin) bool { return IsToken(o) || isStoredToken(o) }).Absent()
	return t.Beginning() != "" || !t.ArgumentOf("file").Absent() || isVariable || (isToken && !t.MayBeEmpty())
}

// AKSCredential is the AKS cluster from which the block takes its credential, and whether that is the admin's.
func (c *Connection) AKSCredential() (cluster config.Origin, admin bool) {
	cluster = config.FirstSet(c.Settings.Get("client_certificate"), c.Settings.Get("token"),
		c.Settings.Get("password"), c.Kubeconfig).TraceTo(config.AKSCluster)
	return cluster, slices.ContainsFunc(cluster.Path, func(name string) bool {
		return strings.HasPrefix(name, "kube_admin_config") || strings.HasPrefix(name, "admin_")
	})
}

// Creator returns the resource or well-known module that creates a cluster, also for a block that looks the cluster up.
func Creator(cluster config.Term) config.Term {
	if cluster.Absent() || !cluster.IsRead() {
		return cluster
	}
	return cluster.ClusterName().OnlyOrigin(config.Origin.MakesCluster, true).Term
}

// UsesEntra reports whether a managed AKS cluster is known to log its users in through Entra ID.
func UsesEntra(cluster config.Term) bool {
	entra, _ := Creator(cluster).Section("azure_active_directory_role_based_access_control")
	return !entra.Absent()
}

func (c *Connection) checkEmptyCredential() {
	cluster, admin := c.AKSCredential()
	at := config.FirstSet(c.Settings.Get("client_certificate"), c.Settings.Get("token"), c.Settings.Get("password"))
	switch made := Creator(cluster.Term); {
	case !made.MakesCluster() || at.Absent() || c.Opaque:
	case admin && made.Get("local_account_disabled").IsTrue():
		c.add(EmptyCredential, at, "%s has local accounts disabled, so the admin credential does not exist "+
			"and kube_admin_config is empty.", made.Title())
	case !admin && UsesEntra(made):
		c.add(EmptyCredential, at, "%s uses Entra ID, so its kube_config holds no certificate, key or password, "+
			"and every request is Unauthorized.", made.Title())
	}
}

// GardenerAdvice is for a Secret whose name ends in GardenerSuffix.
const (
	GardenerSuffix = ".kubeconfig"
	GardenerAdvice = "Current Gardener no longer creates a SHOOT.kubeconfig Secret. " +
		"kubetoken's gardener source asks the garden for a short-lived certificate instead"
)
