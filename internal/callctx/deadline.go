// Package callctx holds what the steps of one call share through their context: a timeout that is extended while a
// person logs in, and the credentials that were already fetched.
package callctx

import (
	"context"
	"sync"
	"time"
)

// LoginAllowance is the most that logins add to a call's timeout.
const LoginAllowance = 10 * time.Minute

type clock struct {
	timeout time.Duration
	timer   *time.Timer

	mu  sync.Mutex
	due time.Time
}

type clockKey struct{}

// WithTimeout returns a context that ends after timeout, with context.DeadlineExceeded
// as its cause. Its Deadline method reports the outer limit, allowance included.
func WithTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	outer, cancelOuter := context.WithTimeout(parent, timeout+LoginAllowance)
	ctx, cancel := context.WithCancelCause(outer)
	c := &clock{timeout: timeout, due: time.Now().Add(timeout)}
	c.timer = time.AfterFunc(timeout, func() { cancel(context.DeadlineExceeded) })
	return context.WithValue(ctx, clockKey{}, c), func() {
		c.timer.Stop()
		cancel(context.Canceled)
		cancelOuter()
	}
}

// AllowLogin extends the deadline by LoginAllowance.
func AllowLogin(ctx context.Context) { postpone(ctx, LoginAllowance) }

// RestartTimeout starts the timeout again from now.
func RestartTimeout(ctx context.Context) { postpone(ctx, 0) }

func postpone(ctx context.Context, extra time.Duration) {
	c, ok := ctx.Value(clockKey{}).(*clock)
	if !ok {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = time.Now().Add(c.timeout + extra)
	c.timer.Reset(c.timeout + extra)
}

// Timeout returns what WithTimeout was given, or 0 for a context that it did not make.
func Timeout(ctx context.Context) time.Duration {
	if c, ok := ctx.Value(clockKey{}).(*clock); ok {
		return c.timeout
	}
	return 0
}

// Remaining returns the time until ctx ends, or fallback if it has no limit.
func Remaining(ctx context.Context, fallback time.Duration) time.Duration {
	due, ok := ctx.Deadline()
	if !ok {
		return fallback
	}
	left := time.Until(due)
	if c, ok := ctx.Value(clockKey{}).(*clock); ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		left = min(left, time.Until(c.due))
	}
	return left
}

// Sleep waits for d and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return true
	}
}
