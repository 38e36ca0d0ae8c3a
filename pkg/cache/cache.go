// Package cache shares slow or prompted credentials between processes.
//
// Each key is one file, readable by its owner alone and not encrypted. Reads
// take no lock. A miss takes an OS lock for that key, so parallel callers share
// one fetch, whether it succeeds or fails, and a killed holder frees it at once.
//
// The cache never fails a call: an entry that is damaged, unsafe or unreadable
// is a miss, and one that cannot be saved is still returned. A nil *Cache is
// valid, and neither reads nor stores anything.
package cache

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const minimumLife = 5 * time.Minute

// Cache is a folder of entries. It is safe for concurrent use.
type Cache struct {
	dir string
	log *slog.Logger
}

// New returns the cache in dir, which is created when first written. The
// logger, which may be nil, logs hits, misses and errors at debug level.
func New(dir string, logger *slog.Logger) *Cache {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	return &Cache{dir: dir, log: logger}
}

// Key names an entry.
type Key struct {
	// Source is the name of the source that owns the entry.
	Source string
	// Identity is everything that decides the value: who is calling, with what credential,
	// from which issuer, and for what. It may hold secrets; only a hash is stored.
	Identity []string
	// Label describes the entry in listings. It is stored as it is and is no part of the key.
	Label string
}

// Entry is a cached value. One with no Expiry is never stored.
type Entry struct {
	Data   []byte
	Expiry time.Time
}

// Get returns key's entry if it has five minutes left, and otherwise stores and
// returns what fetch gives. Fetch must use the context that it is passed.
//
// If kubetoken has seen the cluster reject the entry, Get tries to replace it: at most twice a minute,
// and never with a prompt. If that fails, it returns the old entry.
//
// A caller that waited for another's fetch may get that fetch's error, with the
// same kind, text and hint but without the values that it wrapped.
func (c *Cache) Get(ctx context.Context, key Key, fetch func(context.Context) (Entry, error)) (Entry, error) {
	if c == nil {
		return fetchOncePerCall(ctx, key, fetch)
	}
	name := key.fileName()
	old := c.read(name)
	switch {
	case !old.fresh():
		c.log.Debug("cache miss", "entry", key.Label)
		return c.fetchUnderLock(ctx, key, func(ctx context.Context) (record, error) {
			entry, err := fetch(ctx)
			return newRecord(key, entry), err
		})
	case old.rejected(ctx):
		return c.replace(ctx, key, old, fetch)
	}
	c.log.Debug("cache hit", "entry", key.Label, "expires", old.Expiry)
	return old.entry(), nil
}

func fetchOncePerCall(ctx context.Context, key Key, fetch func(context.Context) (Entry, error)) (Entry, error) {
	// A source that cannot know its caller passes no key.
	if len(key.Identity) == 0 {
		return fetch(ctx)
	}
	name := key.fileName()
	if old := callctx.Recall[record](ctx, name); old.fresh() && !old.rejected(ctx) {
		return old.entry(), nil
	}
	entry, err := fetch(ctx)
	if err == nil {
		callctx.Remember(ctx, name, newRecord(key, entry))
	}
	return entry, err
}

// Credential is Get for a finished credential.
func (c *Cache) Credential(
	ctx context.Context, key Key, fetch func(context.Context) (credential.Credential, error),
) (credential.Credential, error) {
	stored, err := GetJSON(ctx, c, key, func(ctx context.Context) (storedCredential, time.Time, error) {
		cred, err := fetch(ctx)
		return storedCredential(cred), cred.Expiry, err
	})
	redact.Add(stored.Token)
	return credential.Credential(stored), err
}

// GetJSON is Get for a value that is stored as JSON until the expiry that fetch returns.
func GetJSON[T any](
	ctx context.Context, c *Cache, key Key, fetch func(context.Context) (_ T, expiry time.Time, _ error),
) (value T, _ error) {
	entry, err := c.Get(ctx, key, func(ctx context.Context) (Entry, error) {
		fetched, expiry, err := fetch(ctx)
		if err != nil {
			return Entry{}, err
		}
		data, err := json.Marshal(fetched)
		return Entry{Data: data, Expiry: expiry}, err
	})
	if err == nil && json.Unmarshal(entry.Data, &value) != nil {
		value, _, err = fetch(ctx)
	}
	return value, err
}

// Update runs change under key's lock and stores its result. It is for state
// that is rewritten on use, such as a refresh token. The old entry is zero when
// there is none, and a result with no Expiry removes it. An error keeps it.
//
// If the lock's holder seems stuck, change runs without the lock. Should the
// holder then finish first, that run is cancelled and change runs again.
func (c *Cache) Update(ctx context.Context, key Key, change func(ctx context.Context, old Entry) (Entry, error)) error {
	if c == nil {
		_, err := change(ctx, Entry{})
		return err
	}
	name := key.fileName()
	return c.changeUnderLock(ctx, key, func(ctx context.Context) error {
		var old Entry
		if stored := c.read(name); stored.fresh() {
			old = stored.entry()
		}
		entry, err := change(ctx, old)
		if err == nil {
			c.store(name, newRecord(key, entry))
		}
		return err
	})
}

// fresh is false for a record that was stored in the future: the clock was set back, so its expiry is unreliable.
func (r record) fresh() bool {
	return time.Until(r.Expiry) >= minimumLife && time.Until(r.Stored) < time.Minute
}
