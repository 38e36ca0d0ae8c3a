//go:build unix

package host

import (
	"crypto/rand"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// A program that is told to end gets this long to restore the terminal and remove its files.
	endGrace = 200 * time.Millisecond
	// Other callers of HoldSignals get this long to clean up. The last one to finish ends the process.
	holdersGrace = 5 * time.Second
)

// processTree is a child process and its descendants, except those that leave its process group, as daemons do.
//
// Only the terminal's foreground process group can prompt, and programs prompt through /dev/tty whatever their standard
// input is. So at a terminal the child stays in this process's group, and its descendants are found by a variable that
// they inherit. Without a terminal, the child gets its own process group.
type processTree struct {
	cmd  *exec.Cmd
	mark string
}

func newProcessTree(cmd *exec.Cmd) *processTree {
	tree := &processTree{cmd: cmd}
	switch {
	case cmd.SysProcAttr != nil:
		// RunDetached has given the child a session, and so a group, of its own.
	case hasTerminal():
		tree.mark = "KUBETOKEN_CHILD_" + rand.Text() + "=1"
		cmd.Env = append(cmd.Env, tree.mark)
	default:
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	return tree
}

func hasTerminal() bool {
	tty, err := os.OpenFile("/dev/tty", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		_ = tty.Close()
	}
	return err == nil
}

func (t *processTree) start() error { return t.cmd.Start() }

// release leaves any remaining descendants running.
func (t *processTree) release() {}

func (t *processTree) end() {
	t.signal(syscall.SIGTERM)
	for limit := time.Now().Add(endGrace); t.signal(0) && time.Now().Before(limit); {
		time.Sleep(10 * time.Millisecond)
	}
	t.signal(syscall.SIGKILL)
}

// signal reports whether any process received the signal.
func (t *processTree) signal(signal syscall.Signal) bool {
	if t.mark == "" {
		return syscall.Kill(-t.cmd.Process.Pid, signal) == nil
	}
	received := t.cmd.Process.Signal(signal) == nil
	for _, pid := range groupMembersWith(t.mark) {
		if pid != t.cmd.Process.Pid && syscall.Kill(pid, signal) == nil {
			received = true
		}
	}
	return received
}

// EndBy ends this process as the signal would. It returns only if the program handles the signal itself.
func EndBy(ending os.Signal) {
	if number, ok := ending.(syscall.Signal); ok && syscall.Kill(os.Getpid(), number) == nil {
		time.Sleep(holdersGrace)
	}
}
