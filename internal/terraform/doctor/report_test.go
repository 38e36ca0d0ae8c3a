package doctor_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

func TestShowsFailuresCacheAndBroker(t *testing.T) {
	s, cloud := testkit.NewSandbox(t), aws.New(t)
	addr := "127.0.0.1:" + testkit.FreePort(t)
	s.Env["KUBETOKEN_BROKER_ADDR"] = addr
	t.Cleanup(func() { s.Kubetoken("broker", "stop", "--now").OK() })
	s.Write(folder+"/main.tf", "")
	s.Kubetoken("doctor").Exit(0, "No configuration found", "--recursive", "Recent failures: none", "Cache: 0 entries",
		"Broker: not in use")

	s.Write(".kube/kubetoken/failures.log", `{"version":1,"time":"2020-01-01T00:00:00Z","code":1,"message":"long ago"}`)
	cloud.Refuse("mallory")
	for range 2 {
		s.Kubetoken(cloud.Login(s, "mallory", "prod")...).Exit(12)
	}
	args := cloud.Login(s, "alice", "prod")
	s.Kubetoken(args...).OK()
	s.Kubetoken(append(args, "--broker")...).OK()

	s.Kubetoken("doctor", folder).Hides("long ago").Hides(cloud.Secrets()...).
		Exit(0, "kubetoken eks: exit 12, access was denied for this identity (2 times)", "Cache: 1 entry",
			"Broker: running at "+addr)
	report := decode(t, s.Kubetoken("doctor", folder, "-o", "json"))
	if len(report.Failures) != 1 || report.Failures[0].Code != 12 || report.Cache.Entries != 1 ||
		len(report.Broker.Running) != 1 {
		t.Fatalf("got %+v", report)
	}
}

func TestFixNamesThisMachinesKubetokenAndHome(t *testing.T) {
	eachExample(t, "faults/chained-locals", asItIs, func(e *example) {
		e.With("PATH", e.Path("bin"), "KUBETOKEN_HOME", e.Path("state"), "KUBETOKEN_BROKER_ADDR", "127.0.0.1:20000").
			Kubetoken("doctor", folder, "--cure", "broker", "--fix").
			Exit(1, testkit.Binary(e.t), e.Path("state/ca.crt"), "https://127.0.0.1:20000",
				`"--broker-addr", "127.0.0.1:20000"`, "nothing was changed")
	})
}

func TestFixSaysHowToInstallTheProvider(t *testing.T) {
	eachExample(t, "faults/other-cloud", asItIs, func(e *example) {
		e.doctor("--fix").Exit(0, "Left for you", "make install-provider")
	})
}

func TestFixWritesTheBrokersCAFile(t *testing.T) {
	eachExample(t, "faults/broker-without-ca-file", asItIs, func(e *example) {
		e.doctor("--fix").Exit(0, "Wrote the broker's CA file")
	})
}

func TestRemoteRunsNeedTheProviderInTheRootModule(t *testing.T) {
	eachExample(t, "faults/other-cloud", asItIs, func(e *example) {
		e.Write(folder+"/cloud.tf", "terraform {\n  cloud {}\n}\n")
		e.doctor("--fix").Exit(1, "Runs are remote", "nothing was changed")
		e.Write(folder+"/terraform.d/plugins/registry.terraform.io/kubetoken/kubetoken/0.1.0/present", "")
		e.doctor("--fix").OK()
	})
}

func TestRequiredVersionChoosesTheProviderOrTheBroker(t *testing.T) {
	for constraint, want := range map[string]string{
		">= 1.3": "kubetoken_connection", "~> 1.9": "kubetoken_connection", "<= 1.10.0": "kubetoken_connection",
		"~> 1.9.0": "--broker", ">= 1.0, < 1.10": "--broker", "1.5.7": "--broker",
	} {
		eachExample(t, "faults/chained-locals", asItIs, func(e *example) {
			e.Write(folder+"/versions.tf", fmt.Sprintf("terraform { required_version = %q }", constraint))
			if e.doctor().Exit(1, want); want == "--broker" {
				e.doctor("--cure", "provider", "--fix").Exit(1, "Raise required_version", "nothing was changed")
			}
		})
	}
}

func TestFollowsModulesBeneathALink(t *testing.T) {
	s := testkit.NewSandbox(t)
	s.Write("repo/prod/main.tf", `module "app" { source = "../app" }`)
	s.Write("repo/app/main.tf", `resource "helm_release" "app" {}`)
	testkit.Must(t, os.Symlink(s.Path("repo/prod"), s.Path("link")))
	s.Kubetoken("doctor", "link").Exit(1, "used by module.app.helm_release.app")
}
