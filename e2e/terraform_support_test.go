package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

func examplePath(parts ...string) string {
	return filepath.Join(append([]string{testkit.Root(), "examples"}, parts...)...)
}

func readExample(t testing.TB, parts ...string) string {
	t.Helper()
	text, err := os.ReadFile(examplePath(parts...))
	testkit.Must(t, err)
	return string(text)
}

func chartPath() string { return examplePath("app", "chart") }

// eachProgram runs test under OpenTofu and under Terraform.
func eachProgram(t *testing.T, source string, test func(*testing.T, *stack)) {
	t.Parallel()
	for _, program := range []string{"tofu", "terraform"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			test(t, newStack(newScene(t, source), program, clusterName))
		})
	}
}

// stack is a Terraform folder: the broker example's provider blocks, the examples' module,
// and in place of the cloud's resource one that starts a real API server.
type stack struct {
	*scene
	program, name string

	mu      sync.Mutex
	cluster *testkit.Cluster
	// users are those whose tokens the cluster's webhook accepted.
	users map[string]bool
}

const clusterResource = `
variable "generation" { default = 1 }
variable "tags" { default = "none" }

resource "terraform_data" "cluster" {
  input            = { tags = var.tags, files = "cluster" }
  triggers_replace = var.generation

  provisioner "local-exec" {
    command = "%[1]s /create"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "%[1]s /destroy"
  }
}
`

// newStack leaves the folder ready to plan, with the scene's arguments in place of the example's.
func newStack(s *scene, program, name string) *stack {
	testkit.Tool(s.t, program)
	testkit.Tool(s.t, "kube-apiserver")
	k := &stack{scene: s, program: program, name: name, users: map[string]bool{}}
	s.Env["TF_VAR_region"], s.Env["KUBETOKEN_TIMEOUT"] = "unused", "2m"
	providers := regexp.MustCompile(`kubetoken_args = .*`).
		ReplaceAllLiteralString(readExample(s.t, "broker", "providers.tf"), "kubetoken_args = "+testkit.JSON(s.args))
	k.write("providers.tf", strings.ReplaceAll(providers, request.DefaultBrokerAddr, s.Env["KUBETOKEN_BROKER_ADDR"]))
	k.write("contents.tf", strings.NewReplacer("aws_eks_cluster.this.endpoint", "terraform_data.cluster.id",
		"../app", "./app").Replace(readExample(s.t, "broker", "contents.tf")))
	k.write("main.tf", testkit.RequiredProviders+fmt.Sprintf(clusterResource,
		k.hook(map[string]func(){"/create": k.create, "/destroy": k.destroy})))
	testkit.Must(s.t, os.CopyFS(s.Path(name+"/app"), os.DirFS(examplePath("app"))))
	k.write("app/versions.tf", testkit.RequiredProviders)
	s.Kubetoken("broker", "init").OK()
	k.run("init").OK()
	return k
}

// hook returns a shell command that, given a path, runs that action in the test.
func (k *stack) hook(actions map[string]func()) string {
	return hookAt(k.t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { actions[r.URL.Path]() }))
}

// hookAt returns a shell command that, given a path, calls handler.
func hookAt(t testing.TB, handler http.Handler) string {
	server := testkit.NewPlainServer(t, handler)
	return testkit.Tool(t, "kubectl") + " --kubeconfig /dev/null --server " + server.URL + " get --raw"
}

func (k *stack) create() {
	options := k.cloud.ClusterOptions(k.name)
	if review := options.ReviewToken; review != nil {
		options.ReviewToken = func(token string) (string, error) {
			user, err := review(token)
			k.mu.Lock()
			defer k.mu.Unlock()
			k.users[user] = true
			return user, err
		}
	}
	cluster := testkit.StartCluster(k.t, options)
	k.write("cluster.host", cluster.URL)
	k.write("cluster.ca", string(cluster.CA.PEM))
	k.cloud.Publish(k.name, cluster.URL, cluster.CA)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.cluster = cluster
}

func (k *stack) destroy() {
	k.cloud.SetState(k.name, testkit.Absent)
	k.current().Stop()
}

func (k *stack) current() *testkit.Cluster {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.cluster
}

func (k *stack) write(name, content string) { k.Write(filepath.Join(k.name, name), content) }

func (k *stack) run(subcommand string, args ...string) testkit.Result {
	k.t.Helper()
	if subcommand == "apply" || subcommand == "destroy" {
		args = append([]string{"-auto-approve"}, args...)
	}
	return k.Terraform(k.program, k.name, subcommand, args...)
}

// useUsualWiring takes host and CA from the cluster resource, beside an exec plugin that works.
func (k *stack) useUsualWiring() (restore func()) {
	brokered := k.Read(k.name + "/providers.tf")
	k.write("providers.tf", strings.NewReplacer(
		`"`+k.brokerURL()+`/clusters/prod"`, `file("${terraform_data.cluster.output.files}.host")`,
		`file(pathexpand("~/.kube/kubetoken/ca.crt"))`, `file("${terraform_data.cluster.output.files}.ca")`,
		`concat(local.kubetoken_args, ["--broker"])`, `local.kubetoken_args`,
	).Replace(brokered))
	return func() { k.write("providers.tf", brokered) }
}

// requireApp checks the cluster itself for the ConfigMap and the release's object.
func (k *stack) requireApp() {
	k.t.Helper()
	k.current().Kubectl("get", "configmap", "settings", "app")
}

func (k *stack) requireAppInState() {
	k.t.Helper()
	k.run("state", "list").Exit(0, "kubernetes_config_map_v1.settings", "helm_release.app")
}
