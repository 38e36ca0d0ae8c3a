package azure

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// check refuses a cluster whose API server cannot be running. It usually runs while the cluster is updating,
// upgrading or failed. It may run while the cluster is stuck starting or stopping, and kubectl is then needed most.
func (p clusterProperties) check(admin bool) error {
	stopped := strings.EqualFold(p.PowerState.Code, "Stopped")
	switch state := strings.ToLower(p.ProvisioningState); {
	case state == "":
		return errIncomplete()
	case state == "creating":
		return errStill(state)
	case state == "deleting":
		return credential.Errorf(credential.NotReady, "the cluster is being deleted")
	case stopped && p.hasFailed():
		return p.errFailed("it is stopped")
	case stopped && p.unfinished() == nil:
		return credential.Errorf(credential.NotReady, "the cluster is stopped").WithHint("start it with `az aks start`")
	case admin && p.DisableLocalAccounts:
		return errLocalAccountsDisabled()
	}
	return nil
}

// unfinished is what `kubetoken wait` still has to wait for, or nil.
func (p clusterProperties) unfinished() error {
	if state := strings.ToLower(p.ProvisioningState); state == "starting" || state == "stopping" {
		return errStill(state)
	}
	return nil
}

func errStill(state string) error {
	return credential.Errorf(credential.NotReady, "the cluster is still %s", state).
		WithHint("run `kubetoken wait` with the same flags to wait until it is ready")
}

// state is for a listing. It shows the power state, because a stopped cluster's provisioningState is Succeeded.
func (p clusterProperties) state() string {
	if strings.EqualFold(p.ProvisioningState, "Succeeded") {
		return cmp.Or(p.PowerState.Code, p.ProvisioningState)
	}
	return p.ProvisioningState
}

// hasFailed reports whether the last operation ended badly. AKS does not try it again by itself.
func (p clusterProperties) hasFailed() bool {
	return strings.EqualFold(p.ProvisioningState, "Failed") || strings.EqualFold(p.ProvisioningState, "Canceled")
}

// errFailed is for a failed cluster that is known not to be running. A cluster usually still runs after a failed
// upgrade.
func (p clusterProperties) errFailed(evidence string) error {
	return source.Final(credential.Errorf(credential.NotReady, "the cluster's state is %s, and %s",
		p.ProvisioningState, evidence).
		WithHint("its activity log says why; fix that, then repeat the operation or create the cluster again"))
}

// explain says what an answer about the cluster means.
func (m *managedCluster) explain(answer web.Answer) error {
	e := parseARMError(answer.Body)
	notFound, badRequest := answer.Status == http.StatusNotFound, answer.Status == http.StatusBadRequest
	conflict := answer.Status == http.StatusConflict && e.Code != ""
	// AKS also answers NotFound when an existing cluster lacks a part, so the message must be checked.
	ownNotFound := func(what string) bool {
		return notFound && e.Code == "NotFound" && strings.HasPrefix(strings.ToLower(e.Message), "could not find "+what)
	}
	noControlPlane := e.Code == "ControlPlaneNotFound" && answer.IsRefusal()
	switch {
	case notFound && (e.Code == "ResourceNotFound" || e.Code == "ResourceGroupNotFound"),
		ownNotFound("managed cluster resource"):
		return credential.Errorf(credential.NotFound,
			"no such cluster in resource group %s of subscription %s (%s), looked up with the %s login of %s",
			m.id.group, m.id.subscription, e.Code, m.login.method, m.login.who).
			WithHint("check --cluster, --resource-group and --subscription; `kubetoken list aks` shows what exists")
	case (noControlPlane || ownNotFound("role name")) && m.described != nil && m.described.hasFailed():
		return m.described.errFailed("it has no credentials to list" + e.detail())
	case noControlPlane, conflict && e.isOperationInProgress():
		return credential.Errorf(credential.NotReady, "the cluster is not ready%s", e.detail()).
			WithHint("try again later")
	case conflict:
		return source.Final(m.errConflict(e))
	case badRequest && m.options.Admin && strings.Contains(strings.ToLower(e.Message), "local account"):
		return errLocalAccountsDisabled()
	case badRequest && m.options.Endpoint != "" && e.Code != "":
		return credential.Errorf(credential.Usage, "Resource Manager refused the request%s", e.detail()).
			WithHint("--endpoint is for private clusters that have that kind of name")
	}
	role := "User"
	if m.options.Admin {
		role = "Admin"
	}
	return m.resourceManager.explain(answer, "grant it the Azure Kubernetes Service Cluster "+role+
		" Role; a resource group that does not exist can look the same")
}

func (e armError) isOperationInProgress() bool {
	return slices.Contains([]string{
		"AnotherOperationInProgress", "Conflict", "EtagMismatch", "OperationNotAllowed", "OperationPreempted",
	}, e.Code)
}

// errConflict is for a 409 that waiting does not fix, such as a lock or a disabled subscription.
func (m *managedCluster) errConflict(e armError) error {
	refused := credential.Errorf(credential.Denied, "Resource Manager refused %s%s", m.login.who, e.detail())
	if e.Code != "ScopeLocked" {
		return refused.WithHint("check the state of the subscription and of the cluster in the Azure portal")
	}
	return refused.WithHint("a ReadOnly lock also blocks listing a cluster's credentials; find the lock with "+
		"`az lock list --subscription %s`, and remove it or change it to CanNotDelete", m.id.subscription)
}

func errLocalAccountsDisabled() error {
	return credential.Errorf(credential.Denied,
		"the cluster has local accounts disabled, so it has no --admin credential").
		WithHint("leave out --admin to log in through Entra ID")
}
