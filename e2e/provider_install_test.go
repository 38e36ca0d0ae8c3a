package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const providerAlone = requireKubetoken + `resource "kubetoken_cluster" "prod" {
  cluster_id = "1"
  eks        = { cluster = "prod" }
}
`

// installProvider runs make in a sandbox that has Go's caches, and no network.
func installProvider(t *testing.T, s *testkit.Sandbox, tags string, args ...string) testkit.Result {
	t.Helper()
	out, err := exec.Command("go", "env", "GOROOT", "GOCACHE", "GOMODCACHE").Output()
	testkit.Must(t, err)
	places := strings.Split(string(out), "\n")
	return s.With("PATH", filepath.Join(places[0], "bin")+":/usr/bin:/bin", "GOCACHE", places[1],
		"GOMODCACHE", places[2],
		"GOPROXY", "off", "GOTOOLCHAIN", "local", "GOFLAGS", "-tags="+tags, "GOTELEMETRY", "off").
		Run("make", append([]string{"-C", testkit.Root(), "install-provider"}, args...)...)
}

// Both programs get no settings here, and the sandbox fails the test if they try the network.
func TestInstallProvider(t *testing.T) {
	t.Parallel()
	each := func(s *testkit.Sandbox, dir string, args ...string) {
		for _, program := range terraformAndTofu {
			// Each program has its own lock file. They look for terraform.d where they start, before any -chdir.
			cmd := s.Command(program, args...)
			cmd.Dir = s.Path(filepath.Join(dir, program))
			s.Finish(cmd).OK()
		}
	}
	s := testkit.NewSandbox(t)
	for _, program := range terraformAndTofu {
		s.Write("work/"+program+"/main.tf", providerAlone)
	}
	installProvider(t, s, "dialguard").Exit(0, "Installed")
	each(s, "work", "init")
	locked := s.Read("work/tofu/.terraform.lock.hcl")
	installProvider(t, s, "dialguard").Exit(0, "up to date")

	// A tag is recorded in the binary, so this is another build.
	installProvider(t, s, "dialguard,rebuilt").Exit(0, "Installed", "init -upgrade")
	each(s, "work", "init")
	each(s, "work", "plan")
	each(s, "work", "init", "-upgrade")
	each(s, "work", "apply", "-auto-approve")
	if s.Read("work/tofu/.terraform.lock.hcl") == locked {
		t.Error("init -upgrade did not take the new build")
	}

	// A hosted runner has nothing but the repository.
	runner := testkit.NewSandbox(t)
	runner.Write("my repo/tofu/main.tf", providerAlone)
	installProvider(t, s, "dialguard", "DIR="+runner.Path("my repo/tofu")).Exit(0, "my repo/tofu/terraform.d/plugins")
	testkit.Must(t, os.CopyFS(runner.Path("my repo/terraform"), os.DirFS(runner.Path("my repo/tofu"))))
	each(runner, "my repo", "init")
	each(runner, "my repo", "plan")
}
