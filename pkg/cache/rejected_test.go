package cache

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestRejectedEntryIsReplacedWithinBounds(t *testing.T) {
	c, from := setUp(t)
	expect(t.Context(), t, c, from.fetch, "1")
	first := rejectedNow(t)
	expect(first, t, c, from.fetch, "2")
	// Whoever held the first credential too gets the replacement.
	expect(first, t, c, from.fetch, "2")
	expect(rejectedNow(t), t, c, from.fetch, "3")
	expect(rejectedNow(t), t, c, from.fetch, "3")

	r := c.read(testKey.fileName())
	r.Refreshes[0] = time.Now().Add(-2 * refreshWindow)
	testkit.Must(t, c.write(testKey.fileName(), r))
	expect(rejectedNow(t), t, c, from.fetch, "4")
}

type silentTerminal struct{}

func (silentTerminal) Tell(string)                                 {}
func (silentTerminal) Ask(context.Context, string) (string, error) { return "", nil }

func TestRejectionNeverPrompts(t *testing.T) {
	c, from := setUp(t)
	expect(t.Context(), t, c, from.fetch, "1")
	ctx := credential.WithTerminal(rejectedNow(t), silentTerminal{})
	asked := false
	expect(ctx, t, c, func(ctx context.Context) (Entry, error) {
		if asked = true; credential.TerminalFrom(ctx) != nil {
			t.Error("the fetch was given a terminal")
		}
		return Entry{}, credential.Errorf(credential.LoginRequired, "a code is needed")
	}, "1")
	if !asked {
		t.Error("no replacement was tried")
	}
}

func TestFailedReplacementKeepsTheEntry(t *testing.T) {
	for _, err := range []error{
		refusal, errors.New("unforeseen"), credential.Errorf(credential.NoCredentials, "the assertion is gone"),
		credential.Errorf(credential.Malformed, "half a file"), credential.Errorf(credential.NotReady, "asleep"),
	} {
		c, from := setUp(t)
		expect(t.Context(), t, c, from.fetch, "1")
		attempts := 0
		for range 5 {
			expect(rejectedNow(t), t, c, func(context.Context) (Entry, error) {
				attempts++
				return Entry{}, err
			}, "1")
		}
		expect(t.Context(), t, c, from.fetch, "1")
		if attempts != refreshesPerWindow {
			t.Errorf("%v: five reruns made %d attempts", err, attempts)
		}
	}
}

func TestSeenRejectionReportsARefusalAndKeepsTheEntry(t *testing.T) {
	c, from := setUp(t)
	expect(t.Context(), t, c, from.fetch, "1")
	_, err := c.Get(callctx.WithSeenRejection(t.Context(), time.Now()), testKey, after(0, "", refusal))
	if !errors.Is(err, refusal) {
		t.Errorf("got %v", err)
	}
	expect(t.Context(), t, c, from.fetch, "1")
}

func TestTimeGivenToAReplacement(t *testing.T) {
	slowProgram := func([]byte) time.Duration { return 5 * time.Second }
	for name, tc := range map[string]struct {
		rejection       callctx.Rejection
		timeout, issuer time.Duration
		locked          bool
		want            string
		took            time.Duration
	}{
		"a quick issuer":  {timeout: time.Minute, issuer: time.Second, want: "new", took: time.Second},
		"a hung issuer":   {timeout: time.Minute, issuer: time.Hour, want: "1", took: 2 * time.Second},
		"a busy lock":     {timeout: time.Minute, issuer: time.Hour, locked: true, want: "1", took: 2 * time.Second},
		"a short timeout": {timeout: time.Second, issuer: time.Hour, want: "1", took: time.Second / 2},
		"a slow program": {
			rejection: callctx.Rejection{BeforeReplacing: slowProgram},
			timeout:   time.Minute, issuer: 6 * time.Second, want: "new", took: 6 * time.Second,
		},
		"a 401 that was seen": {
			rejection: callctx.Rejection{Seen: true},
			timeout:   time.Minute, issuer: 20 * time.Second, want: "new", took: 20 * time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, from := setUp(t)
				expect(t.Context(), t, c, from.fetch, "1")
				if tc.locked {
					holder := c.queueFor(t.Context(), testKey)
					holder.tryLock()
					defer holder.leave()
				}
				began := time.Now()
				tc.rejection.HandedOut = began
				ctx := callctx.WithRejection(within(t, tc.timeout), tc.rejection)
				expect(ctx, t, c, after(tc.issuer, "new", nil), tc.want)
				if took := time.Since(began); took != tc.took {
					t.Errorf("took %s, want %s", took, tc.took)
				}
				expect(t.Context(), t, c, nil, tc.want)
			})
		})
	}
}

func TestFailedReplacementDoesNotUndoAClear(t *testing.T) {
	c, from := setUp(t)
	expect(t.Context(), t, c, from.fetch, "1")
	expect(rejectedNow(t), t, c, func(context.Context) (Entry, error) {
		return Entry{}, errors.Join(refusal, c.Clear())
	}, "1")
	expect(t.Context(), t, c, from.fetch, "2")
}

// rejectedNow is the context of a call that follows a 401.
func rejectedNow(t *testing.T) context.Context {
	return callctx.WithRejection(t.Context(), callctx.Rejection{HandedOut: time.Now()})
}
