package callctx

import (
	"context"
	"time"
)

// Rejection asks the cache to replace what it handed out earlier. It is zero when nothing was rejected.
type Rejection struct {
	HandedOut time.Time
	// Seen means that this program received the 401 itself, so a replacement may take the whole timeout. Otherwise the
	// rejection is a guess, and the replacement gets only a short attempt.
	Seen bool
	// BeforeReplacing, if set, is shown the entry that is about to be replaced, and
	// returns how much longer than usual the attempt needs.
	BeforeReplacing func(old []byte) time.Duration
}

type rejectionKey struct{}

// WithRejection replaces any rejection that ctx holds.
func WithRejection(ctx context.Context, r Rejection) context.Context {
	return context.WithValue(ctx, rejectionKey{}, r)
}

// WithSeenRejection says that a server answered 401 to the credential handed out at that time, unless that is zero.
func WithSeenRejection(ctx context.Context, handedOut time.Time) context.Context {
	return WithRejection(ctx, Rejection{HandedOut: handedOut, Seen: !handedOut.IsZero()})
}

// RejectionOf returns what WithRejection was given.
func RejectionOf(ctx context.Context) Rejection {
	r, _ := ctx.Value(rejectionKey{}).(Rejection)
	return r
}
