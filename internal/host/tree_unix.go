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
	// Other holders of a signal get this long to tidy up. The last of them ends the process.
	holdersGrace = 5 * time.Second
)

// processTree is a child and all that it starts, except for what leaves its process group, as daemons do.
//
// Only the terminal's foreground group can prompt there, and programs do so through /dev/tty whatever their input
// is. So at a terminal the child stays in this process's group, and its tree is known by a variable that it
// inherits. Elsewhere it leads a group of its own.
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

// release lets what is left of the tree run on.
func (t *processTree) release() {}

func (t *processTree) end() {
	t.signal(syscall.SIGTERM)
	for limit := time.Now().Add(endGrace); t.signal(0) && time.Now().Before(limit); {
		time.Sleep(10 * time.Millisecond)
	}
	t.signal(syscall.SIGKILL)
}

// signal reports whether anything was there to receive it.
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
