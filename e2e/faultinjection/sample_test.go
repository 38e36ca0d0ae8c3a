package faultinjection

import (
	"slices"
	"testing"
)

// TestSample is the part that `make test` runs.
func TestSample(t *testing.T) {
	x := newRunner(t)
	t.Run("plain failures", func(t *testing.T) { testPlainFailures(t, x) })
	t.Run("violations are found", func(t *testing.T) { testViolationsAreFound(t, x) })
	t.Run("regressions", func(t *testing.T) { x.eachNamed(t, regressions, x.check) })
	t.Run("seeded", func(t *testing.T) {
		const casesPerScenario = 3
		x.each(t, sampleScenarios(), func(_ *testing.T, cases []faultCase) []faultCase {
			cases = slices.DeleteFunc(cases, func(c faultCase) bool { return c.fault.slow })
			shuffleCases(*seed, cases)
			return cases[:min(len(cases), casesPerScenario)]
		}, x.check)
	})
	x.report(t)
}

// regressions are cases that have broken an invariant in a release, or do so if one of kubetoken's rules is removed.
var regressions = []string{
	// A missing cluster is an error, unless the user opts in and the cluster is shown to be deleted.
	"tofu/provider-unknown/direct/helm3/destroy/cloud-not-found/to-the-end/start",
	"terraform/provider/direct/helm3/saved-destroy/cloud-not-found-opt-in/to-the-end/start",
	"tofu/provider/ssm/helm3/saved-destroy/tunnel-down-not-found-opt-in/to-the-end/start",
	// A name alone does not identify a cluster.
	"terraform/provider/direct/helm3/saved-destroy/other-account/to-the-end/start",
	"tofu/provider-unknown/direct/helm3/destroy/other-account/to-the-end/start",
	"tofu/provider-unknown/direct/helm3/destroy/other-account-empty/to-the-end/start",
	// Only the API server can say "not found" or "done".
	"terraform/provider/direct/kubernetes/saved-destroy/404-page/once/DELETE-configmaps-app@1",
	"terraform/provider/direct/kubernetes/saved-destroy/200-json/to-the-end/DELETE-configmaps-app@1",
	"tofu/run/no-audit-id/kubernetes/saved-destroy/200-json/once/DELETE-configmaps-app@1",
	// The helm provider never sees a failure as a missing release.
	"terraform/provider/direct/helm3/saved-destroy/cloud-denies/to-the-end/start",
	"terraform/run/direct/helm3/refresh/503/same-path/GET-secrets@1",
	"tofu/broker/direct/helm3/saved-destroy/logged-out/to-the-end/start",
	"tofu/provider/direct/helm3/saved-rename-create-first/403/same-path/GET-secrets@1",
	// It never acts on a placeholder, or saves one.
	"terraform/provider/direct/helm3/saved-destroy/403/same-path/GET-secrets@1",
	"terraform/provider/direct/helm3/saved-adopt/504-after-acting/same-path/GET-secrets@1",
	"tofu/provider/direct/helm2/saved-destroy/503/a-while/GET-secrets@1",
	// The kubectl provider never sees a failed discovery as a missing kind.
	"tofu/run/group-discovery/kubectl/refresh/403/same-path/GET-api-v1@1",
	// No variable sends a client around the connection.
	"terraform/provider/direct/helm3/saved-destroy/kube-insecure/to-the-end/start",
	"terraform/provider/direct/helm3/saved-destroy/kube-proxy-url/to-the-end/start",
	"terraform/provider/direct/helm3/saved-destroy/kube-config-path/to-the-end/start",
}

// sampleScenarios has every front end with every client, every operation under both programs, and every route.
func sampleScenarios() (sample []scenario) {
	all := scenariosMatching(nil)
	shuffleScenarios(*seed, all)
	covered := map[string]bool{}
	for _, s := range all {
		before := len(covered)
		covered[s.route.name] = true
		if s.route == direct {
			covered[s.frontEnd.name+"/"+s.client.name], covered[s.program+"/"+s.operation.name] = true, true
		}
		if len(covered) > before {
			sample = append(sample, s)
		}
	}
	return sample
}
