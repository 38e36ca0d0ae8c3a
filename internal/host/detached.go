package host

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
)

// RunDetached runs a program on the given pipes until it exits, or until ctx ends and takes its children with it.
//
// The program has no terminal. It cannot prompt, and Ctrl-C does not reach it, so it keeps working while another
// program shuts down cleanly. If this process is killed, the program sees the end of its input.
func RunDetached(ctx context.Context, args []string, stdin, stdout *os.File, stderr io.Writer) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdin, stdout, stderr, pipeWait
	cmd.SysProcAttr = withoutTerminal()
	if err := runTree(ctx, cmd); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}
