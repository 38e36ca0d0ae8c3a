package failure

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	logVersion  = 1
	currentName = "failures.log"
	olderName   = "failures.log.1"
	rotateAt    = 64 << 10
	longestText = 2000
)

// Entry is one line of the log.
type Entry struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Command string    `json:"command"`
	Code    int       `json:"code"`
	Message string    `json:"message"`
	Hint    string    `json:"hint,omitempty"`
}

// IsHidden reports whether a plugin call's error may never be seen: stderr is not a terminal, and a program, not a
// person, ran kubetoken.
func IsHidden() bool {
	return !term.IsTerminal(int(os.Stderr.Fd())) &&
		(!term.IsTerminal(int(os.Stdin.Fd())) || os.Getenv(source.ExecInfoVariable) != "")
}

// Log records the redacted error for `kubetoken doctor`, because Terraform and Argo CD hide a plugin's stderr. It
// ignores a log that cannot be written.
func Log(home, command string, failure error) {
	line, err := json.Marshal(Entry{
		Version: logVersion, Time: time.Now().UTC().Truncate(time.Second), Command: clip(command),
		Code: int(credential.KindOf(failure)), Message: clip(failure.Error()), Hint: clip(credential.HintOf(failure)),
	})
	if err != nil || os.MkdirAll(home, 0o700) != nil {
		return
	}
	path := filepath.Join(home, currentName)
	if info, err := os.Lstat(path); err == nil && info.Size() > rotateAt {
		_ = os.Rename(path, filepath.Join(home, olderName))
	}
	f, err := host.OpenPrivate(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return
	}
	defer f.Close()
	// A single write keeps concurrent callers from interleaving. The leading newline ends a partly written line.
	_, _ = f.Write(append([]byte("\n"), line...))
}

func clip(text string) string {
	text = redact.String(text)
	if len(text) > longestText {
		return strings.ToValidUTF8(text[:longestText], "") + "…"
	}
	return text
}

// Recent returns the entries, oldest first, and skips what it cannot read.
func Recent(home string) []Entry {
	var entries []Entry
	for _, name := range []string{olderName, currentName} {
		data, _ := host.ReadPrivate(filepath.Join(home, name), 64*rotateAt)
		for line := range bytes.Lines(data) {
			var entry Entry
			if json.Unmarshal(line, &entry) == nil && entry.Version == logVersion {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}
