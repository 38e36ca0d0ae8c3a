package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"testing"
)

// keepBehindAGateway has an ingress that has lost its route to a live cluster, and so answers everything with 404.
func keepBehindAGateway(t *testing.T, f *folder) {
	c := f.create(clusterName, "only").publish()
	f.connectWith(inPlace)
	f.connectKubernetes()
	f.writeConfigMap("")
	f.run("apply").OK()

	before := f.inState("kubernetes_config_map_v1")
	c.front.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) })
	f.Env["TF_LOG"], f.Env["TF_LOG_PATH"] = "error", f.Path("log")
	result := f.briefly("destroy")
	if after := f.inState("kubernetes_config_map_v1"); len(before) == 0 || !slices.Equal(before, after) {
		t.Fatalf("destroy exits %d, and the state holds %s in place of %s", result.Code, after, before)
	}
	result.Exit(1, "kubetoken: eks prod", "is not the API server")
	if log := f.Read("log"); !regexp.MustCompile(`provider-kubetoken.*is not the API server`).MatchString(log) {
		t.Errorf("TF_LOG=error lacks the provider's own line:\n%s", log)
	}

	// The API server's own 404 still counts.
	c.front.Intercept(nil)
	c.empty()
	f.run("plan").Exit(0, "1 to add")
}
