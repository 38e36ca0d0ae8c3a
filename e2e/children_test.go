//go:build unix

package e2e

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const printKeys = `echo '{"Version":1,"AccessKeyId":"AKIAEXAMPLE","SecretAccessKey":"example-secret"}'`

// helperCall is `kubetoken eks` with a credential_process, in a session of its own.
type helperCall struct {
	*testkit.Sandbox
	t        *testing.T
	pid      int
	keyboard *os.File
	stdout   testkit.Buffer
	wait     func() syscall.WaitStatus
}

// startHelperCall leaves the call's input empty even at a terminal, as Terraform and `kubectl apply -f -` do.
func startHelperCall(t *testing.T, atTerminal bool, script string, flags ...string) *helperCall {
	c := &helperCall{Sandbox: testkit.NewSandbox(t), t: t}
	c.Write(".aws/config", "[default]\nregion = eu-west-1\ncredential_process = "+c.Program("helper", script))
	cmd := c.Command("kubetoken", append([]string{"eks", "--cluster", "prod"}, flags...)...)
	cmd.Stdout, cmd.SysProcAttr = &c.stdout, &syscall.SysProcAttr{Setsid: true}
	if atTerminal {
		keyboard, tty, err := pty.Open()
		testkit.Must(t, err)
		t.Cleanup(func() { _, _ = keyboard.Close(), tty.Close() })
		c.keyboard, cmd.Stderr = keyboard, tty
		cmd.SysProcAttr.Setctty, cmd.SysProcAttr.Ctty = true, 2
	}
	testkit.Must(t, cmd.Start())
	c.pid = cmd.Process.Pid
	c.wait = func() syscall.WaitStatus {
		_ = cmd.Wait()
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		return status
	}
	return c
}

// started returns the process whose id the helper wrote to the named file.
func (c *helperCall) started(name string) (pid int) {
	testkit.Eventually(c.t, "the helper's "+name, func() bool {
		text, _ := os.ReadFile(c.Path(name))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	c.t.Cleanup(func() {
		if c.isRunning(pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return pid
}

// isRunning is false for a process that only waits to be reaped.
func (c *helperCall) isRunning(pid int) bool {
	state := strings.TrimSpace(c.Run("/bin/ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Stdout)
	return state != "" && state[0] != 'Z'
}

func (c *helperCall) press(keys string) {
	_, err := io.WriteString(c.keyboard, keys)
	testkit.Must(c.t, err)
}

func TestAHelperEndsWithItsCall(t *testing.T) {
	t.Parallel()
	// Its child is an orphan, and outlives anything but SIGKILL.
	const stubborn = `trap '' HUP; (trap '' TERM INT; sleep 600 & echo $! >child); echo $$ >helper; exec sleep 600`
	for name, c := range map[string]struct {
		atTerminal bool
		signal     syscall.Signal
	}{
		"SIGTERM": {false, syscall.SIGTERM}, "SIGINT": {false, syscall.SIGINT}, "a timeout": {false, 0},
		"SIGTERM at a terminal": {true, syscall.SIGTERM}, "Ctrl-C": {true, syscall.SIGINT},
		"a timeout at a terminal": {true, 0}, "SIGQUIT": {false, syscall.SIGQUIT},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timeout := "5m"
			if c.signal == 0 {
				timeout = "5s"
			}
			call := startHelperCall(t, c.atTerminal, stubborn, "--timeout", timeout)
			helper, child := call.started("helper"), call.started("child")
			if name == "Ctrl-C" {
				call.press("\x03")
			} else {
				testkit.Must(t, syscall.Kill(call.pid, c.signal))
			}
			status := call.wait()
			// On SIGQUIT, a Go program prints its stacks and exits with 2.
			code, exits := map[syscall.Signal]int{0: 15, syscall.SIGQUIT: 2}[c.signal]
			if exits && status.ExitStatus() != code || !exits && status.Signal() != c.signal {
				t.Errorf("exit %d, signal %d", status.ExitStatus(), status.Signal())
			}
			testkit.Eventually(t, "both to end", func() bool {
				return !call.isRunning(helper) && !call.isRunning(child)
			})
		})
	}
}

func TestAHelperPromptsAndLeavesAnAgent(t *testing.T) {
	t.Parallel()
	const agent = `trap '' HUP; sleep 600 & echo $! >agent; `
	for atTerminal, prompt := range map[bool]string{true: "read typed </dev/tty || exit 1; ", false: ""} {
		call := startHelperCall(t, atTerminal, agent+prompt+printKeys)
		pid := call.started("agent")
		if atTerminal {
			call.press("CODE\n")
		}
		if status := call.wait(); status != 0 || !strings.Contains(call.stdout.String(), "k8s-aws-v1.") {
			t.Errorf("at a terminal: %t: exit %d, with %q", atTerminal, status.ExitStatus(), call.stdout.String())
		}
		if !call.isRunning(pid) {
			t.Errorf("at a terminal: %t: the agent was ended", atTerminal)
		}
	}
}
