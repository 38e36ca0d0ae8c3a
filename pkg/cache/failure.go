package cache

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// A failure is stored as the data of a record with no expiry, which is never served or listed.
// Its format is part of its file's name.
const (
	failureFormat = "failure 1"
	failureKept   = time.Minute
)

// failure is what a lock's holder leaves for the callers that were waiting for it.
type failure struct {
	Kind    credential.Kind `json:"kind"`
	Message string          `json:"message"`
	Hint    string          `json:"hint,omitempty"`
	Holder  circumstances   `json:"holder"`
}

// circumstances are the differences that can make a fetch fail for one caller and succeed for another.
type circumstances struct {
	Terminal bool          `json:"terminal"`
	TimeLeft time.Duration `json:"timeLeft"`
	// Setup is a hash of the request, and of the variables that decide how an issuer is reached.
	Setup string `json:"setup"`
}

func circumstancesOf(ctx context.Context) circumstances {
	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return name != "PATH" && !strings.HasSuffix(name, "_PROXY") && !strings.HasPrefix(name, "SSL_CERT_") &&
			!strings.HasSuffix(name, "_CA_BUNDLE")
	})
	slices.Sort(variables)
	return circumstances{
		Terminal: credential.TerminalFrom(ctx) != nil,
		TimeLeft: timeLeft(ctx),
		Setup:    Key{Source: callctx.RequestOf(ctx), Identity: variables}.fileName(),
	}
}

// appliesTo reports whether the waiter's own fetch would fail in the same way.
func (f failure) appliesTo(waiter circumstances) bool {
	// Retries stop short of a deadline, so any Unavailable may be due to one.
	// Callers with the same timeout differ a little, by how long they took to start.
	hadLessTime := f.Kind == credential.Unavailable && f.Holder.TimeLeft < waiter.TimeLeft-waiter.TimeLeft/10
	return f.Kind != 0 && f.Holder.Setup == waiter.Setup && (f.Holder.Terminal || !waiter.Terminal) && !hadLessTime
}

func (f failure) err() error {
	return &credential.Error{Kind: f.Kind, Err: errors.New(f.Message), Hint: f.Hint}
}

// shareFailure stores err for the waiters, unless it is specific to this caller: a usage error,
// a cancellation, or any error after the deadline other than a timeout.
func (c *Cache) shareFailure(ctx context.Context, name string, holder circumstances, err error) {
	kind := credential.KindOf(err)
	timedOut := kind == credential.Unavailable && errors.Is(context.Cause(ctx), context.DeadlineExceeded)
	if kind == credential.Usage || ((ctx.Err() != nil || errors.Is(err, context.Canceled)) && !timedOut) {
		return
	}
	data, _ := json.Marshal(failure{
		Kind: kind, Message: redact.String(err.Error()), Hint: redact.String(credential.HintOf(err)), Holder: holder,
	})
	now := time.Now()
	if c.writeUntil(helperName(name, failureFormat), record{Stored: now, Data: data}, now.Add(failureKept)) == nil {
		c.prune()
	}
}

// lastFailure returns zero values if there is none. The time only tells one failure from the next.
func (c *Cache) lastFailure(name string) (f failure, stored time.Time) {
	r := c.read(helperName(name, failureFormat))
	if json.Unmarshal(r.Data, &f) != nil {
		return failure{}, time.Time{}
	}
	return f, r.Stored
}
