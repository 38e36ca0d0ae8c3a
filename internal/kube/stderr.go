package kube

import (
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	keptStderr     = 64 << 10
	longestSummary = 400

	ownPrefix  = "kubetoken: "
	hintPrefix = ownPrefix + "hint: "
)

// pluginStderr keeps a plugin's stderr for the error message. At a terminal
// it is also shown at once, because it may hold login instructions.
type pluginStderr struct {
	terminal credential.Terminal
	text     []byte
	told     bool
}

func (s *pluginStderr) Write(p []byte) (int, error) {
	if len(s.text) >= keptStderr {
		return len(p), nil
	}
	s.text = append(s.text, p...)
	// A nested kubetoken's failure is reported once, by this process.
	if message := strings.TrimRight(string(p), "\r\n"); s.terminal != nil && message != "" &&
		!strings.HasPrefix(message, ownPrefix) {
		s.terminal.Tell(redact.String(message))
		s.told = true
	}
	return len(p), nil
}

// summary returns the end of the text, redacted, as a suffix for a message.
func (s *pluginStderr) summary() string {
	text := redact.Line(string(s.text))
	if text == "" || s.told || len(s.text) >= keptStderr {
		return ""
	}
	if extra := len(text) - longestSummary; extra > 0 {
		text = "..." + strings.ToValidUTF8(text[extra:], "")
	}
	return ": " + text
}

// failure keeps the exit code, message and hint of a nested kubetoken.
func (s *pluginStderr) failure(command string, code int) error {
	var message, hint string
	for line := range strings.Lines(redact.String(string(s.text))) {
		if rest, ok := strings.CutPrefix(line, hintPrefix); ok {
			hint = strings.TrimSpace(rest)
		} else if rest, ok := strings.CutPrefix(line, ownPrefix); ok {
			message = strings.TrimSpace(rest)
		}
	}
	if message == "" || code <= 0 {
		return credential.Errorf(credential.NoCredentials, "its plugin %s failed with exit code %d%s", command,
			code, s.summary()).
			WithHint("see whether kubectl works in that context")
	}
	kind := credential.Kind(code)
	// NotFound would claim that the target cluster is gone, and Terraform could then remove its objects from the state.
	if kind == credential.NotFound {
		kind = credential.NoCredentials
	}
	return credential.Errorf(kind, "%s", message).WithHint("%s", hint)
}
