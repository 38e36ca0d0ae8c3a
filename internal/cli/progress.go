package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// progressLine is a status line on the terminal that each update overwrites. It is also the Terminal for concurrent
// logins, and makes them prompt one at a time.
type progressLine struct {
	person  credential.Terminal
	visible bool

	mu    sync.Mutex
	width int
}

// withProgress shows progress only if stderr is a terminal and --debug is off.
func withProgress(ctx context.Context, logging bool) (context.Context, *progressLine) {
	line := &progressLine{
		person: credential.TerminalFrom(ctx), visible: !logging && term.IsTerminal(int(os.Stderr.Fd())),
	}
	if line.person != nil {
		ctx = credential.WithTerminal(ctx, line)
	}
	return ctx, line
}

// show does nothing while a prompt is using the terminal.
func (p *progressLine) show(text string) {
	if p.mu.TryLock() {
		defer p.mu.Unlock()
		p.write("kubetoken: " + text)
	}
}

func (p *progressLine) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.write("")
}

// write erases the old line with spaces, which also works on consoles without escape codes.
func (p *progressLine) write(text string) {
	if p.visible && p.width+len(text) > 0 {
		fmt.Fprintf(os.Stderr, "\r%s\r%s", strings.Repeat(" ", p.width), text)
		p.width = len(text)
	}
}

func (p *progressLine) Tell(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.write("")
	p.person.Tell(message)
}

func (p *progressLine) Ask(ctx context.Context, prompt string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.write("")
	return p.person.Ask(ctx, prompt)
}
