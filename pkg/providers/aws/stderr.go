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

func (r *stderrRelay) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken += len(p); r.taken > maxStderrSize {
		return len(p), nil
	}
	if len(r.pending) == 0 {
		r.timer = time.AfterFunc(stderrDelay, r.tell)
	}
	r.pending = append(r.pending, p...)
	return len(p), nil
}

func (r *stderrRelay) tell() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text := strings.TrimSpace(redact.String(string(r.pending))); text != "" {
		r.terminal.Tell(text)
		r.told = true
	}
	r.pending = nil
}

// end reports whether any text was shown.
func (r *stderrRelay) end(failed bool) bool {
	if failed {
		r.tell()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
	}
	r.pending = nil
	return r.told
}
