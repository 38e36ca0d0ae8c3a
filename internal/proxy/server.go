package proxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/source"
)

// NewServer returns a server with the limits that suit watches and upgrades. Requests end when ctx does.
func NewServer(ctx context.Context, handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: discardLog, ReadHeaderTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context { return withSession(ctx) },
	}
}

// Private is a Proxy on a loopback port of its own, whose certificate and token live in memory only.
type Private struct {
	// URL, CA and Token are what its one client needs. CA is PEM.
	URL   string
	CA    []byte
	Token string

	proxy  *Proxy
	server *http.Server
	served chan struct{}
	// requests is read-locked by each request in progress.
	requests sync.RWMutex
}

// Listen serves p until Close, which closes p too.
func Listen(p *Proxy) (*Private, error) {
	pem, err := NewCertificate("kubetoken")
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(pem, pem)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Private{
		URL: URL(listener.Addr().String(), ""), CA: CAOf(pair), Token: source.TicketPrefix + rand.Text() + rand.Text(),
		proxy: p, served: make(chan struct{}),
	}
	s.server = NewServer(p.ctx, http.HandlerFunc(s.serve))
	go func() {
		defer close(s.served)
		_ = s.server.Serve(tls.NewListener(listener, TLSConfig(pair)))
	}()
	return s, nil
}

func (s *Private) serve(w http.ResponseWriter, r *http.Request) {
	s.requests.RLock()
	defer s.requests.RUnlock()
	token, ok := Guard(w, r)
	switch {
	case !ok:
	case subtle.ConstantTimeCompare([]byte(token), []byte(s.Token)) != 1:
		Unauthorized(w, r, "the request lacks this connection's token; remove any other token from the client")
	default:
		// The kubectl provider keeps each answer in ~/.kube/http-cache, under a URL that no later run uses.
		if fromTerraform(r) {
			w.Header().Set("Cache-Control", "no-store")
		}
		s.proxy.ServeHTTP(w, r)
	}
}

// Close ends every request. Once it returns, OnFailure is called no more.
func (s *Private) Close() {
	_ = s.server.Close()
	s.proxy.Close()
	<-s.served
	s.requests.Lock()
	defer s.requests.Unlock()
	s.proxy.config.OnFailure = nil
	s.removeDiscoveryCache()
}

// removeDiscoveryCache deletes the folder that the kubectl provider makes for this run's address.
func (s *Private) removeDiscoveryCache() {
	if home, err := os.UserHomeDir(); err == nil {
		folder := strings.ReplaceAll(strings.TrimPrefix(s.URL, "https://"), ":", "_")
		_ = os.RemoveAll(filepath.Join(home, ".kube", "cache", "discovery", folder))
	}
}
