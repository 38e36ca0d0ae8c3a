//go:build unix

package run

import (
	"cmp"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var heldSignals = []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2}

// Shell returns the user's own.
func Shell() string { return cmp.Or(os.Getenv("SHELL"), "/bin/sh") }

// A sender that signals one process after another, as timeout and systemd do, is done within this time.
const burstLength = 50 * time.Millisecond

// relay gives the command each signal exactly once. At a second signal, Terraform exits without saving its state.
type relay struct {
	command *os.Process
	// group is the one that the command started in.
	group   int
	witness *witness
}

// start keeps the command in this process's group where it needs that for the terminal and job control.
// Elsewhere it gets a group of its own, so that a signal that is passed on reaches its children too.
func start(cmd *exec.Cmd) (*relay, error) {
	_, hasTerminal := foregroundGroup()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !hasTerminal}
	endWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r := &relay{command: cmd.Process, group: cmd.Process.Pid}
	if hasTerminal {
		r.group = syscall.Getpgrp()
	}
	r.witness = startWitness(r.group)
	return r, nil
}

// pass forwards the signal first and those that arrive with it, unless their sender signalled the command too.
func (r *relay) pass(first os.Signal, more <-chan os.Signal) {
	began, burst := time.Now(), []os.Signal{first}
	time.Sleep(burstLength)
	for range len(more) {
		if next := <-more; !slices.Contains(burst, next) {
			burst = append(burst, next)
		}
	}
	var reachedGroup bool
	if r.witness != nil {
		reachedGroup = r.witness.dismiss().After(began.Add(-time.Second))
	} else if foreground, _ := foregroundGroup(); foreground == r.group {
		reachedGroup = first == unix.SIGINT || first == unix.SIGQUIT
	}
	// An interactive shell moves to a group of its own.
	if group, err := unix.Getpgid(r.command.Pid); !reachedGroup || err == nil && group != r.group {
		for _, received := range burst {
			if r.group == r.command.Pid {
				_ = unix.Kill(-r.group, received.(syscall.Signal))
			} else {
				_ = r.command.Signal(received)
			}
		}
	}
	r.witness = startWitness(r.group)
}

func (r *relay) close() {
	if r.witness != nil {
		r.witness.dismiss()
	}
}

func foregroundGroup() (group int, hasTerminal bool) {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return 0, false
	}
	defer tty.Close()
	group, err = unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return group, err == nil
}
