package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

const (
	planObjects  = 200
	planRounds   = 9
	mostPlanCost = 1.15
	mostProvider = 40e6
)

// planKinds are the bodies of resources. A ConfigMap is the least work for Terraform, and so the worst case here.
var planKinds = map[string]string{
	"config_map": `data = { level = "info" }`,
	"secret":     `data = { password = "example" }`,
	"service": `spec {
    cluster_ip = "None"
    selector   = { app = "shop" }
    port { port = 80 }
  }`,
	"deployment": `wait_for_rollout = false
  spec {
    selector { match_labels = { app = "shop" } }
    template {
      metadata { labels = { app = "shop" } }
      spec {
        container {
          name  = "shop"
          image = "example.com/shop"
        }
      }
    }
  }`,
}

// Terraform computes the checksum of each provider in every command.
func BenchmarkProviderSize(b *testing.B) {
	program, err := testkit.Build("terraform-provider-kubetoken", "./cmd/terraform-provider-kubetoken")
	testkit.Must(b, err)
	info, err := os.Stat(program)
	testkit.Must(b, err)
	fmt.Printf("\n%s\n  the provider is %.1f MB (at most %.0f)\n", b.Name(), float64(info.Size())/1e6, mostProvider/1e6)
	if info.Size() > mostProvider {
		b.Error("the provider is too large")
	}
}

// BenchmarkProvider times a plan that refreshes 200 objects. Each plan through the
// provider starts with no cache, so it assumes a role and looks the cluster up.
func BenchmarkProvider(b *testing.B) {
	s := newSite(b, 1)
	for _, kinds := range [][]string{{"deployment", "service", "secret", "config_map"}, {"config_map"}} {
		for _, program := range terraformAndTofu {
			b.Run(strings.Join(kinds, ",")+"/"+program, func(b *testing.B) {
				pasted, provided := timePlans(s.newFolder(newScene(b, "eks"), program), kinds)
				ratio := median(provided.seconds) / median(pasted.seconds)
				fmt.Printf("\n%s\n  pasted token %s\n  provider     %s\n  time %.3fx (target %.2f)\n", b.Name(), pasted,
					provided, ratio, mostPlanCost)
				b.ReportMetric(ratio, "ratio")
			})
		}
	}
}

// timePlans creates as many objects of each kind, and then plans with each side in turn.
func timePlans(f *folder, kinds []string) (pasted, provided costs) {
	delete(f.Env, "GOGC")
	c := f.create(clusterName, "only").publish()
	testkit.InterceptAll(f.cloud, delayed)
	for _, kind := range kinds {
		f.write(kind+".tf", fmt.Sprintf(`resource "kubernetes_%s_v1" "many" {
  count = %d
  metadata {
    name      = "object-${count.index}"
    namespace = var.contents
  }
  %s
}`, kind, planObjects/len(kinds), planKinds[kind]))
	}
	wirings := f.wirings(c.url, c.ca, false)
	wirings[0]()
	f.run("apply").OK()
	for range cmp.Or(*roundsFlag, planRounds) {
		for side, measured := range []*costs{&pasted, &provided} {
			wirings[side]()
			f.measure("plan", measured)
		}
	}
	return pasted, provided
}

// wirings returns two functions that write the provider blocks: with a pasted token, and with kubetoken's provider.
// The pasted token is an EKS token too, so the API server does the same work for both. The second function also
// empties kubetoken's cache, so the next command assumes a role and looks the cluster up.
func (f *folder) wirings(server string, ca *testkit.CA, withHelm bool) [2]func() {
	const variables = `variable "contents" {}`
	helm := func(block string) {
		if withHelm {
			f.write("helm.tf", block)
		}
	}
	return [2]func(){
		func() {
			lines := fmt.Sprintf("host = %q\ncluster_ca_certificate = %q\ntoken = %q\n", server, ca.PEM,
				f.plugin().Credential().Token)
			f.write("versions.tf", variables)
			f.write("providers.tf", "")
			f.write("kubernetes.tf", "provider \"kubernetes\" {\n"+lines+"}")
			helm("provider \"helm\" {\nkubernetes = {\n" + lines + "}\n}")
		},
		func() {
			f.write("versions.tf", requireKubetoken+variables)
			f.write("providers.tf", fmt.Sprintf(`provider "kubetoken" {
  eks              = { cluster = "prod", region = %q, role_arn = %q }
  cluster_endpoint = %q
}
ephemeral "kubetoken_connection" "prod" {}`, aws.Region, aws.RoleARN("admin"), server))
			f.connectKubernetes()
			helm(throughConnection)
			testkit.Must(f.t, os.RemoveAll(f.Path(homeDir)))
		},
	}
}

// measure runs plan, apply or destroy. A plan must find no changes.
func (f *folder) measure(command string, into *costs) {
	option := "-auto-approve"
	if command == "plan" {
		option = "-detailed-exitcode"
	}
	into.add(f.Sandbox, f.TerraformCommand(f.program, f.namespace, command, option))
}
