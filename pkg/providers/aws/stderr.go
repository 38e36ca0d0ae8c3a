package aws

import (
	"strings"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	maxStderrSize = 64 << 10
	// A program that keeps running for this long after it wrote to stderr is probably waiting for input.
	stderrDelay = time.Second
)

// stderrRelay shows a credential_process's stderr on the terminal and nowhere else, because it may contain secrets. It
// buffers the text until the program fails or waits, so that a quick success prints nothing.
type stderrRelay struct {
	terminal credential.Terminal

	mu      sync.Mutex
	pending []byte
	taken   int
	timer   *time.Timer
	told    bool
}

func (a *stderrRelay) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.taken += len(p); a.taken > maxStderrSize {
		return len(p), nil
	}
	if len(a.pending) == 0 {
		a.timer = time.AfterFunc(stderrDelay, a.tell)
	}
	a.pending = append(a.pending, p...)
	return len(p), nil
}

func (a *stderrRelay) tell() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if text := strings.TrimSpace(redact.String(string(a.pending))); text != "" {
		a.terminal.Tell(text)
		a.told = true
	}
	a.pending = nil
}

// end reports whether any text was shown.
func (a *stderrRelay) end(failed bool) bool {
	if failed {
		a.tell()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
	}
	a.pending = nil
	return a.told
}
