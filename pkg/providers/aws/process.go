package aws

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// credentialProcess runs the program on every call, because only its output shows which identity it returns. No error
// quotes its output or its arguments, which may contain secrets.
func (s *session) credentialProcess(p profile) (*method, error) {
	if !p.Has("credential_process") {
		return nil, nil
	}
	split := host.SplitWords
	if s.sdk != nil {
		split = throughShell
	}
	args, err := split(p.settings["credential_process"])
	if err != nil {
		return nil, p.malformed("has a credential_process that %w", err)
	}
	if len(args) == 0 || args[0] == "" {
		return nil, p.malformed("has an empty credential_process")
	}
	name := fmt.Sprintf("the credential_process of profile %q", p.name)
	get := func(ctx context.Context) (keys, error) {
		output, err := runProcess(ctx, name, args)
		if err != nil {
			return keys{}, err
		}
		k, err := parseProcessOutput(output)
		if err != nil {
			return keys{}, credential.Errorf(credential.NoCredentials, "%s printed %w", name, err).
				WithHint("run that command yourself to see its output")
		}
		return s.allowExpiredUnderSDK(k).validate(name)
	}
	return &method{name: name, statedAccount: p.settings["aws_account_id"], get: get}, nil
}

// throughShell returns the shell command that the SDK would run. The AWS CLI uses no shell.
func throughShell(line string) ([]string, error) {
	cmd, err := processcreds.DefaultNewCommandBuilder{Args: []string{line}}.NewCommand(context.Background())
	if err != nil {
		return nil, err
	}
	return cmd.Args, nil
}

func runProcess(ctx context.Context, name string, args []string) ([]byte, error) {
	command := host.Command{
		Args: args, Stderr: io.Discard, Name: name,
		InstallHint: "no shell runs it, so ~ and $VARIABLE are not expanded; give the program's full path",
	}
	stderr := &stderrRelay{terminal: credential.TerminalFrom(ctx)}
	if stderr.terminal != nil {
		command.Interactive, command.Stderr = true, stderr
	}
	output, err := command.Run(ctx)
	why := "run that command yourself to see why; without a terminal its stderr is hidden, because " +
		"it may contain secrets"
	if stderr.end(err != nil) {
		callctx.RestartTimeout(ctx)
		why = "see its stderr above"
	}
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return nil, credential.Errorf(credential.NoCredentials, "%s failed with %w", name, err).WithHint("%s", why)
	}
	if errors.Is(err, host.ErrTooMuchOutput) {
		return nil, credential.Errorf(credential.NoCredentials, "%w", err)
	}
	return output.Stdout, err
}

// parseProcessOutput returns errors that name a field and quote no value. They complete "the program printed".
func parseProcessOutput(output []byte) (keys, error) {
	if runtime.GOOS == "windows" && !json.Valid(output) {
		// cmd.exe's echo leaves its quotes escaped, which the SDK accepts.
		output = bytes.ReplaceAll(output, []byte(`\"`), []byte(`"`))
	}
	var got struct {
		Version                                                float64
		AccessKeyID, SecretAccessKey, SessionToken, Expiration string
	}
	err := json.Unmarshal(output, &got)
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err != nil && (!ok || mismatch.Field == ""):
		return keys{}, errors.New("something other than one JSON object")
	case got.Version != 1:
		return keys{}, errors.New("JSON whose Version is not the number 1")
	case err != nil:
		return keys{}, fmt.Errorf("JSON whose %s is not a string", mismatch.Field)
	}
	expiry, err := time.Parse(time.RFC3339, got.Expiration)
	// The zero time would mean that the keys never expire.
	if got.Expiration != "" && (err != nil || expiry.IsZero()) {
		return keys{}, errors.New("JSON whose Expiration is not an RFC 3339 time such as 2030-01-02T15:04:05Z")
	}
	return keys{got.AccessKeyID, got.SecretAccessKey, got.SessionToken, expiry}, nil
}
