package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const usualWiring = `
locals {
  files = "${terraform_data.cluster.output.folder}/${terraform_data.cluster.id}"
}

provider "kubernetes" {
  host                   = file("${local.files}.endpoint")
  cluster_ca_certificate = file("${local.files}.ca")
  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = %q
    args        = %s
  }
}`

// TestDemo is `make demo`.
func TestDemo(t *testing.T) {
	if !testing.Verbose() {
		t.Parallel()
	}
	show := func(story string, result testkit.Result, wanted ...string) {
		if !testing.Verbose() {
			return
		}
		fmt.Printf("\n%s\n", story)
		for line := range strings.Lines(result.Stdout + result.Stderr) {
			if slices.ContainsFunc(wanted, func(text string) bool { return strings.Contains(line, text) }) {
				fmt.Print("    ", strings.TrimLeft(line, " "))
			}
		}
	}
	f := newSite(t, 1).newFolder(newScene(t, "eks"), "tofu")
	tofu := func(subcommand string, args ...string) testkit.Result {
		return f.Terraform(f.program, f.namespace, subcommand, args...)
	}
	f.writeCluster("")
	f.writeConfigMap("")
	f.write("providers.tf", fmt.Sprintf(usualWiring, testkit.Binary(t), testkit.JSON(f.args)))
	show("1. The usual wiring takes host from the cluster resource. The API server is a real\n"+
		"   kube-apiserver, and AWS is a stand-in on loopback.\n\n    $ tofu apply",
		tofu("apply", "-auto-approve").OK(), "Apply complete")
	show("2. Change a tag on the cluster. Its host is now unknown during the plan.\n\n"+
		"    $ tofu plan -var tags=changed",
		tofu("plan", "-var=tags=changed").Exit(1, localhostError), "Error:")
	show("3. The doctor names the cause.\n\n    $ kubetoken doctor",
		f.Kubetoken("doctor", f.namespace).Exit(1, "unknown-during-plan"), "unknown-during-plan")
	f.useExample("eks")
	show("4. With the provider blocks of examples/eks, the same change works. There is no\n"+
		"   kubetoken on PATH, and no daemon.\n\n    $ tofu apply -var tags=changed",
		tofu("apply", "-auto-approve", "-var=tags=changed").OK(), "Apply complete")
	const replacedWithTheCluster = "lifecycle { replace_triggered_by = [kubetoken_cluster.this.cluster_endpoint] }"
	f.writeConfigMap(replacedWithTheCluster)
	f.writeRelease(replacedWithTheCluster)
	show("5. So does replacing the cluster, with a new port and CA, and adding a Helm release to it.\n\n"+
		"    $ tofu apply -var generation=2",
		tofu("apply", "-auto-approve", "-var=generation=2").OK(), "Creation complete", "Apply complete")
	f.latest().require("app", "settings")
}
