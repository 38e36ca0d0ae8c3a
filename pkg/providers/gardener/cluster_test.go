package gardener_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/gardener"
)

// aggregate puts the stand-in behind a real API server, where Gardener's own
// sits, so that authentication and RBAC are real.
func aggregate(t *testing.T, s *scene) *testkit.Cluster {
	front := testkit.StartCluster(t, testkit.ClusterOptions{RBAC: true})
	backend, err := url.Parse(testkit.NewServer(t, s.garden.Routes).URL)
	testkit.Must(t, err)
	front.Kubectl("create", "-f", s.Write("aggregate.yaml", fmt.Sprintf(`
{apiVersion: v1, kind: Namespace, metadata: {name: %s}}
---
{apiVersion: v1, kind: Service, metadata: {name: gardener}, spec: {type: ExternalName, externalName: localhost}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.core.gardener.cloud}
spec: {group: core.gardener.cloud, version: v1beta1, groupPriorityMinimum: 1, versionPriority: 1,
  insecureSkipTLSVerify: true, service: {namespace: default, name: gardener, port: %s}}
`, standin.Namespace, backend.Port())))
	testkit.Eventually(t, "the aggregated API", func() bool {
		status, _ := front.Admin(http.MethodGet, "/apis/core.gardener.cloud/v1beta1/projects/"+standin.Project, "")
		return status == http.StatusOK
	})
	return front
}

func TestRealClusters(t *testing.T) {
	s := newScene(t)
	shoot, front := testkit.StartCluster(t, testkit.ClusterOptions{}), aggregate(t, s)
	s.garden.Publish("prod", shoot.URL, shoot.CA)
	const robot = "system:serviceaccount:default:robot"
	front.Kubectl("create", "serviceaccount", "robot")
	s.Env["KUBECONFIG"] = s.Write("garden.yaml",
		front.TokenKubeconfig(strings.TrimSpace(front.Kubectl("create", "token", "robot").Stdout)))
	inNamespace := []string{"gardener", "--shoot", "prod", "--namespace", standin.Namespace, "--no-cache"}
	requireRobot := func(kubeconfig string) {
		t.Helper()
		s.Whoami(kubeconfig).Exit(0, robot)
	}
	grant := func(kind, verb, resource, name string, until func() bool) {
		front.Kubectl("create", "-n", standin.Namespace, "-f", s.Write("rbac.yaml", fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]s, metadata: {name: %[2]s-%[4]s},
  rules: [{apiGroups: [core.gardener.cloud], verbs: [%[2]s], resources: [%[3]s], resourceNames: [%[4]s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]sBinding, metadata: {name: %[2]s-%[4]s},
  roleRef: {kind: %[1]s, name: %[2]s-%[4]s}, subjects: [{kind: User, name: %[5]q}]}
`, kind, verb, resource, name, robot)))
		testkit.Eventually(t, "the rule for "+resource, until)
	}

	// Each refusal names the rule that fixes it, and no other is needed.
	s.Kubetoken(inNamespace...).
		Exit(12, robot, `verb "create" on the resource "shoots/adminkubeconfig" of the API group "core.gardener.cloud"`)
	grant("Role", "create", "shoots/adminkubeconfig", "prod", func() bool {
		return s.Kubetoken(inNamespace...).Code == 0
	})
	s.mint().Exit(12, `verb "get" on the resource "projects"`, "--namespace")
	grant("ClusterRole", "get", "projects", standin.Project, func() bool { return s.mint().Code == 0 })
	s.garden.Edit("prod", func(shoot *standin.Shoot) { shoot.HibernationWanted, shoot.Hibernated = true, true })
	grant("Role", "get", "shoots", "prod", func() bool { return s.Kubetoken(inNamespace...).Code == 14 })
	s.garden.Publish("prod", shoot.URL, shoot.CA)

	flagsAlone := s.Write("flags.yaml", shoot.ExecKubeconfig(source.ExecV1beta1, s.args...))
	requireRobot(flagsAlone)

	whoami := append([]string{"whoami"}, s.args...)
	s.Kubetoken(whoami...).Exit(0, robot, `the token of context "test"`, front.URL, "gardener.cloud:project:admins")

	// Its API server is up, and its creation is stuck.
	s.garden.Edit("prod", func(shoot *standin.Shoot) { shoot.Operation, shoot.OperationState = "Create", "Error" })
	wait := s.Start("kubetoken", append([]string{"wait"}, s.args...)...)
	wait.Expect("is still being created")
	requireRobot(s.Write("stuck.yaml", s.generate("--no-cache").OK().Stdout))
	s.garden.Publish("prod", shoot.URL, shoot.CA)
	wait.Wait().Exit(0, "is ready")

	s.Write("tf/main.tf", testkit.RequiredProviders+fmt.Sprintf(`
provider "kubernetes" {
  host                   = %q
  cluster_ca_certificate = %q
  exec {
    api_version = %q
    command     = "kubetoken"
    args        = %s
  }
}
resource "kubernetes_config_map_v1" "proof" {
  metadata { name = "proof" }
}
`, shoot.URL, shoot.CA.PEM, source.ExecV1beta1, testkit.JSON(s.args)))
	s.Terraform("tofu", "tf", "init").OK()
	s.Terraform("tofu", "tf", "apply", "-auto-approve").OK()
	shoot.Kubectl("get", "configmap", "proof")

	s.Write(".garden/gardenlogin.yaml", "gardens: [{identity: live, kubeconfig: ~/garden.yaml, context: test}]")
	withExtension := func(cluster *testkit.Cluster, args ...string) string {
		return s.Write("extension.yaml",
			strings.NewReplacer("interactiveMode:", "provideClusterInfo: true, interactiveMode:", "{server:",
				"{extensions: [{name: client.authentication.k8s.io/exec, extension: {gardenClusterIdentity: live, "+
					"shootRef: {name: prod, namespace: "+standin.Namespace+"}}}], server:",
			).Replace(cluster.ExecKubeconfig(source.ExecV1, args...)))
	}
	requireRobot(withExtension(shoot, "gardener"))
	requireRobot(withExtension(shoot, "get-client-certificate"))

	// The merged context becomes current in the very file that leads to the garden.
	s.generate("--merge", s.Env["KUBECONFIG"]).OK()
	requireRobot(s.Env["KUBECONFIG"])

	shoot.Stop()
	reborn := testkit.StartCluster(t, testkit.ClusterOptions{})
	s.garden.Publish("prod", reborn.URL, reborn.CA)
	// A client that sends its CA never meets the old certificate.
	requireRobot(withExtension(reborn, "gardener"))
	// Any other is refused once, and its rerun of the plugin replaces the certificate.
	s.Write("flags.yaml",
		reborn.ExecKubeconfig(source.ExecV1beta1, slices.Concat(s.args, []string{"--context", "test"})...))
	s.Run("kubectl", "--kubeconfig", flagsAlone, "get", "--raw", "/api").Exit(1, "logged in")
	requireRobot(flagsAlone)
}
