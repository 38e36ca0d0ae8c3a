package credential

import "context"

// Terminal reaches the person at the keyboard.
type Terminal interface {
	// Tell shows instructions that the person must act on, such as a device code.
	Tell(message string)
	// Ask shows a prompt and returns the line typed in answer.
	Ask(ctx context.Context, prompt string) (string, error)
}

type terminalKey struct{}

// WithTerminal lets sources prompt through t. A nil t forbids prompts, as does a
// context without a terminal: a source that needs one fails with LoginRequired.
func WithTerminal(ctx context.Context, t Terminal) context.Context {
	return context.WithValue(ctx, terminalKey{}, t)
}

// TerminalFrom returns the context's terminal, or nil when no one may be asked.
func TerminalFrom(ctx context.Context) Terminal {
	t, _ := ctx.Value(terminalKey{}).(Terminal)
	return t
}
