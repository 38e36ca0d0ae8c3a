package e2e

import (
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubelet"
)

// useKubeconfig merges a generated kubeconfig into a new file and returns its path.
func (s *scene) useKubeconfig(name string, flags ...string) string {
	s.t.Helper()
	s.tool("kubeconfig", append(flags, "--merge", s.Path(name))...).OK()
	return s.Path(name)
}

func TestKubectlReachesEverySource(t *testing.T) {
	eachSource(t, func(_ *testing.T, s *scene) {
		// A file's entry is pinned to its server, which must therefore be known before the file is.
		var pin []string
		if s.source == "file" {
			pin = []string{"--context-server", nowhere}
		}
		s.cloud.SetState(clusterName, testkit.Absent)
		var brokered string
		if s.requestsDuring(func() { brokered = s.useKubeconfig("brokered", append(pin, "--broker")...) }) > 0 {
			s.t.Error("a brokered kubeconfig needed the network")
		}
		absent := s
		if s.source == "file" {
			// A missing file is waited for, at each of kubectl's five tries.
			absent = s.with("KUBETOKEN_TIMEOUT", "3s")
		}
		absent.Run("kubectl", "--kubeconfig", brokered, "get", "pods").Exit(1, "kubetoken: "+s.source, clusterName)

		s.startCluster(clusterName)
		s.tool("wait").Exit(0, "is ready")
		if s.source == "file" {
			s.Whoami(brokered).Exit(1, "pins it to "+nowhere)
			s.useKubeconfig("brokered", "--broker")
		}
		s.Whoami(brokered).Exit(0, s.user)
		s.Whoami(s.useKubeconfig("direct")).Exit(0, s.user)
		s.Whoami(s.useKubeconfig("direct-v1", "--api-version", "v1")).Exit(0, s.user)
	})
}

func TestBrokerCarriesKubectlAndHelm(t *testing.T) {
	t.Parallel()
	// Gardener's credential is a client certificate, which upgrades must present too.
	for _, source := range []string{"eks", "gardener"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, source)
			cluster := s.startCluster(clusterName)
			pod := kubelet.Run(t, cluster, "web")
			config := s.useKubeconfig("config", "--broker")
			kubectl := func(args ...string) []string { return append([]string{"--kubeconfig", config}, args...) }

			watch := s.Start("kubectl", kubectl("get", "configmaps", "--watch", "-o", "name")...)
			large := strings.Repeat("0123456789", 100_000)
			for _, name := range []string{"first", "second"} {
				s.Run("kubectl",
					kubectl("create", "configmap", name, "--from-file", "key="+s.Write("large", large))...).OK()
				testkit.Eventually(t, "the watch", func() bool { return strings.Contains(watch.Stdout(), name) })
			}
			if got := s.Run("kubectl", kubectl("get", "configmap", "first", "-o", "jsonpath={.data.key}")...).
				OK().Stdout; got != large {
				t.Errorf("%d bytes came back as %d", len(large), len(got))
			}

			logs := s.Start("kubectl", kubectl("logs", "--follow", "web")...)
			for _, line := range []string{"one\n", "two\n"} {
				pod.Log(line)
				testkit.Eventually(t, "the log", func() bool { return strings.HasSuffix(logs.Stdout(), line) })
			}

			for websockets, request := range map[string]string{"true": `verb="GET"`, "false": `verb="POST"`} {
				exec := s.With("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets).
					Command("kubectl", kubectl("exec", "-v=6", "-i", "web", "--", "cat")...)
				exec.Stdin = strings.NewReader(large)
				result := s.Finish(exec).OK()
				upgraded := false
				for line := range strings.Lines(result.Stderr) {
					upgraded = upgraded ||
						(strings.Contains(line, request) && strings.Contains(line, "101 Switching Protocols"))
				}
				if result.Stdout != large || !upgraded {
					t.Errorf("websockets %s: %d bytes came back\n%s", websockets, len(result.Stdout), result.Stderr)
				}
			}

			s.Run("helm", "--kubeconfig", config, "install", "app", chartPath()).OK()
			cluster.Kubectl("get", "configmap", "app")
			s.Run("helm", "--kubeconfig", config, "uninstall", "app").OK()
		})
	}
}
