package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

// Where localhost has an IPv6 address too, the error may name that one.
const localhostError = ":80: connect: connection refused"

// The example's own address is used, so these take turns.
func TestTerraformCreatesTheBrokerExampleInOneApply(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", request.DefaultBrokerAddr)
	if err != nil {
		testkit.Skip(t, "needs "+request.DefaultBrokerAddr+" to be free; try `kubetoken broker stop`")
	}
	testkit.Must(t, listener.Close())
	for _, program := range []string{"tofu", "terraform"} {
		for _, source := range []string{"eks", "aks", "secret", "gardener"} {
			t.Run(program+"/"+source, func(t *testing.T) {
				s := newScene(t, source)
				s.Env["KUBETOKEN_BROKER_ADDR"] = request.DefaultBrokerAddr
				k := newStack(s, program, clusterName)
				delete(s.Env, "KUBETOKEN_BROKER_ADDR")
				k.run("apply").Exit(0, "5 added")
				k.requireApp()
			})
		}
	}
}

func TestExamplesAreTidyAndSound(t *testing.T) {
	t.Parallel()
	s := testkit.NewSandbox(t)
	s.Run("tofu", "fmt", "-check", "-recursive", examplePath()).OK()
	s.Kubetoken("broker", "init").OK()
	for _, name := range []string{"eks", "aks", "gke", "secret", "gardener", "kubeconfig", "broker"} {
		s.Kubetoken("doctor", examplePath(name)).OK()
	}
}

func TestTerraformChangesAndReplacesTheCluster(t *testing.T) {
	eachProgram(t, "eks", func(t *testing.T, k *stack) {
		useBroker := k.useUsualWiring()
		k.run("apply").OK()
		k.run("plan", "-var=tags=changed").Exit(1, localhostError)
		k.run("apply", "-var=generation=2").Exit(1, localhostError)

		useBroker()
		k.run("plan", "-var=tags=changed").Exit(0, "0 to add, 1 to change, 0 to destroy")
		old := k.current()
		k.run("apply", "-var=generation=2").Exit(0, "5 added, 0 changed, 5 destroyed")
		if k.current().URL == old.URL {
			t.Error("the cluster was not replaced")
		}
		k.requireApp()
		k.run("plan", "-var=generation=2", "-detailed-exitcode").OK()
	})
}

func TestTerraformAppliesASavedPlanUnderAnotherHome(t *testing.T) {
	eachProgram(t, "eks", func(t *testing.T, k *stack) {
		k.run("apply").OK()
		k.run("plan", "-replace=terraform_data.ready", "-out=saved").OK()
		k.Kubetoken("broker", "stop").Exit(0, "stopped")
		k.cloud.Revoke()

		k.Env["HOME"] = k.Path("another")
		k.Kubetoken("broker", "init").OK()
		k.run("apply", "saved").Exit(0, "4 added")
		k.requireApp()

		stored := k.Read(k.name+"/terraform.tfstate") + unzipped(t, k.Path(k.name+"/saved"))
		for _, secret := range append(k.cloud.Secrets(), "k8s-aws-v1.", "kubetoken-ticket.", "PRIVATE KEY") {
			if strings.Contains(stored, secret) {
				t.Errorf("the plan or the state holds %q", secret)
			}
		}
	})
}

func TestTerraformOutlivesCredentialsAndTheBroker(t *testing.T) {
	eachProgram(t, "eks", func(t *testing.T, k *stack) {
		const life = 6 * time.Second
		k.cloud.SetLifetime(life)
		k.run("apply", "-target=terraform_data.cluster").OK()
		first := k.serve("kubetoken", "--ticket-lifetime", "3s", "--idle-timeout", "1h")
		hook := k.hook(map[string]func(){
			"/0": func() {
				// Restarted with a short idle time only now, so that it cannot leave before Terraform has begun.
				testkit.Eventually(t, "the tickets to expire", func() bool { return len(k.onlyBroker().Clusters) == 0 })
				k.Kubetoken("broker", "stop", "--now").OK()
				k.serve("kubetoken", "--idle-timeout", "1s").Wait().OK()
			},
			"/1": func() { time.Sleep(life) },
			"/2": func() { time.Sleep(life) },
		})
		steps, after := "", "module.app"
		for i := range 3 {
			steps += fmt.Sprintf(`
resource "terraform_data" "pause%[1]d" {
  depends_on = [%[2]s]
  provisioner "local-exec" { command = "%[3]s /%[1]d" }
}
resource "kubernetes_config_map_v1" "step%[1]d" {
  depends_on = [terraform_data.pause%[1]d]
  metadata { name = "step%[1]d" }
}`, i, after, hook)
			after = fmt.Sprint("kubernetes_config_map_v1.step", i)
		}
		k.write("steps.tf", steps+"\n")
		k.run("apply").Exit(0, "10 added")
		first.Wait().OK()
		k.current().Kubectl("get", "configmap", "step0", "step1", "step2")
		k.Run("/bin/ls", k.Path(homeDir)).OK().Hides("failures.log")
	})
}

func TestTerraformDestroysAfterTheClusterVanished(t *testing.T) {
	eachProgram(t, "eks", func(_ *testing.T, k *stack) {
		k.run("apply").OK()
		k.destroy()
		k.run("destroy").Exit(1, "kubetoken: eks prod", "KUBETOKEN_IF_MISSING=empty")

		k.Env["KUBETOKEN_IF_MISSING"], k.Env["KUBETOKEN_TIMEOUT"] = "empty", "3s"
		// Ready, with the server stopped, is unreachable.
		for _, state := range []testkit.State{testkit.Forbidden, testkit.Ready} {
			k.cloud.SetState(clusterName, state)
			k.run("destroy").Exit(1, "kubetoken: eks prod")
			k.requireAppInState()
		}

		k.Env["KUBETOKEN_TIMEOUT"] = "2m"
		k.cloud.SetState(clusterName, testkit.Absent)
		k.run("destroy").OK()
		k.run("state", "list").OK().Hides("module.app")
	})
}

func TestTerraformHelmProviderAloneKeepsAnUnreadableRelease(t *testing.T) {
	t.Parallel()
	k := newStack(newScene(t, "eks"), "tofu", clusterName)
	k.run("apply").OK()
	k.cloud.SetState(clusterName, testkit.Forbidden)
	// A running broker would still know the address.
	k.Kubetoken("broker", "stop", "--now").OK()
	k.run("apply", "-refresh-only", "-target=module.app.helm_release.app").Exit(1, "eks:DescribeCluster")
	k.requireAppInState()
}

func TestTerraformKeepsAReleaseThroughARestart(t *testing.T) {
	eachProgram(t, "eks", func(t *testing.T, k *stack) {
		k.run("apply").OK()
		k.current().Pause()
		done := make(chan testkit.Result)
		go func() { done <- k.run("apply", "-refresh-only") }()
		testkit.Eventually(t, "both providers to be waiting", func() bool { return k.onlyBroker().OpenRequests >= 2 })
		k.current().Start()
		(<-done).OK()
		k.requireAppInState()
		k.run("plan", "-detailed-exitcode").OK()
	})
}

func TestTerraformRunsNeverCross(t *testing.T) {
	eachProgram(t, "eks", func(t *testing.T, alice *stack) {
		bob := newStack(alice.as("bob", "stage"), alice.program, "stage")
		done := make(chan testkit.Result)
		go func() { done <- bob.run("apply") }()
		first, second := alice.run("apply"), <-done
		first.OK()
		second.OK()
		alice.onlyBroker()
		for _, k := range []*stack{alice, bob} {
			k.requireApp()
			k.mu.Lock()
			for user := range k.users {
				if !strings.Contains(user, k.user) {
					t.Errorf("%s's cluster was shown a token of %q", k.user, user)
				}
			}
			if len(k.users) == 0 {
				t.Errorf("%s's cluster reviewed no token", k.user)
			}
			k.mu.Unlock()
		}
	})
}

func TestTerraformTakesTheGeneratedBlocks(t *testing.T) {
	t.Parallel()
	k := newStack(newScene(t, "eks"), "tofu", clusterName)
	k.run("apply", "-target=terraform_data.cluster").OK()
	locals := "locals {\n  kubetoken_args = " + testkit.JSON(k.args) + "\n}\n"
	k.write("providers.tf", locals+k.tool("kubeconfig", "-o", "terraform").OK().Stdout)
	k.run("apply").OK()
	k.write("providers.tf", locals+k.tool("kubeconfig", "-o", "terraform", "--broker").OK().Stdout)
	k.run("plan", "-detailed-exitcode").OK()
	k.requireApp()
}
