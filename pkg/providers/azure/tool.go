package azure

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// longestAdvice leaves room for a claims challenge.
const longestAdvice = 1024

// tool is az or azd. They are run here because azidentity runs them through a shell and keeps output without limit.
type tool struct {
	name, configVariable     string
	loginCommand, tenantFlag string
	// tenant, which may be empty, and scope are what this run asks for.
	tenant, scope string
}

// token runs the tool with args. It fails unless sameAccount is still true afterwards, so that one account's token is
// never cached under the name of another account.
func (t tool) token(ctx context.Context, args []string, sameAccount func() bool) (credential.Credential, error) {
	out, err := t.run(ctx, args)
	if err == nil && !sameAccount() {
		err = credential.Errorf(credential.Unavailable, "the account changed while the token was being fetched").
			WithHint("run the command again")
	}
	return parseToolToken(out), err
}

// parseToolToken reads az's or azd's output. It returns the zero credential for output that holds no token.
func parseToolToken(out []byte) credential.Credential {
	var body struct {
		AccessToken, Token, ExpiresOn string
		Unix                          int64 `json:"expires_on"`
	}
	if json.Unmarshal(out, &body) != nil {
		return credential.Credential{}
	}
	expiry, err := time.Parse(time.RFC3339, body.ExpiresOn)
	if body.Unix != 0 {
		expiry = time.Unix(body.Unix, 0)
	} else if err != nil {
		// Before version 2.54, az prints only a local time.
		expiry, _ = time.ParseInLocation(time.DateTime, body.ExpiresOn, time.Local)
	}
	return credential.Credential{Token: cmp.Or(body.AccessToken, body.Token), Expiry: expiry}
}

// run returns the tool's output. On Windows az is a batch file, so args must hold nothing that cmd.exe reads.
func (t tool) run(ctx context.Context, args []string) ([]byte, error) {
	path, err := exec.LookPath(t.name)
	if err != nil {
		return nil, credential.Errorf(credential.NoCredentials, "%s is not on PATH", t.name).
			WithHint("install it and run `%s`, or choose another --login, such as spn with ARM_CLIENT_SECRET",
				t.loginCommand)
	}
	// Both tools read settings from the working folder, which may be an untrusted checkout.
	command := host.Command{Args: append([]string{path}, args...), Dir: filepath.Dir(path), Name: t.name}
	if source.Variable(t.configVariable).Given() {
		command.Env = []string{t.configVariable + "=" + configFolder(t.configVariable, "")}
	}
	output, err := command.Run(ctx)
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = t.explain(err, string(output.Stderr))
	}
	if err != nil {
		return nil, err
	}
	// Wrappers and old versions print notices before the JSON.
	out := output.Stdout
	return out[max(bytes.IndexByte(out, '{'), 0):], nil
}

func (t tool) explain(err error, stderr string) error {
	mentions := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(stderr, text) })
	}
	message := detail(errorLine(stderr))
	// A warning before the error may have a code of its own.
	code := cmp.Or(aadstsCode(message), aadstsCode(stderr))
	if code != aadstsCode(message) {
		message += " (AADSTS" + code + ")"
	}
	// az appends its advice to log in to nearly every refusal, so the code decides.
	switch advice := adviceFor(code); {
	case code == "700024":
		return credential.Errorf(credential.Denied, "%s logged in with an OIDC token that has expired%s",
			t.name, message).
			WithHint("let kubetoken ask the pipeline for a new one: give --client-id and --tenant-id, with " +
				"--login workloadidentity in GitHub Actions or --login azurepipelines in Azure DevOps; " +
				"a plain `kubetoken aks` does it with ARM_USE_OIDC=true")
	case advice.kind == credential.LoginRequired,
		advice.kind == 0 && mentions("Status_InteractionRequired", "interaction_required"):
		return credential.Errorf(credential.LoginRequired, "%s needs a login%s", t.name, message).
			WithHint("run `%s`", t.loginLine(stderr))
	case code != "":
		return credential.Errorf(cmp.Or(advice.kind, credential.Denied), "%s was refused%s", t.name, message).
			WithHint("%s", advice.hint)
	case mentions("ConnectionError", "Max retries exceeded", "dial tcp", "timed out"):
		return credential.Errorf(credential.Unavailable, "%s cannot reach Entra%s", t.name, message).
			WithHint("check the network and the proxy variables")
	case mentions(t.loginCommand, "not logged in"):
		t.scope = ""
		return credential.Errorf(credential.LoginRequired, "%s needs a login%s", t.name, message).
			WithHint("run `%s`", t.loginLine(stderr))
	}
	return credential.Errorf(credential.NoCredentials, "%s failed (%w)%s", t.name, err, message).
		WithHint("check its account, or run `%s`", t.loginCommand)
}

// loginLine returns the login command to suggest. A plain login is often not enough, because MFA applies to one tenant
// and a policy may apply to one resource. The arguments come from the tool's own advice if it gives any.
func (t tool) loginLine(stderr string) string {
	_, advised, _ := strings.Cut(stderr, "\n"+t.loginCommand+" ")
	advised, _, _ = strings.Cut(advised, "\n")
	line := t.loginCommand
	for _, argument := range []struct{ flag, fallback string }{
		{t.tenantFlag, t.tenant}, {"--scope", t.scope}, {"--claims-challenge", ""},
	} {
		value := strings.Trim(flagValue(strings.Fields(advised), argument.flag), `"`)
		// The line gets pasted into a shell.
		if value == "" || len(value) > longestAdvice || !web.IsPlainName(value, "-._:/+=") {
			value = argument.fallback
		}
		if value != "" {
			line += " " + argument.flag + " " + value
		}
	}
	return line
}

// flagValue returns the last value that args give a flag, or "".
func flagValue(args []string, flag string) (value string) {
	for i, arg := range args {
		if joined, ok := strings.CutPrefix(arg, flag+"="); ok {
			value = joined
		} else if arg == flag && i+1 < len(args) {
			value = args[i+1]
		}
	}
	return value
}

// errorLine picks the tool's own message out of warnings and tracebacks. azd wraps it in JSON.
func errorLine(stderr string) string {
	for line := range strings.Lines(stderr) {
		var wrapped struct {
			Error string
			Data  struct{ Message string }
		}
		if json.Unmarshal([]byte(line), &wrapped) == nil {
			if wrapped.Error != "" {
				return wrapped.Error
			}
			line = wrapped.Data.Message
		}
		if message, ok := strings.CutPrefix(strings.TrimSpace(line), "ERROR: "); ok {
			return message
		}
	}
	return ""
}
