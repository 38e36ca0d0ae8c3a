package azure

import (
	"context"
	"encoding/json"
	"time"

	msalcache "github.com/AzureAD/microsoft-authentication-library-for-go/apps/cache"

	"github.com/kubetoken/kubetoken/pkg/cache"
)

const (
	sessionFormat = "session 1"
	// Entra ends a refresh token that goes unused for this long.
	sessionLife = 90 * 24 * time.Hour
)

// session is one person's account and refresh token, in the JSON that all MSAL libraries share.
type session struct{ data []byte }

// Replace treats a session that MSAL cannot read as none.
func (s *session) Replace(_ context.Context, into msalcache.Unmarshaler, _ msalcache.ReplaceHints) error {
	if s.data == nil {
		return nil
	}
	if into.Unmarshal(s.data) != nil {
		s.data = nil
	}
	return nil
}

// Export leaves out access tokens. They have entries of their own, and MSAL would hand a rejected one back.
func (s *session) Export(_ context.Context, from msalcache.Marshaler, _ msalcache.ExportHints) error {
	data, err := from.Marshal()
	if err != nil {
		return err
	}
	var sections map[string]json.RawMessage
	if err := json.Unmarshal(data, &sections); err != nil {
		return err
	}
	delete(sections, "AccessToken")
	s.data, err = json.Marshal(sections)
	return err
}

// sessionMemory is this process's copy of a session, for when the cache is off or cannot be written.
type sessionMemory struct {
	// busy is a lock whose wait can be cancelled.
	busy chan struct{}
	who  string
	data []byte
}

// withSession runs use under the session's lock, so that parallel callers share one prompt, and saves what it leaves.
func (a *aks) withSession(ctx context.Context, l *login, use func(context.Context, *session) error) error {
	store, key := a.cacheFor(l, "saved login", sessionFormat)
	select {
	case a.session.busy <- struct{}{}:
		defer func() { <-a.session.busy }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return store.Update(ctx, key, func(ctx context.Context, old cache.Entry) (cache.Entry, error) {
		saved := &session{data: old.Data}
		if saved.data == nil && a.session.who == l.who {
			saved.data = a.session.data
		}
		if err := use(ctx, saved); err != nil {
			return cache.Entry{}, err
		}
		a.session.who, a.session.data = l.who, saved.data
		return cache.Entry{Data: saved.data, Expiry: time.Now().Add(sessionLife)}, nil
	})
}
