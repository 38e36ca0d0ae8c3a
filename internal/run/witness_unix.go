//go:build unix

package run

import (
	"io"
	"os/exec"
	"syscall"
	"time"
)

// witness is an idle process beside the command, which exits when it gets a signal. Go does not say who
// else got a signal. If the witness got it too, it was sent to the command's whole process group.
type witness struct {
	cmd   *exec.Cmd
	input io.Closer
	// signalled gets the time of its end, or zero if no signal caused that.
	signalled chan time.Time
}

// startWitness returns nil where there is no shell.
func startWitness(group int) *witness {
	cmd := exec.Command("/bin/sh", "-c", "trap 'exit 1' INT QUIT TERM HUP USR1 USR2; read line; exit 0")
	cmd.Env, cmd.Dir = []string{}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: group != syscall.Getpgrp(), Pgid: group}
	input, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return nil
	}
	w := &witness{cmd, input, make(chan time.Time, 1)}
	go func() {
		if cmd.Wait() != nil {
			w.signalled <- time.Now()
		}
		close(w.signalled)
	}()
	return w
}

// dismiss ends the witness, and returns when a signal reached it, or zero.
func (w *witness) dismiss() time.Time {
	_ = w.input.Close()
	// It may have been stopped with the command.
	_ = w.cmd.Process.Signal(syscall.SIGCONT)
	return <-w.signalled
}
