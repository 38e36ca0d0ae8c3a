package auth

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/term"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// console prompts on stderr, because stdout is for the credential.
type console struct{}

func (console) Tell(message string) { fmt.Fprintln(os.Stderr, message) }

func (console) Ask(ctx context.Context, prompt string) (string, error) {
	fmt.Fprint(os.Stderr, prompt)
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		typed <- strings.TrimSpace(line)
	}()
	return awaitLine(ctx, typed)
}

func awaitLine(ctx context.Context, typed <-chan string) (string, error) {
	select {
	case line := <-typed:
		if line != "" {
			return line, nil
		}
	case <-ctx.Done():
	}
	return "", credential.Errorf(credential.LoginRequired, "the prompt got no answer").WithHint("run the command again")
}

// patientTerminal extends the call's deadline while a person logs in, and records that there was a prompt.
type patientTerminal struct {
	next     credential.Terminal
	call     context.Context
	prompted *atomic.Bool
}

func (t patientTerminal) Tell(message string) {
	t.prompted.Store(true)
	callctx.AllowLogin(t.call)
	t.next.Tell(message)
}

func (t patientTerminal) Ask(ctx context.Context, prompt string) (string, error) {
	t.prompted.Store(true)
	callctx.AllowLogin(t.call)
	defer callctx.RestartTimeout(t.call)
	return t.next.Ask(ctx, prompt)
}
