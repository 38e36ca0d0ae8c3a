package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

// TestRecipes runs the blocks of docs/terraform-recipes.md as they stand.
func TestRecipes(t *testing.T) {
	t.Parallel()
	blocks := codeBlocks(t, "docs/terraform-recipes.md", "hcl", 5)
	s := newSite(t, 2)
	run := func(name, block string, recipe func(*testing.T, *folder, string), programs ...string) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The programs take turns, because a CRD belongs to the whole API server.
			for _, program := range programs {
				t.Run(program, func(t *testing.T) { recipe(t, s.newFolder(newScene(t, "eks"), program), block) })
			}
		})
	}
	run("two-clusters", blocks[0], recipeTwoClusters, "terraform", "tofu")
	run("for-each", blocks[1], recipeForEach, "tofu")
	run("terragrunt", blocks[2], recipeTerragrunt, "terraform")
	run("test", blocks[3], recipeTerraformTest, "terraform", "tofu")
	run("crd", blocks[4], recipeCRD, "terraform", "tofu")
}

// writeRecipeModules writes ./eks, which creates a cluster and has the eks module's outputs, and ./app, which holds a
// release. calls are the root module's module blocks.
func (f *folder) writeRecipeModules(calls string) {
	f.write("eks/main.tf", fmt.Sprintf(clusterWithHooks, f.hook, "")+`
output "cluster_name" { value = var.cluster_name }
output "cluster_endpoint" { value = local.endpoint }`)
	f.write("app/main.tf", `terraform {
  required_providers {
    helm = { source = "hashicorp/helm" }
  }
}
`+f.recipeRelease())
	f.write("modules.tf", `variable "region" { default = "`+aws.Region+`" }`+"\n"+calls)
	f.run("get").OK()
}

func (f *folder) recipeRelease() string {
	return fmt.Sprintf(`resource "helm_release" "app" {
  name      = "app"
  namespace = %q
  chart     = %q
}`, f.namespace, chartPath())
}

func callEKS(name string) string {
	return fmt.Sprintf("module %q {\n source = \"./eks\"\n cluster_name = %[1]q\n}\n", name)
}

func (f *folder) clusterNamed(name string) *tenant {
	return f.cluster(func(c *tenant) bool { return c.name == name })
}

// recipeConnection is the form that the last two recipes build on.
const recipeConnection = `resource "kubetoken_cluster" "prod" {
  eks              = { cluster = module.eks.cluster_name, region = var.region }
  cluster_endpoint = module.eks.cluster_endpoint
  depends_on       = [module.eks]
}
provider "kubetoken" {
  alias   = "prod"
  cluster = kubetoken_cluster.prod
}
ephemeral "kubetoken_connection" "prod" { provider = kubetoken.prod }
`

func recipeTwoClusters(_ *testing.T, f *folder, block string) {
	f.write("recipe.tf", block)
	f.writeRecipeModules(callEKS("blue") + callEKS("green"))
	f.run("apply").Exit(0, "6 added")
	f.clusterNamed("blue").require("app")
	f.clusterNamed("green").require("app")

	f.run("destroy", "-target=module.blue").Exit(0, "3 destroyed")
	f.clusterNamed("blue").requireEmptiedFirst()
	f.clusterNamed("green").require("app")
}

func recipeForEach(_ *testing.T, f *folder, block string) {
	f.write("recipe.tf", block)
	apply := func(clusters, summary string) {
		f.Env["TF_VAR_clusters"] = strings.ReplaceAll(clusters, "REGION", `region = "`+aws.Region+`"`)
		f.run("apply").Exit(0, summary).Hides("Warning: Provider configuration for_each")
	}
	f.Env["TF_VAR_clusters"] = "{}"
	f.writeRecipeModules(`module "eks" {
  source       = "./eks"
  for_each     = var.clusters
  cluster_name = each.key
}`)
	apply(`{ blue = { REGION }, green = { REGION } }`, "6 added")
	f.clusterNamed("blue").require("app")
	apply(`{ blue = { REGION, contents = false }, green = { REGION } }`, "0 added, 0 changed, 1 destroyed")
	apply(`{ green = { REGION } }`, "0 added, 0 changed, 2 destroyed")
	f.clusterNamed("blue").requireEmptiedFirst()
	f.clusterNamed("green").require("app")
}

func recipeTerragrunt(t *testing.T, f *folder, block string) {
	c := f.create(clusterName, "only").publish()
	f.write("eks/terragrunt.hcl", "")
	f.write("eks/main.tf", fmt.Sprintf(`output "cluster_name" { value = %q }
output "cluster_endpoint" { value = %q }
output "region" { value = %q }`, c.name, c.url, aws.Region))
	f.write("app/terragrunt.hcl", block)
	f.write("app/main.tf", `terraform {
  required_providers {
    helm = { source = "hashicorp/helm" }
  }
}
`+f.recipeRelease())
	terragrunt := func(unit string, args ...string) testkit.Result {
		return f.With("TG_TF_PATH", testkit.Tool(t, "terraform"), "TG_WORKING_DIR", f.Path(f.file(unit)),
			"TG_NON_INTERACTIVE", "true", "TG_NO_COLOR", "true", "TG_TELEMETRY_TRACE_EXPORTER", "none",
			"TG_TELEMETRY_METRIC_EXPORTER", "none").Run("terragrunt", args...)
	}
	if asked := f.requestsDuring(func() { terragrunt("app", "plan").Exit(0, "2 to add") }); asked > 0 {
		t.Errorf("the plan with mock outputs sent the cloud %d requests", asked)
	}
	terragrunt("eks", "apply", "-auto-approve").OK()
	terragrunt("app", "apply", "-auto-approve").Exit(0, "2 added")
	c.require("app")
}

func recipeTerraformTest(t *testing.T, f *folder, block string) {
	f.write("main.tf", recipeConnection+throughConnection+"\n"+f.recipeRelease())
	f.write(filepath.Join("tests", "app.tftest.hcl"), block)
	f.writeRecipeModules(`module "eks" { source = "./eks" }`)
	delete(f.Env, "AWS_SHARED_CREDENTIALS_FILE")
	if asked := f.requestsDuring(func() { f.run("test").Exit(0, "1 passed, 0 failed") }); asked > 0 {
		t.Errorf("the test sent the cloud %d requests", asked)
	}
	if f.latest() != nil {
		t.Error("the test created a cluster")
	}
}

func recipeCRD(t *testing.T, f *folder, block string) {
	f.OfferProvider("kubectl")
	f.write("versions.tf", strings.Replace(requireKubetoken, "kubetoken =", testkit.RequiredKubectl+"\nkubetoken =", 1))
	f.write("main.tf", recipeConnection+block)
	f.writeRecipeModules(`module "eks" { source = "./eks" }`)
	server := f.site.servers[0]
	server.Admin(http.MethodPost, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
		`{"metadata":{"name":"all"},"subjects":[{"kind":"Group","name":"system:authenticated"}],`+
			`"roleRef":{"kind":"ClusterRole","name":"cluster-admin"}}`)
	const widget = "/apis/example.com/v1/widgets/first"

	f.run("apply").Exit(0, "4 added")
	if _, body := server.Admin(http.MethodGet, widget, ""); !strings.Contains(body, `"size":3`) {
		t.Fatalf("the cluster lacks the custom resource: %s", body)
	}
	f.run("destroy").Exit(0, "4 destroyed")
	testkit.Eventually(t, "the CRD to be deleted", func() bool {
		status, _ := server.Admin(http.MethodGet,
			"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com", "")
		return status == http.StatusNotFound
	})
}
