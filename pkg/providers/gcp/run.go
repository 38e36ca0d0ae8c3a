package gcp

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/kubetoken/kubetoken/internal/textfile"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	runItHint = "run it by hand to see why"
	// A program's own children may keep its output open after it ends.
	outputWait = time.Second
)

// output is what a program that ended by itself left behind.
type output struct {
	stdout, stderr []byte
	failed         bool
	status         string
}

// run gives the program no input, so it cannot prompt.
func run(ctx context.Context, command, env []string) (output, error) {
	child, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &limitedBuffer{overflow: stop}, &limitedBuffer{overflow: stop}
	cmd := exec.CommandContext(child, command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), env...), stdout, stderr, outputWait
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return output{}, credential.Errorf(credential.Unavailable, "%s did not finish in time", command[0]).WithHint("%s, or allow it more time", runItHint)
	case child.Err() != nil:
		return output{}, credential.Errorf(credential.Unavailable, "%s printed more than the limit of %d KiB", command[0], largestFile>>10).WithHint(runItHint)
	case cmd.ProcessState == nil:
		return output{}, credential.Errorf(credential.NoCredentials, "cannot run %s: %w", command[0], err).WithHint("check that it is installed and on PATH")
	}
	return output{textfile.Clean(stdout.data), textfile.Clean(stderr.data), !cmd.ProcessState.Success(), cmd.ProcessState.String()}, nil
}

type limitedBuffer struct {
	data     []byte
	overflow func()
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > largestFile {
		b.overflow()
		return 0, errors.New("too much output")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
