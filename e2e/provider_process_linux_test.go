package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
	"github.com/kubetoken/kubetoken/internal/worker"
)

// descendants returns the command line of each process below pid.
func descendants(pid string) map[string]string {
	all := map[string]string{}
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, thread := range threads {
		children, _ := os.ReadFile(thread)
		for child := range strings.FieldsSeq(string(children)) {
			all[child] = commandLine(child)
			for grandchild, line := range descendants(child) {
				all[grandchild] = line
			}
		}
	}
	return all
}

// commandLine is empty for a process that has ended, also if no one has waited for it.
func commandLine(pid string) string {
	line, _ := os.ReadFile("/proc/" + pid + "/cmdline")
	return strings.ReplaceAll(string(line), "\x00", " ")
}

func TestProviderEndsWithAKilledTerraform(t *testing.T) {
	(&site{}).eachProgram(t, "killed", "aks", func(t *testing.T, f *folder) {
		cloud := f.cloud.(*azure.Cloud)
		secret := cloud.Secret(f.user)
		delete(f.Env, "ARM_CLIENT_SECRET")
		testkit.InterceptAll(cloud, testkit.Hang)
		f.write("main.tf", fmt.Sprintf(`provider "kubetoken" {
  aks = {
    cluster = %q, authority_host = %q, disable_instance_discovery = true, arm_endpoint = %q, client_secret = %q
  }
}
ephemeral "kubetoken_connection" "prod" {}`, azure.ResourceID(clusterName), cloud.Entra.URL, cloud.ARM.URL, secret))
		cmd := f.TerraformCommand(f.program, f.namespace, "plan")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		testkit.Must(t, cmd.Start())
		t.Cleanup(func() {
			if t.Failed() {
				_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			}
		})
		testkit.Eventually(t, "a worker to ask the cloud", func() bool { return testkit.RequestCount(cloud) > 0 })
		running := descendants(fmt.Sprint(cmd.Process.Pid))
		testkit.Must(t, cmd.Process.Kill())
		_ = cmd.Wait()

		if all := fmt.Sprint(running); !strings.Contains(all, worker.Argument) || strings.Contains(all, secret) {
			t.Errorf("want a worker, with no secret in its arguments: %v", running)
		}
		for pid, line := range running {
			testkit.Eventually(t, line+"to end", func() bool { return commandLine(pid) != line })
		}
	})
}
