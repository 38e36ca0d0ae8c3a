package credential

import (
	"context"
	"errors"
	"fmt"
)

// Kind sorts failures by what the user must do. Its value is kubetoken's exit code
// for that failure.
type Kind int

// The kinds of failure.
const (
	Unexpected    Kind = 1  // none of the others
	Usage         Kind = 2  // the options are wrong
	NoCredentials Kind = 10 // no usable credentials were found
	LoginRequired Kind = 11 // an interactive login is needed
	Denied        Kind = 12 // access was denied for this identity
	NotFound      Kind = 13 // the cluster or Secret does not exist
	NotReady      Kind = 14 // the cluster is not ready, or is stopped or hibernated
	Unavailable   Kind = 15 // network error, throttling or timeout
	Malformed     Kind = 16 // a file or Secret is malformed, unsafe or too large
)

// Error is a failure with its kind and the next step.
type Error struct {
	Kind Kind
	// Err says what failed, and for which identity and cluster.
	Err error
	// Hint says what to do next. It may be empty.
	Hint string
}

// Errorf formats an Error as fmt.Errorf would.
func Errorf(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Err: fmt.Errorf(format, args...)}
}

// WithHint returns a copy of e with the next step set.
func (e *Error) WithHint(format string, args ...any) *Error {
	return &Error{Kind: e.Kind, Err: e.Err, Hint: fmt.Sprintf(format, args...)}
}

// Error returns what failed, without the hint.
func (e *Error) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// KindOf returns the kind of the outermost Error in err's chain. Without one,
// an ended context is Unavailable and anything else Unexpected. It is 0 for nil.
func KindOf(err error) Kind {
	if err == nil {
		return 0
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return Unavailable
	}
	return Unexpected
}

// HintOf returns the outermost hint in err's chain, or "".
func HintOf(err error) string {
	for {
		e, ok := errors.AsType[*Error](err)
		if !ok {
			return ""
		}
		if e.Hint != "" {
			return e.Hint
		}
		err = e.Err
	}
}
