package proxy

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// A provider that follows one request with the next does so within this time, also on a busy machine.
const followUpWindow = 5 * time.Second

// session is what the proxy remembers about one client connection. With HTTP/2 that is one provider process, so one
// Terraform run never affects the next, and a session outlasts a change of the broker's ticket.
type session struct {
	mu sync.Mutex
	// lookups holds the outcome of each Helm release's latest lookup, for followUpWindow.
	lookups map[release]*lookup
	// hidden is the latest failure that was answered with a placeholder.
	hidden error
	// groupErr is the latest failure to discover an API group.
	groupErr    error
	groupFailed time.Time
}

type sessionKey struct{}

func withSession(ctx context.Context) context.Context {
	return context.WithValue(ctx, sessionKey{}, &session{lookups: map[release]*lookup{}})
}

// sessionOf requires a request that a server from NewServer has received.
func sessionOf(req *http.Request) *session { return req.Context().Value(sessionKey{}).(*session) }
