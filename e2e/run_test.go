//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

// runArgs runs script with sh, in which kubectl is the real one.
func (s *scene) runArgs(script string, flags ...string) []string {
	s.t.Helper()
	script = fmt.Sprintf("kubectl() { %q \"$@\"; }\n%s", testkit.Tool(s.t, "kubectl"), script)
	return slices.Concat([]string{"run"}, s.argsWith(flags...), []string{"--", "sh", "-c", script})
}

func (s *scene) runScript(script string, flags ...string) testkit.Result {
	s.t.Helper()
	return s.Kubetoken(s.runArgs(script, flags...)...)
}

// ownTempDir returns what checks that nothing was left in it.
func (s *scene) ownTempDir() (requireEmpty func()) {
	dir := s.t.TempDir()
	s.Env["TMPDIR"] = dir
	return func() {
		s.t.Helper()
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			s.t.Errorf("left behind: %v, %v", left, err)
		}
	}
}

func TestRunGivesKubectlAndHelmTheCluster(t *testing.T) {
	t.Parallel()
	// A token, and a client certificate.
	for _, source := range []string{"eks", "gardener"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, source)
			cluster, requireEmpty := s.startCluster(clusterName), s.ownTempDir()
			s = s.with("HELM_KUBEAPISERVER", nowhere, "HELM_KUBECONTEXT", "other", "HELM_KUBETOKEN", "other")
			result := s.runScript(fmt.Sprintf(`set -e
				kubectl auth whoami
				%q install app %q
				ls -ld "$KUBECONFIG" "$(dirname "$KUBECONFIG")"
				cat "$KUBE_CONFIG_PATH"`, testkit.Tool(t, "helm"), chartPath()))
			result.Exit(0, s.user, "-rw-------", "drwx------").Hides(s.cloud.Secrets()...).
				Hides("k8s-aws-v1", "client-key")
			cluster.Kubectl("get", "configmap", "app")
			requireEmpty()
			if _, err := os.Stat(s.Path(".kube/cache")); err == nil {
				t.Error("kubectl's cache for the one-off port was left in HOME")
			}
		})
	}
}

func TestRunKeepsTerraformToItsCluster(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	cluster := s.startCluster(clusterName)
	s.Write("root/main.tf", testkit.RequiredProviders+`
		resource "kubernetes_config_map_v1" "app" {
		  metadata { name = "from-run" }
		}`)
	s.Terraform("tofu", "root", "init").OK()
	s = s.with("KUBE_HOST", nowhere, "KUBE_TOKEN", "other", "KUBE_CTX", "other", "KUBE_CONFIG_PATH", "/missing",
		"KUBE_CONFIG_PATHS", "/missing", "KUBE_INSECURE", "true", "KUBE_PROXY_URL", "http://127.0.0.1:1")
	s.tool("run", "--", testkit.Tool(t, "tofu"), "-chdir=root", "apply", "-auto-approve").Exit(0, "1 added")
	cluster.Kubectl("get", "configmap", "from-run")
}

func TestRunChecksTheClusterFirst(t *testing.T) {
	eachSource(t, func(_ *testing.T, s *scene) {
		const script = "echo the command ran"
		s.runScript(script, "--timeout", "3s").Exit(15).Hides("command ran")
		s.cloud.SetState(clusterName, testkit.Creating)
		s.runScript(script).Exit(14, "--no-check").Hides("command ran")
		s.runScript(script, "--no-check").Exit(0, "command ran")
	})
}

func TestRunDoesNotStartForARefusedIdentity(t *testing.T) {
	s, cluster := lightScene(t)
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		cluster.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if r.URL.Path != "/readyz" {
				w.WriteHeader(status)
			}
		})
		s.runScript("echo the command ran").Exit(12, "gke prod", s.user, "kubetoken whoami").Hides("command ran")
	}
}

func TestRunDoesNotEndAsASuccessAfterAFailure(t *testing.T) {
	s, _ := lightScene(t)
	s.cloud.SetState(clusterName, testkit.Absent)
	const forgiving = "kubectl get --raw /api || true"
	s.runScript(forgiving, "--no-check").Exit(13, "exited with 0", "gke prod", s.user, "IF_MISSING=empty")
	s.runScript(forgiving+"; exit 7", "--no-check").Exit(7, "one of the command's requests failed").
		Hides("exited with 0")
	// Here "not found" is the answer that was asked for.
	s.with("KUBETOKEN_IF_MISSING", "empty").runScript(forgiving).Exit(0, "NotFound", "state rm")

	// A client that gives up before the proxy does has met the fault too.
	s.cloud.Publish(clusterName, nowhere, testkit.NewCA())
	s.runScript("kubectl get --raw /api --request-timeout 6s || true", "--no-check", "--timeout", "5m").
		Exit(15, "exited with 0")
}

func TestRunOutlivesItsCredentialAndItsCluster(t *testing.T) {
	s, old := lightScene(t)
	session := s.StartInTerminal("kubetoken",
		s.runArgs("for i in 1 2 3; do kubectl get --raw /api; echo step$i >&2; read line; done")...)
	session.Expect("step1")
	s.cloud.Revoke()
	session.Type("")
	session.Expect("step2")
	replacement, _ := s.lightCluster(clusterName)
	old.Close()
	session.Type("\n")
	if out := session.Wait().OK().Stdout; strings.Count(out, "alice") != 3 || len(replacement.Requests()) != 1 {
		t.Errorf("the replacement saw %q, and kubectl printed %s", replacement.Requests(), out)
	}
}

func TestRunNeedsNoHomeAndKeepsJobsApart(t *testing.T) {
	alice, _ := lightScene(t)
	// Each job waits until the other has started too.
	const script = `touch "$ME"; until [ -e alice ] && [ -e bob ]; do sleep 0.1; done; kubectl get --raw /api`
	var sessions []*testkit.Session
	jobs := []*scene{alice.with("HOME", "/proc/self"), alice.as("bob", clusterName)}
	delete(jobs[1].Env, "HOME")
	for _, job := range jobs {
		sessions = append(sessions, job.With("ME", job.user).Start("kubetoken", job.runArgs(script)...))
	}
	sessions[0].Wait().Exit(0, "alice").Hides("bob")
	sessions[1].Wait().Exit(0, "bob").Hides("alice")
	if brokers := alice.brokers(); len(brokers) > 0 {
		t.Errorf("a daemon was started: %+v", brokers)
	}
}

func TestRunPassesOnArgumentsInputAndExitCode(t *testing.T) {
	s, _ := lightScene(t)
	requireEmpty := s.ownTempDir()
	s = s.with("KUBE_EDITOR", "ed", "KUBETOKEN_BROKER", "true")
	words := []string{"", "--cluster", "$NAME", "--", "a b", "--help", "get-token", "--cluster=", "caf\xe9"}
	cmd := s.Command("kubetoken",
		append(s.runArgs(`cat; printf '<%s>' "$0" "$@" "$KUBE_EDITOR" "$KUBETOKEN_BROKER"; exit 42`), words...)...)
	cmd.Stdin = strings.NewReader("input")
	want := "input<" + strings.Join(words, "><") + "><ed><true>"
	if got := s.Finish(cmd).Exit(42); got.Stdout != want || got.Stderr != "" {
		t.Errorf("printed %q and %q", got.Stdout, got.Stderr)
	}
	s.runScript("kill -KILL $$").Exit(137)

	shell := s.With("SHELL", s.Program("my-shell", `echo "shell with $KUBECONFIG"`))
	shell.Kubetoken(append([]string{"run"}, s.args...)...).Exit(0, "shell with "+s.Env["TMPDIR"], "gke prod")
	if got := s.requestsDuring(func() {
		s.tool("run", "--", "no-such-program").Exit(127, "no-such-program")
		s.tool("run", "--", s.Write("text", "")).Exit(126, "text")
		s.tool("run", "--", "TOKEN=hunter2 kubectl").Exit(127, "sh -c").Hides("hunter2")
		s.tool("run", "kubectl").Exit(2, "put --")
	}); got > 0 {
		t.Errorf("%d requests for a command that cannot start", got)
	}
	requireEmpty()
}

// On a signal it asks the cluster, as a command that cleans up does, and then counts the signals.
const countSignals = `n=0; trap 'n=$((n+1))' INT TERM HUP; echo $$ >pid; sleep 0.5; echo started >&2
	while [ $n = 0 ] && [ $((i+=1)) -lt 600 ]; do sleep 0.1; done
	sleep 1; kubectl get --raw /api; exit $((100+n))`

func TestRunPassesOnEachSignalOnce(t *testing.T) {
	s, _ := lightScene(t)
	requireEmpty := s.ownTempDir()
	for name, send := range map[string]func(pid int, keyboard io.Writer) error{
		"TERM":              func(pid int, _ io.Writer) error { return syscall.Kill(pid, syscall.SIGTERM) },
		"INT":               func(pid int, _ io.Writer) error { return syscall.Kill(pid, syscall.SIGINT) },
		"INT to the group":  func(pid int, _ io.Writer) error { return syscall.Kill(-pid, syscall.SIGINT) },
		"terminal and TERM": func(pid int, _ io.Writer) error { return syscall.Kill(pid, syscall.SIGTERM) },
		"terminal and INT":  func(pid int, _ io.Writer) error { return syscall.Kill(pid, syscall.SIGINT) },
		"terminal and TERM to the group": func(pid int, _ io.Writer) error {
			return syscall.Kill(-pid, syscall.SIGTERM)
		},
		"terminal and TERM as timeout sends it": func(pid int, _ io.Writer) error {
			return errors.Join(syscall.Kill(pid, syscall.SIGTERM), syscall.Kill(-pid, syscall.SIGTERM))
		},
		"TERM to every process, as systemd sends it": func(pid int, _ io.Writer) error {
			command, err := strconv.Atoi(strings.TrimSpace(s.Read("pid")))
			testkit.Must(t, err)
			return errors.Join(syscall.Kill(-command, syscall.SIGTERM), syscall.Kill(pid, syscall.SIGTERM))
		},
		"terminal and Ctrl-C": func(_ int, keyboard io.Writer) error {
			_, err := keyboard.Write([]byte{3})
			return err
		},
	} {
		keyboard, tty, err := pty.Open()
		testkit.Must(t, err)
		var output testkit.Buffer
		cmd := s.Command("kubetoken", s.runArgs(countSignals)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, &output, &output
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: strings.HasPrefix(name, "terminal")}
		testkit.Must(t, cmd.Start())
		testkit.Eventually(t, "the command", func() bool { return strings.Contains(output.String(), "started") })
		testkit.Must(t, send(cmd.Process.Pid, keyboard))
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 101 || !strings.Contains(output.String(), "alice") {
			t.Errorf("%s: %s\n%s", name, cmd.ProcessState, output.String())
		}
		_, _ = tty.Close(), keyboard.Close()
		requireEmpty()
	}
}

// A shell's loop over clusters stops at Ctrl-C only if the program dies of it.
func TestRunDiesOfTheInterruptThatKilledItsCommand(t *testing.T) {
	s, _ := lightScene(t)
	requireEmpty := s.ownTempDir()
	cmd := s.Command("kubetoken", s.runArgs("kill -INT $PPID; exec sleep 600")...)
	_ = cmd.Run()
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGINT {
		t.Errorf("it ended with %s", cmd.ProcessState)
	}
	requireEmpty()
}

func TestRunKeepsItsClusterWhenTheCurrentContextChanges(t *testing.T) {
	s, use := twoContexts(t)
	session := s.StartInTerminal("kubetoken", s.runArgs("echo started >&2; read line; kubectl get --raw /api")...)
	session.Expect("started")
	use("live")
	session.Type("")
	session.Wait().Exit(0, "dev with dev-2").Hides("live")
}

func TestRunLeavesNoLookupBehind(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	s.Write(".aws/config", "[profile slow]\ncredential_process = "+s.Program("slow", "echo $$ >pid; exec sleep 600"))
	s.args = []string{"eks", "--cluster", clusterName, "--region", aws.Region, "--profile", "slow"}
	s.runScript(fmt.Sprintf("%q get --raw /api & until [ -s pid ]; do sleep 0.1; done; kill $!; exit 3",
		testkit.Tool(t, "kubectl")), "--no-check", "--timeout", time.Hour.String()).Exit(3)
	pid, err := strconv.Atoi(strings.TrimSpace(s.Read("pid")))
	testkit.Must(t, err)
	if syscall.Kill(pid, 0) == nil {
		t.Error("credential_process outlived the run")
	}
}

func TestRunRefusesAShellWhoseStartUpFilesChangeTheCluster(t *testing.T) {
	s, _ := lightScene(t)
	bash, err := exec.LookPath("bash")
	if err != nil {
		testkit.Skip(t, "needs bash")
	}
	script := fmt.Sprintf("%q get --raw /api", testkit.Tool(t, "kubectl"))
	s = s.with("SHELL", bash)
	// The first has a terminal and no command, so it is interactive.
	shell := func() testkit.Result {
		session := s.StartInTerminal("kubetoken", append([]string{"run"}, s.args...)...)
		session.Type(script + "; exit")
		return session.Wait()
	}
	for line, says := range map[string]string{
		"export KUBECONFIG=~/other":                      "change KUBECONFIG",
		"export KUBECONFIG=~/other:$KUBECONFIG":          "change KUBECONFIG",
		"unset KUBECONFIG":                               "change KUBECONFIG",
		"export HELM_KUBEAPISERVER=" + nowhere:           "change HELM_KUBEAPISERVER",
		"exec /bin/sh":                                   "start another program",
		"export KUBECONFIG=$KUBECONFIG:~/other":          "",
		"export KUBE_EDITOR=ed; echo -n hello":           "",
		`[ -n "$KUBETOKEN_RUN" ] || export KUBECONFIG=x`: "",
	} {
		t.Log(line)
		s.Write(".bashrc", line)
		s.Write(".bash_profile", line)
		for _, result := range []testkit.Result{
			shell(), s.tool("run", "--", bash, "-euo", "pipefail", "-lc", script),
			s.with("BASH_ENV", s.Path(".bashrc")).tool("run", "--", bash, "-c", script),
		} {
			if says == "" {
				result.Exit(0, "alice")
			} else {
				result.Exit(2, says, "KUBETOKEN_RUN").Hides("alice")
			}
		}
		s.tool("run", "--", bash, "--noprofile", "-lc", script).Exit(0, "alice")
	}
}

// With no kubeconfig, kubectl tries the cluster of the pod that it runs in, and then localhost:8080.
func TestRunLeavesNoOtherClusterToAChildThatOutlivesIt(t *testing.T) {
	s, _ := lightScene(t)
	s = s.with("KUBERNETES_SERVICE_HOST", "127.0.0.1", "KUBERNETES_SERVICE_PORT", "1")
	server := s.runScript(`kubectl config view -o 'jsonpath={.clusters[0].cluster.server}'
		(while [ -e "$KUBECONFIG" ]; do sleep 0.1; done
		 echo "pod=[$KUBERNETES_SERVICE_HOST]"; kubectl get --raw /api; touch done) >log 2>&1 &`).OK().Stdout
	testkit.Eventually(t, "the child", func() bool { _, err := os.Stat(s.Path("done")); return err == nil })
	if log := s.Read("log"); !strings.Contains(log, "pod=[]") ||
		!strings.Contains(log, strings.TrimPrefix(server, "https://")+" was refused") {
		t.Errorf("run served %s, and then the child printed %s", server, log)
	}
}

func TestRunPromptsBeforeTheCommandStarts(t *testing.T) {
	for _, flag := range []string{"--no-cache", "--no-check"} {
		t.Run(flag, func(t *testing.T) {
			s := mfaScene(t)
			args := s.runArgs(`echo the command ran; read line; echo "read $line"; kubectl get --raw /api`, flag)
			wrong := s.StartInTerminal("kubetoken", args...)
			wrong.Type("000000")
			wrong.Wait().Exit(12, "Enter MFA code").Hides("command ran")

			session := s.StartInTerminal("kubetoken", args...)
			session.Type(aws.MFACode + "\nhello")
			session.Wait().Exit(0, "Enter MFA code", "read hello", "alice/guarded")
		})
	}
}
