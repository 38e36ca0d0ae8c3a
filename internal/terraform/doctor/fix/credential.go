package fix

import (
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

func (r *rewiring) hasCredential() bool {
	return slices.ContainsFunc(credentialSettings(), func(name string) bool { return r.mayBeSet(r.Settings.Get(name)) })
}

// cluster is the EKS, AKS or GKE cluster that the block reaches. It is absent for any other.
func (r *rewiring) cluster() config.Origin {
	from := config.FirstSet(r.Kubeconfig, r.Settings.Get("host"))
	if only := from.OnlyOrigin(describesCluster, false); !only.Absent() {
		return only
	} else if all := r.cfg.Clusters(); from.Absent() && len(all) == 1 {
		// A provisioner writes the kubeconfig. The fix is then manual, so a guess does no harm.
		return config.Origin{Term: all[0]}
	}
	return r.Cluster()
}

// readLogin returns the source that has the block's present identity. It returns nil if no source fits, and also if
// canStore is set and the block has a long-lived credential.
func (r *rewiring) readLogin(cluster config.Origin, canStore bool) *login {
	token := config.FirstSet(r.Settings.Get("token"), r.Kubeconfig)
	aks, isAdmin := r.AKSCredential()
	isEmptyOnAKS := r.Faults.Has(check.EmptyCredential) || (!isAdmin && check.UsesEntra(aks.Term))
	if isEmptyOnAKS || (!aks.Absent() && r.Call == nil) {
		for _, name := range credentialSettings() {
			if !r.Settings.Get(name).OnlyOrigin(config.Origin.IsCluster, true).Absent() {
				r.carried = append(r.carried, name)
			}
		}
	}
	switch found := token.Trace(check.IsToken); {
	case !found.Absent() && (r.Call == nil || r.Faults.Has(check.ExecDisabled)):
		r.checkShellCredential(token.MayBeEmpty())
		if only := token.OnlyOrigin(check.IsToken, false); !only.Absent() {
			found, r.carried = only, append(r.carried, "token", "exec")
		}
		return r.loginFor(found)
	case r.Call != nil:
		if l := r.loginOf(r.Call); l != nil {
			l.suggestIdentity(r.Faults)
			r.carried = append(r.carried, "exec")
			return l
		}
	case isEmptyOnAKS:
		r.step("This identity needs a role on the cluster, such as Azure Kubernetes Service RBAC Cluster Admin.")
		if isAdmin || !r.Kubeconfig.Absent() {
			r.leave("The new settings log in through Entra ID as the azurerm provider, which may be another identity.")
		}
		return r.loginFor(aks)
	case canStore && (r.hasCredential() || !r.Kubeconfig.Absent()) && !r.Faults.Has(check.StaticToken):
		return nil
	case !aks.Absent():
		l := r.loginFor(aks)
		if isAdmin {
			l.setFlag("admin", "true")
		}
		return l
	}
	if r.checkShellCredential(true); cluster.Absent() {
		return nil
	}
	return r.loginFor(cluster)
}

// checkShellCredential makes the fix manual if the block may lack a credential, and a KUBE_* variable supplies one.
func (r *rewiring) checkShellCredential(mayLack bool) {
	for name := range strings.FieldsSeq("KUBE_TOKEN KUBE_CLIENT_CERT_DATA KUBE_CONFIG_PATH KUBE_CONFIG_PATHS") {
		if mayLack && r.Getenv(name) != "" {
			r.leave("%s may supply the credential now, and the new settings have the cloud provider's identity. "+
				"Check that the cluster accepts that identity.", name)
		}
	}
}
