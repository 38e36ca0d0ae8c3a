package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	allowProgramsVariable = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"
	defaultProgramTimeout = 30 * time.Second
	runItHint             = "run the program yourself to see why"
)

// subjectFromProgram implements Google's protocol for executable-sourced credentials. Google's library implements it
// too, but limits neither the program's output nor the wait for the program's child processes.
func (c *credentials) subjectFromProgram(ctx context.Context) (string, error) {
	config := c.Subject.Executable
	command := strings.Fields(config.Command)
	program := redact.Program(command[0])
	if source.Variable(allowProgramsVariable).Value != "1" {
		return "", credential.Errorf(credential.NoCredentials,
			"the federation configuration runs %s, which is not allowed", program).
			WithHint("if you trust the program, set %s=1", allowProgramsVariable)
	}
	env := []string{
		"GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE=" + c.Audience,
		"GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE=" + c.SubjectTokenType,
		"GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE=0",
	}
	if c.ImpersonationURL != "" {
		env = append(env, "GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL="+accountIn(c.ImpersonationURL))
	}
	if config.OutputFile != "" {
		env = append(env, "GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE="+config.OutputFile)
		saved, _ := host.ReadSecret("the output file", config.OutputFile)
		answer, err := parseProgramAnswer(host.CleanText(saved))
		if err == nil && answer.Success && time.Now().Unix() < answer.Expiry {
			return answer.token(), nil
		}
	}
	timeout := defaultProgramTimeout
	if config.TimeoutMillis != nil {
		timeout = time.Duration(*config.TimeoutMillis) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	output, err := host.Command{Args: command, Env: env}.Run(ctx)
	failure, exited := errors.AsType[*exec.ExitError](err)
	if err != nil && !exited {
		return "", err
	}

	answer, err := parseProgramAnswer(output.Stdout)
	switch {
	case err == nil && !answer.Success:
		return "", credential.Errorf(credential.NoCredentials, "%s gave no subject token: %s", program, googleError{
			answer.Code, answer.Message,
		}).WithHint(runItHint)
	case exited:
		return "", credential.Errorf(credential.NoCredentials, "%s failed with %w", program, failure).
			WithHint(runItHint)
	case err != nil:
		return "", credential.Errorf(credential.Malformed, "the output of %s %w", program, err).WithHint(runItHint)
	case answer.Expiry != 0 && answer.Expiry <= time.Now().Unix():
		return "", credential.Errorf(credential.NoCredentials, "%s gave a subject token that has expired", program).
			WithHint(runItHint)
	}
	return answer.token(), nil
}

type programAnswer struct {
	Version int    `json:"version"`
	Success bool   `json:"success"`
	IDToken string `json:"id_token"`
	SAML    string `json:"saml_response"`
	Expiry  int64  `json:"expiration_time"`
	Type    string `json:"token_type"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (a programAnswer) token() string {
	if a.Type == "urn:ietf:params:oauth:token-type:saml2" {
		return a.SAML
	}
	return a.IDToken
}

func parseProgramAnswer(data []byte) (answer programAnswer, err error) {
	switch {
	case json.Unmarshal(data, &answer) != nil || answer.Version != 1:
		err = errors.New("is not version 1 of Google's JSON for executable-sourced credentials")
	case answer.Success && answer.token() == "":
		err = errors.New("has no token of its stated token_type")
	case !answer.Success && cmp.Or(answer.Code, answer.Message) == "":
		err = errors.New("reports a failure without a code or a message")
	}
	return answer, err
}
