package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// TestStateSafety has the cases that the fault-injection test cannot make: a cluster
// that really was deleted, and a discovery that succeeds only in part.
func TestStateSafety(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	for name, test := range map[string]func(*testing.T, *folder){
		"deleted": destroyInADeletedCluster, "discovery": keepThroughPartialDiscovery, "proxy": keepWhileTheProxyIsDown,
	} {
		s.eachProgram(t, name, "eks", test)
	}
}

// A plugin that fails, or a ticket that a restarted broker does not know, must not look like a missing release.
func TestBrokerKeepsAReleaseWithoutAWorkingTicket(t *testing.T) {
	t.Parallel()
	newSite(t, 1).eachProgram(t, "helm3", "eks", func(t *testing.T, f *folder) {
		f.create(clusterName, "only").publish()
		f.Kubetoken("broker", "init").OK()
		connect := func(credential string) {
			f.write("providers.tf", fmt.Sprintf(`provider "helm" {
  kubernetes = { host = %q, cluster_ca_certificate = file(%q), %s }
}`, f.brokerURL(), f.Path(homeDir+"/ca.crt"), credential))
		}
		plugin := func(args ...string) string {
			return fmt.Sprintf(`exec = { api_version = "client.authentication.k8s.io/v1", command = %q, args = %s }`,
				testkit.Binary(t), testkit.JSON(append(args, "--broker")))
		}
		connect(plugin(f.args...))
		f.writeRelease("")
		f.run("apply").OK()

		for says, credential := range map[string]string{
			"--role-arn":           plugin(append(f.args, "--role-arn", "not-an-arn")...),
			"--rol-arn":            plugin(append(f.args, "--rol-arn", "misspelt")...),
			"--cluster":            plugin("eks"),
			"needs a valid ticket": `token = "outdated"`,
		} {
			connect(credential)
			f.keeps(func() { f.briefly("refresh").Exit(1, "kubetoken: ", says) })
		}
		connect(plugin(f.args...))
		f.Env["KUBETOKEN_IF_MISSING"] = "true"
		f.keeps(func() { f.briefly("destroy").Exit(1, "kubetoken: KUBETOKEN_IF_MISSING must be") })
	})
}

const connectionSettings = `
  host                   = ephemeral.kubetoken_connection.prod.host
  cluster_ca_certificate = ephemeral.kubetoken_connection.prod.cluster_ca_certificate
  token                  = ephemeral.kubetoken_connection.prod.token
`

// writeKubectlManifest adds the kubectl provider, with a Role.
func (f *folder) writeKubectlManifest() {
	f.write("versions.tf", strings.Replace(requireKubetoken, "{\n    kubetoken", "{\n"+testkit.RequiredKubectl+
		"\nkubetoken", 1)+`variable "contents" {}`)
	f.write("kubectl.tf", `provider "kubectl" {`+connectionSettings+`load_config_file = false
}
resource "kubectl_manifest" "role" {
  validate_schema = false
  yaml_body = yamlencode({
    apiVersion = "rbac.authorization.k8s.io/v1", kind = "Role", metadata = { name = "app", namespace = var.contents }
  })
}`)
}

func destroyInADeletedCluster(_ *testing.T, f *folder) {
	c := f.create(clusterName, "only").publish()
	c.server.Admin(http.MethodPost, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
		`{"metadata":{"name":"crds"},"subjects":[{"kind":"Group","name":"system:authenticated"}],`+
			`"roleRef":{"kind":"ClusterRole","name":"system:kube-controller-manager"}}`)
	f.OfferProvider("helm2", "kubectl")
	f.write("providers.tf", fmt.Sprintf(`provider "kubetoken" {
  %s
  cluster_endpoint = %q
}
ephemeral "kubetoken_connection" "prod" {}
provider "helm" {
  kubernetes {%s}
}`, inPlace, c.url, connectionSettings))
	f.connectKubernetes()
	f.writeKubectlManifest()
	f.writeRelease("")
	f.writeConfigMap("")
	f.write("manifest.tf", `resource "kubernetes_manifest" "other" {
  manifest = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "other", namespace = var.contents } }
}`)
	f.run("apply").Exit(0, "4 added")

	// kubetoken does not check the blocks of helm provider 2, because that version reports that it cannot connect.
	providers := f.Read(f.file("providers.tf"))
	f.write("providers.tf", strings.Replace(providers, "kubernetes {", "kubernetes {\ninsecure = true", 1))
	for _, refresh := range []string{"-refresh=true", "-refresh=false"} {
		f.keeps(func() { f.run("destroy", "-target=helm_release.app", refresh).Exit(1, "with the insecure flag") })
	}
	f.write("providers.tf", providers)

	f.Env["KUBETOKEN_IF_MISSING"] = "empty"
	f.cloud.SetState(clusterName, testkit.Absent)
	f.keeps(func() { f.run("destroy").Exit(1, "still answers") })

	c.destroy()
	f.run("destroy").Exit(1, "kubernetes_manifest.other", "terraform state rm")
	f.run("state", "rm", "kubernetes_manifest.other").OK()
	f.write("manifest.tf", "")
	f.run("destroy").OK()
	f.run("state", "list").OK().Hides("helm_release", "kubernetes_config_map", "kubectl_manifest")
}

func keepThroughPartialDiscovery(t *testing.T, f *folder) {
	const group = "rbac.authorization.k8s.io"
	c := f.create(clusterName, "only").publish()
	f.OfferProvider("kubectl")
	f.connectWith(inPlace)
	f.writeKubectlManifest()
	f.run("apply").OK()
	f.Run("/bin/ls", f.Path(".kube/cache/discovery")).OK().Hides("127.0.0.1_")
	f.Run("/usr/bin/find", f.Path(".kube"), "-type", "f").OK().Hides("http-cache")

	for name, fault := range map[string]testkit.Interceptor{
		"a stale group in aggregated discovery": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Path != "/apis" {
				next.ServeHTTP(w, r)
				return
			}
			markAsAPIServer(w)
			w.Header().Set("Content-Type", strings.Split(r.Header.Get("Accept"), ",")[0])
			_, _ = w.Write([]byte(`{"kind":"APIGroupDiscoveryList","items":[{"metadata":{"name":"` + group +
				`"},"versions":[{"version":"v1","freshness":"Stale"}]}]}`))
		},
		"a failed group without it": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Set("Accept", "application/json"); r.URL.Path == "/apis/"+group+"/v1" {
				http.Error(w, "no upstream", http.StatusServiceUnavailable)
				return
			}
			next.ServeHTTP(w, r)
		},
	} {
		c.front.Intercept(fault)
		result := f.run("refresh")
		if len(f.inState("kubectl_manifest")) != 1 {
			t.Fatalf("after %s, the object has left the state", name)
		}
		result.Exit(1, "the discovery of the API "+group+"/v1 fails")
	}
	c.front.Intercept(nil)
	f.run("plan", "-detailed-exitcode").OK()
}

func keepWhileTheProxyIsDown(_ *testing.T, f *folder) {
	f.create(clusterName, "only")
	const inline = `kubeconfig = file("only.kubeconfig")`
	f.connectWith(inline)
	f.writeRelease("")
	f.run("apply").OK()
	f.connectWith(inline, `cluster_proxy = "socks5://`+strings.TrimPrefix(nowhere, "https://")+`"`)
	for _, value := range []string{"error", "empty"} {
		f.Env["KUBETOKEN_IF_MISSING"] = value
		f.keeps(func() { f.briefly("destroy").Exit(1, "cannot reach").Hides("KUBETOKEN_IF_MISSING") })
	}
}
