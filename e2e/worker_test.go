//go:build linux

package e2e

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
)

// childrenOf returns the live processes that pid started.
func childrenOf(pid int) (children []int) {
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			if child, _ := strconv.Atoi(field); isRunning(child) {
				children = append(children, child)
			}
		}
	}
	return children
}

// isRunning is false for a zombie, which has no command line.
func isRunning(pid int) bool {
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return len(line) > 0
}

func (s *scene) onlyWorker() int {
	s.t.Helper()
	workers := childrenOf(s.onlyBroker().PID)
	if len(workers) != 1 {
		s.t.Fatalf("the broker's children are %v", workers)
	}
	return workers[0]
}

func TestBrokerKeepsOneWorkerWhichIsRestartedAndExitsWithIt(t *testing.T) {
	s, _ := lightScene(t)
	client := s.connect()
	client.get("/api").arrived()
	first := s.onlyWorker()

	s.cloud.Revoke()
	client.get("/api").arrived()
	if again := s.onlyWorker(); again != first {
		t.Errorf("worker %d looked the cluster up, and worker %d minted", first, again)
	}

	testkit.Must(t, syscall.Kill(first, syscall.SIGKILL))
	s.cloud.Revoke()
	client.get("/api").arrived()
	second := s.onlyWorker()

	testkit.Must(t, syscall.Kill(s.onlyBroker().PID, syscall.SIGKILL))
	testkit.Eventually(t, "the worker to exit", func() bool { return !isRunning(second) })
}

// kubelogin's --cache-dir becomes a variable, so the source runs in a worker.
func TestWorkerPromptsThroughItsParent(t *testing.T) {
	t.Parallel()
	s := newScene(t, "aks")
	args := []string{
		"get-token",
		"--login",
		"devicecode",
		"--server-id",
		"6dae42f8-4368-4678-94ff-3960e28e3630",
		"--tenant-id",
		azure.Tenant,
		"--client-id",
		"80faf920-1908-4b52-b5ef-a8e7bedfc67a",
		"--authority-host",
		s.cloud.(*azure.Cloud).Entra.URL,
		"--disable-instance-discovery",
		"--cache-dir",
		s.Path("work"),
	}
	s.Kubetoken(args...).Exit(11)
	session := s.StartInTerminal("kubetoken", args...)
	testkit.Eventually(t, "a device code", func() bool {
		return s.cloud.(*azure.Cloud).EnterCode(session.Stderr(), "bob")
	})
	if first, cached := session.Wait().Credential(), s.Kubetoken(args...).Credential(); first.Token != cached.Token {
		t.Error("the login was not saved")
	}
}

func TestBrokerOfAnotherVersionIsNamed(t *testing.T) {
	s, _ := lightScene(t)
	s.Kubetoken("broker", "init").OK()
	identity := []byte(s.Read(homeDir + "/broker/identity.v1.pem"))
	pair, err := tls.X509KeyPair(identity, identity)
	testkit.Must(t, err)
	other := testkit.NewServerTLS(t, http.NotFoundHandler(), &tls.Config{Certificates: []tls.Certificate{pair}})
	s.plugin("--broker", "--broker-addr", strings.TrimPrefix(other.URL, "https://")).
		Exit(17, "another version", "kubetoken broker stop")
}

// The context's plugin is not installed, so kubetoken logs in for it, in a worker that has the plugin's variables.
func TestWorkerAsksForAnMFACodeThroughItsParent(t *testing.T) {
	s := mfaScene(t)
	s.Kubetoken("kubeconfig", "eks", "--cluster", clusterName, "--region", aws.Region, "--merge", "config").OK()
	s.Run("kubectl", "--kubeconfig", "config", "config", "set-credentials", "eks-prod", "--exec-env", "AWS_PROFILE=dev",
		"--exec-command", "missing/aws", "--exec-arg", "eks,get-token,--cluster-name,prod").OK()
	session := s.StartInTerminal("kubetoken", "whoami", "--kubeconfig", "config")
	session.Expect("Enter MFA code")
	session.Type(aws.MFACode)
	if got := session.Wait(); !strings.Contains(got.Stdout, "assumed-role/guarded") {
		t.Errorf("got %s%s", got.Stdout, got.Stderr)
	}
}

func TestWorkerThatHangsIsReplaced(t *testing.T) {
	s, _ := lightScene(t)
	client := s.connect("--timeout", "5s")
	client.get("/api").arrived()
	hung := s.onlyWorker()
	testkit.Must(t, syscall.Kill(hung, syscall.SIGSTOP))
	s.cloud.Revoke()
	testkit.Eventually(t, "an answer", func() bool { return client.get("/api").status == http.StatusOK })
	testkit.Eventually(t, "the hung worker to be killed", func() bool { return !isRunning(hung) })
}
