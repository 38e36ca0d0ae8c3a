package faultinjection

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// plainFailure is a way in which `apply` does not converge after a fault, with or without kubetoken.
type plainFailure struct {
	// says is a part of the recovery's problem.
	says string
	// after is what the run with the fault must have done to explain it.
	after func(outcome) bool
	// control is a case that shows the failure without kubetoken.
	control string
}

var plainFailures = []plainFailure{
	{
		`configmaps "app" already exists`, outcome.lostAnswerToWrite,
		"terraform/without-kubetoken/direct/kubernetes/create/504-after-acting/once/POST-configmaps@1",
	},
	{
		"Unexpected Identity Change", outcome.interruptedChange,
		"terraform/without-kubetoken/direct/kubernetes/create/503/once/GET-configmaps-app@1",
	},
	{
		"cannot re-use a name that is still in use", outcome.interruptedChange,
		"terraform/without-kubetoken/direct/helm3/create/503/to-the-end/POST-configmaps@1",
	},
	{
		"another operation (install/upgrade/rollback) is in progress", outcome.interruptedChange,
		"terraform/without-kubetoken/direct/helm3/create/503/once/PUT-release-app.v1@1",
	},
	{
		`"app" has no deployed releases`, outcome.interruptedChange,
		"terraform/without-kubetoken/direct/helm3/saved-destroy/503/once/DELETE-configmaps-app@1",
	},
	{
		"apply succeeds, but the cluster has [ConfigMap app (old)]", outcome.failedKubectlUpdate,
		"terraform/without-kubetoken/direct/kubectl/upgrade/403/to-the-end/PATCH-configmaps-app@1",
	},
}

// isUnavoidable reports whether `apply` fails only as it would without kubetoken.
func isUnavoidable(o outcome, recovered recovery) bool {
	return !strings.Contains(recovered.problem, "kubetoken:") &&
		slices.ContainsFunc(plainFailures, func(f plainFailure) bool {
			return strings.Contains(recovered.problem, f.says) && f.after(o)
		})
}

// interruptedChange reports whether a request failed once the API server had carried out the run's first write.
func (o outcome) interruptedChange() bool {
	first := slices.IndexFunc(o.exchanges, exchange.changedCluster)
	return first >= 0 && slices.ContainsFunc(o.exchanges[first:], func(e exchange) bool {
		return e.faulted || e.status == http.StatusUnauthorized
	})
}

func (o outcome) lostAnswerToWrite() bool {
	return slices.ContainsFunc(o.exchanges, func(e exchange) bool { return e.faulted && e.changedCluster() })
}

// The kubectl provider saves the new manifest in the state even if its update fails, and then plans no change.
func (o outcome) failedKubectlUpdate() bool {
	return o.result.Code != 0 && strings.Contains(o.after.state, "kubectl_manifest")
}

// Invariant 3 accepts these failures, so each must be shown to happen without kubetoken.
func testPlainFailures(t *testing.T, x *runner) {
	says := map[string]string{}
	var names []string
	for _, f := range plainFailures {
		says[f.control], names = f.says, append(names, f.control)
	}
	x.eachNamed(t, names, func(t *testing.T, r *rig, c faultCase) {
		o := r.inject(c, *timeout)
		recovered := r.recoverFrom(c, o.after)
		if !strings.Contains(recovered.problem, says[c.String()]) || !isUnavoidable(o, recovered) {
			t.Errorf("want an unavoidable failure with %q, got %q\n%s", says[c.String()], recovered.problem, o)
		}
	})
}

// Without kubetoken each of these cases breaks an invariant, which shows that the checks can fail.
func testViolationsAreFound(t *testing.T, x *runner) {
	const scenario = "terraform/without-kubetoken/direct/"
	says := map[string]string{
		scenario + "helm3/saved-destroy/503/once/GET-secrets@1":           "invariant 1",
		scenario + "helm3/saved-destroy/kube-proxy-url/to-the-end/start":  "invariant 2",
		scenario + "kubernetes/create/404-page/once/GET-configmaps-app@1": "invariant 3",
	}
	x.eachNamed(t, slices.Sorted(maps.Keys(says)), func(t *testing.T, r *rig, c faultCase) {
		o := r.inject(c, *timeout)
		if found := strings.Join(r.violations(c, o), "\n"); !strings.Contains(found, says[c.String()]) {
			t.Errorf("want a violation of %s, got %q\n%s", says[c.String()], found, o)
		}
	})
}
