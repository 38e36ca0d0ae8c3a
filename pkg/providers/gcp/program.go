package gcp

import (
	"cmp"
	"context"
	"errors"
	"os/exec"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const runItHint = "run the program yourself to see why"

// runProgram gives the program no input, so it cannot prompt. failure is set if the program exited with an error.
func runProgram(ctx context.Context, command, env []string) (output host.Output, failure *exec.ExitError, err error) {
	output, err = host.Command{Args: command, Env: env}.Run(ctx)
	switch program := redact.Program(command[0]); {
	case err == nil || errors.As(err, &failure):
		return output, failure, nil
	case errors.Is(err, host.ErrTooSlow):
		return output, nil, credential.Errorf(credential.Unavailable, "%s %w", program, err).
			WithHint("%s, or allow it more time", runItHint)
	case errors.Is(err, host.ErrTooMuchOutput):
		return output, nil, credential.Errorf(credential.Unavailable, "%s %w", program, err).WithHint(runItHint)
	default:
		// The outer error repeats the first word, which is a secret in "TOKEN=... program".
		return output, nil,
			credential.Errorf(credential.NoCredentials, "cannot run %s: %w", program, cmp.Or(errors.Unwrap(err), err)).
				WithHint("check that it is installed and on PATH")
	}
}
