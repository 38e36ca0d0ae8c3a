package faultinjection

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// plainFailure is a way in which `apply` fails after an interrupted change, with or without kubetoken.
type plainFailure struct {
	// says is a part of the error.
	says string
	// control is a case that shows the failure without kubetoken.
	control string
	// lostAnswer is set if only a fault in the answer to a write leads to it.
	lostAnswer bool
}

var plainFailures = []plainFailure{
	{
		says: `configmaps "app" already exists`, lostAnswer: true,
		control: "terraform/without-kubetoken/direct/kubernetes/create/504-after-acting/once/POST-configmaps@1",
	},
	{
		says:    "Unexpected Identity Change",
		control: "terraform/without-kubetoken/direct/kubernetes/create/503/once/GET-configmaps-app@1",
	},
	{
		says:    "cannot re-use a name that is still in use",
		control: "terraform/without-kubetoken/direct/helm3/create/503/to-the-end/POST-configmaps@1",
	},
	{
		says:    "another operation (install/upgrade/rollback) is in progress",
		control: "terraform/without-kubetoken/direct/helm3/create/503/once/PUT-release-app.v1@1",
	},
	{
		says:    `"app" has no deployed releases`,
		control: "terraform/without-kubetoken/direct/helm3/saved-destroy/503/once/DELETE-configmaps-app@1",
	},
}

// isUnavoidable reports whether `apply` fails only as it would without kubetoken. The fault must have interrupted a
// change that the API server had begun to carry out, and the error must be one of plainFailures.
func isUnavoidable(o outcome, recovered recovery) bool {
	firstChange := slices.IndexFunc(o.exchanges, exchange.changedCluster)
	if firstChange < 0 || strings.Contains(recovered.problem, "kubetoken:") {
		return false
	}
	interrupted := slices.ContainsFunc(o.exchanges[firstChange:], func(e exchange) bool {
		return e.faulted || e.status == http.StatusUnauthorized
	})
	lostAnswer := slices.ContainsFunc(o.exchanges, func(e exchange) bool { return e.faulted && e.changedCluster() })
	return interrupted && slices.ContainsFunc(plainFailures, func(f plainFailure) bool {
		return strings.Contains(recovered.problem, f.says) && (lostAnswer || !f.lostAnswer)
	})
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
