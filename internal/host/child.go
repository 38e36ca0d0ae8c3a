package host

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	largestOutput = 1 << 20
	// A program may leave behind an agent or a browser that holds its pipes open.
	pipeWait = 250 * time.Millisecond
)

// The errors of Run wrap these.
var (
	ErrTooMuchOutput = errors.New("printed more than the limit of 1 MiB")
	ErrTooSlow       = errors.New("did not finish in time")
)

// Command is a program whose output is wanted. It runs without a shell, and its time and output are limited.
type Command struct {
	// Args start with the program.
	Args []string
	// Name, if set, replaces the program in errors. InstallHint, if set, is the hint for a program that cannot start.
	Name, InstallHint string
	// Env is added to this process's variables.
	Env []string
	Dir string
	// Interactive gives the program the standard input of this process. Otherwise the program has no input.
	Interactive bool
	// Stderr, if set, receives the program's stderr without a limit, and Output.Stderr stays empty.
	Stderr io.Writer
}

type childVariablesKey struct{}

// WithChildVariables has each Command that runs under ctx set these variables, given as NAME=VALUE, before its own.
func WithChildVariables(ctx context.Context, variables []string) context.Context {
	return context.WithValue(ctx, childVariablesKey{}, variables)
}

// Output is what the program printed, after CleanText. It may hold secrets.
type Output struct{ Stdout, Stderr []byte }

// Run returns an *exec.ExitError, together with the output, if the program fails. Any other error is ready to be shown.
// If Run stops the program, it also stops the program's children. If the program exits by itself, any child that it
// leaves behind, such as an agent, keeps running.
func (c Command) Run(ctx context.Context) (Output, error) {
	if signalsEndChildren.Load() {
		var release func()
		ctx, release = HoldSignals(ctx)
		defer release()
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &cappedBuffer{stop: stop}, &cappedBuffer{stop: stop}
	cmd := exec.CommandContext(running, c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.WaitDelay = c.Dir, stdout, pipeWait
	inherited, _ := ctx.Value(childVariablesKey{}).([]string)
	cmd.Env = slices.Concat(cmd.Environ(), inherited, c.Env)
	if c.Interactive {
		cmd.Stdin = os.Stdin
	}
	switch c.Stderr {
	case nil:
		cmd.Stderr = stderr
	case io.Discard:
		// The null device, unlike a pipe, outlives this process.
	default:
		cmd.Stderr = c.Stderr
	}
	err := runTree(running, cmd)
	_, exited := errors.AsType[*exec.ExitError](err)
	// The command may be a whole line such as "TOKEN=x aws", so neither it nor an error that quotes it is shown.
	switch name := cmp.Or(c.Name, redact.Program(c.Args[0])); {
	case stdout.full || stderr.full:
		return Output{}, credential.Errorf(credential.Unavailable, "%s %w", name, ErrTooMuchOutput)
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		err = nil
	case ctx.Err() != nil:
		return Output{}, credential.Errorf(credential.Unavailable, "%s %w", name, ErrTooSlow).
			WithHint("if it waits for a login, run it yourself first; otherwise raise --timeout")
	case !exited:
		return Output{},
			credential.Errorf(credential.NoCredentials, "%s cannot be run: %w", name, cmp.Or(errors.Unwrap(err), err)).
				WithHint("%s", cmp.Or(c.InstallHint, "check that it is installed and on PATH"))
	}
	return Output{CleanText(stdout.data), CleanText(stderr.data)}, err
}

func runTree(ctx context.Context, cmd *exec.Cmd) error {
	tree := newProcessTree(cmd)
	defer tree.release()
	end := sync.OnceFunc(tree.end)
	cmd.Cancel = func() error {
		end()
		return nil
	}
	if err := tree.start(); err != nil {
		return err
	}
	err := cmd.Wait()
	// Ctrl-C can kill the child before this process gets the signal. A shell's background jobs ignore Ctrl-C, so they
	// must be stopped here.
	if state := cmd.ProcessState; state != nil && !state.Success() && (ctx.Err() != nil || !state.Exited()) {
		end()
	}
	return err
}

// cappedBuffer stops the program that fills it.
type cappedBuffer struct {
	data []byte
	full bool
	stop func()
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > largestOutput {
		b.full = true
		b.stop()
		return 0, ErrTooMuchOutput
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
