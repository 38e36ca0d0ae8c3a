package run

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"
	"time"
)

var heldSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// Shell returns the user's own.
func Shell() string { return cmp.Or(os.Getenv("COMSPEC"), "cmd.exe") }

// checkStartUpFiles checks nothing: cmd.exe has none.
func checkStartUpFiles(*exec.Cmd, time.Duration) error { return nil }

// relay has nothing to pass on: Windows sends Ctrl-C, and a console's closing, to every process on it.
type relay struct{}

func start(cmd *exec.Cmd) (relay, error) { return relay{}, cmd.Start() }

func (relay) pass(os.Signal, <-chan os.Signal) {}

func (relay) close() {}
