package cache

import (
	"cmp"
	"context"

	"github.com/kubetoken/kubetoken/internal/callctx"
)

// fetchUnderLock returns an entry that ctx does not reject: this caller's own, or that of one which it waited for.
func (c *Cache) fetchUnderLock(
	ctx context.Context,
	key Key,
	fetch func(context.Context) (record, error),
) (Entry, error) {
	w := c.queueFor(ctx, key)
	defer w.leave()
	var entry Entry
	run := func(ctx context.Context) error {
		r, err := fetch(ctx)
		if entry = r.entry(); err == nil && !c.store(w.name, r) {
			w.releaseWaiters()
		}
		return err
	}
	usable := func() (record, bool) {
		r := c.read(w.name)
		return r, r.fresh() && !r.rejected(ctx)
	}
	var parallelErr error
	for w.poll(ctx) {
		if r, ok := usable(); ok {
			c.log.Debug("cache hit", "entry", key.Label, "expires", r.Expiry)
			return r.entry(), nil
		}
		if err := w.holdersFailure(); err != nil {
			return Entry{}, err
		}
		var err error
		switch {
		case w.lockless || w.checkReleased(ctx):
			w.leave()
			err = run(ctx)
		case w.lock.Locked():
			err = w.hold(ctx, true, run)
		case w.mayFetchInParallel():
			parallelErr = w.fetchInParallel(ctx, run, func() bool {
				w.checkReleased(ctx)
				_, ok := usable()
				return ok
			})
			if parallelErr != nil {
				// The holder may succeed yet.
				continue
			}
		default:
			continue
		}
		return entry, err
	}
	return Entry{}, cmp.Or(parallelErr, w.timedOut(ctx))
}

// changeUnderLock runs change after the callers before it have run theirs.
func (c *Cache) changeUnderLock(ctx context.Context, key Key, change func(context.Context) error) error {
	w := c.queueFor(ctx, key)
	defer w.leave()
	// Two changes to one key can differ, so a failure is shared only if the callers mark their requests as the same.
	alike := callctx.RequestOf(ctx) != ""
	for w.poll(ctx) {
		if err := w.holdersFailure(); err != nil {
			return err
		}
		switch {
		case w.lockless:
			return change(ctx)
		case w.lock.Locked():
			return w.hold(ctx, alike, change)
		case w.mayFetchInParallel():
			if err := w.fetchInParallel(ctx, change, w.tryLock); err == nil || !w.tryLock() {
				return err
			}
		}
	}
	return w.timedOut(ctx)
}
