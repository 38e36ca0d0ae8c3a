package cache

import (
	"context"
	"slices"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// Some clients rerun plugins freely, which looks like a rejection each time.
	refreshesPerWindow = 2
	refreshWindow      = time.Minute
	// guessLimit is the time limit for replacing an entry whose rejection is only suspected.
	guessLimit = 2 * time.Second
)

// rejected reports whether ctx says that the cluster refused this entry, and the entry may be replaced now.
func (r record) rejected(ctx context.Context) bool {
	handedOut := callctx.RejectionOf(ctx).HandedOut
	return !handedOut.IsZero() && !r.Stored.After(handedOut) && len(r.recentRefreshes()) < refreshesPerWindow
}

func (r record) recentRefreshes() []time.Time {
	return slices.DeleteFunc(slices.Clone(r.Refreshes), func(t time.Time) bool {
		return time.Since(t).Abs() > refreshWindow
	})
}

func (c *Cache) replace(
	ctx context.Context, key Key, old record, fetch func(context.Context) (Entry, error),
) (Entry, error) {
	c.log.Debug("replacing a rejected cache entry", "entry", key.Label)
	rejection, limit := callctx.RejectionOf(ctx), guessLimit
	if rejection.BeforeReplacing != nil {
		limit += rejection.BeforeReplacing(old.Data)
	}
	if !rejection.Seen {
		var cancel context.CancelFunc
		// The call needs time of its own afterwards.
		ctx, cancel = context.WithTimeout(ctx, min(limit, callctx.Remaining(ctx, 2*limit)/2))
		defer cancel()
	}
	name := key.fileName()
	entry, err := c.fetchUnderLock(credential.WithTerminal(ctx, nil), key, func(ctx context.Context) (record, error) {
		entry, err := fetch(ctx)
		current, next := c.read(name), newRecord(key, entry)
		next.Refreshes = append(current.recentRefreshes(), time.Now())
		if err != nil && current.Stored.Equal(old.Stored) {
			// A failed attempt counts too. If that cannot be noted, the entry stays as it is.
			current.Refreshes = next.Refreshes
			_ = c.write(name, current)
		}
		return next, err
	})
	// If the cluster is known to have rejected the entry, the issuer's error is more useful than another 401.
	kind := credential.KindOf(err)
	if err == nil || (rejection.Seen && kind != credential.LoginRequired && kind != credential.Unavailable) {
		return entry, err
	}
	c.log.Debug("keeping the entry", "entry", key.Label, "reason", err)
	return old.entry(), nil
}
