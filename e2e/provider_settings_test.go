package e2e

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

// TestProviderBlocks has the cases that need no API server.
func TestProviderBlocks(t *testing.T) {
	t.Parallel()
	s := &site{}
	s.eachProgram(t, "misspelt", "eks", misspeltAttributes)
	s.eachProgram(t, "no-cluster", "eks", noCluster)
	s.eachProgram(t, "secrets", "aks", secretsAndValidation)
	s.eachProgram(t, "version-1", "eks", upgradeFromVersion1)
	s.eachProgram(t, "discovery-cache", "eks", discoveryCacheAfterAFailure)
}

func misspeltAttributes(_ *testing.T, f *folder) {
	f.write("main.tf", `provider "kubetoken" {
  eks = { cluster = "prod", role_arns = ["a"] }
}
ephemeral "kubetoken_connection" "prod" {}
resource "kubetoken_cluster" "prod" {
  provider = kubetoken.other
  gke      = { cluster = "prod", location = ["a"], projet = "b" }
}
provider "kubetoken" { alias = "other" }`)
	f.run("validate").Exit(1, `eks has no attribute "role_arns"`, `did you mean "role_arn"?`,
		`did you mean "project"?`, "gke.location must be a string")
}

// noCluster has a module with `create = false`, and a test file that overrides the provider block.
func noCluster(t *testing.T, f *folder) {
	f.write("main.tf", `variable "cluster_name" { default = "" }`)
	f.remember(byName, `cluster_endpoint = var.cluster_name == "" ? null : "prod.example"`)
	f.writeRelease(`count = var.cluster_name == "" ? 0 : 1`)
	f.run("apply").Exit(0, "1 added").Hides("kubetoken: ")

	f.write("offline.tftest.hcl", `provider "kubetoken" {}
provider "kubetoken" { alias = "prod" }
mock_provider "helm" {}
run "plan" {
  command = plan
  variables { cluster_name = "prod" }
  assert {
    condition     = helm_release.app[0].name == "app"
    error_message = "no release"
  }
}`)
	f.run("test").Exit(0, "1 passed")
	if asked := testkit.RequestCount(f.cloud); asked > 0 {
		t.Errorf("the cloud got %d requests", asked)
	}
}

// secretsAndValidation has a shell whose ARM_ENVIRONMENT is bad, and an alias that overrides it.
func secretsAndValidation(_ *testing.T, f *folder) {
	const config = `variable "secret" {}
resource "kubetoken_cluster" "prod" {
  aks           = { cluster = "prod", resource_group = "shop", client_id = %q, client_secret = var.secret }
  cluster_proxy = "http://user:${var.secret}@127.0.0.1:1"
}
provider "kubetoken" {
  alias   = "prod"
  cluster = kubetoken_cluster.prod
  env     = { ARM_ENVIRONMENT = %s }
}
ephemeral "kubetoken_connection" "prod" { provider = kubetoken.prod }`
	client := f.Env["ARM_CLIENT_ID"]
	f.Env["ARM_ENVIRONMENT"] = "mars"
	f.write("main.tf", fmt.Sprintf(config, client, `"public"`))
	f.run("apply", "-var=secret=first-s3cr3t").Exit(0, "1 added").Hides("s3cr3t")
	f.run("plan", "-var=secret=second-s3cr3t").Exit(0, "1 to change").Hides("s3cr3t")
	f.write("main.tf", fmt.Sprintf(config, client, "null"))
	f.run("plan", "-var=secret=first-s3cr3t").Exit(1, "ARM_ENVIRONMENT").Hides("s3cr3t")
}

// upgradeFromVersion1 has a state file that Terraform wrote with the provider's first release.
func upgradeFromVersion1(t *testing.T, f *folder) {
	stored := readFile(t, "testdata", "golden", "provider-state-1.tfstate")
	if f.program == "tofu" {
		stored = strings.ReplaceAll(stored, "registry.terraform.io", "registry.opentofu.org")
	}
	f.Write(f.file("terraform.tfstate"), stored)
	f.write("main.tf", readFile(t, "testdata", "golden", "provider-state-1.tf"))
	f.run("plan", "-detailed-exitcode").Exit(0, "No changes")
}

// discoveryCacheAfterAFailure makes the folder that the kubectl provider would, in a run that never calls Close.
func discoveryCacheAfterAFailure(t *testing.T, f *folder) {
	f.write("main.tf", `ephemeral "kubetoken_connection" "prod" {}
resource "terraform_data" "client" {
  provisioner "local-exec" {
    command     = "mkdir -p ~/.kube/cache/discovery/$FOLDER/v1 && false"
    environment = { FOLDER = replace(trimprefix(ephemeral.kubetoken_connection.prod.host, "https://"), ":", "_") }
  }
}`)
	f.run("apply").Exit(1, "local-exec")
	if left, err := os.ReadDir(f.Path(".kube/cache/discovery")); err != nil || len(left) > 0 {
		t.Errorf("the run left %v, %v", left, err)
	}
}

// envBeatsTheShell has a profile in env, and another user's keys in the shell.
func envBeatsTheShell(t *testing.T, f *folder) {
	c, cloud := f.create(clusterName, "only").publish(), f.cloud.(*aws.Cloud)
	f.Env["AWS_SHARED_CREDENTIALS_FILE"] = f.Write("credentials", "[b]\n"+cloud.User("bob").INI())
	f.Sandbox = f.With(cloud.Temporary("ann", time.Hour).Env()...)
	f.connectWith(asAdmin, `env = { AWS_PROFILE = "b" }`)
	f.writeRelease("")
	f.run("apply").OK()
	f.mu.Lock()
	defer f.mu.Unlock()
	if users := slices.Compact(slices.Sorted(maps.Values(c.users))); !slices.Equal(users, []string{"bob/admin"}) {
		t.Errorf("the cluster let in %v", users)
	}
}
