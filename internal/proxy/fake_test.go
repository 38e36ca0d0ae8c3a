package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const timeout = 30 * time.Second

// world is a cloud and its clusters, in memory, so that synctest can run the proxy's clock.
type world struct {
	*Proxy
	t *testing.T

	lock sync.Mutex
	state
}

type state struct {
	// address is where the cloud says the cluster is. A host in down refuses connections.
	address, down      string
	proxyURL           string
	delay, life        time.Duration
	locateErr, mintErr error
	// Tokens are numbered, and the cluster refuses those up to revoked.
	revoked int
	// A host in refusing takes no token.
	refusing string
	// statusOf, if set, decides each answer. A status of 0 breaks the request off.
	statusOf func(path string) int
	// cluster, if set, writes each answer. If it deletes auditHeader it stands for a gateway.
	cluster http.HandlerFunc

	lookups, mints, sent int
	rejections           []time.Time
	failures             []error
}

func inWorld(t *testing.T, config Config, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, state: state{address: "first", delay: 50 * time.Millisecond, life: time.Hour}}
		config.Label, config.Backend, config.Timeout = "eks prod", w, timeout
		config.OnFailure = func(err error) {
			w.set(func(s *state) { s.failures = append(s.failures, err) })
		}
		w.Proxy = New(t.Context(), config)
		w.connect = func(target kube.Target, _ credential.Credential) (*upstream, error) {
			return &upstream{
				target: target, server: &url.URL{Scheme: "https", Host: target.Server}, pooled: w, closeIdle: func() {},
			}, nil
		}
		w.checkSilent = func(_ context.Context, target kube.Target) error {
			if down := w.now().down; down == "" || !strings.Contains(target.Server, down) {
				return errors.New("it still answers")
			}
			return nil
		}
		// The bubble fails the test if a goroutine outlives this.
		defer w.Close()
		test(t, w)
	})
}

// set changes the state, and returns the result.
func (w *world) set(change func(*state)) state {
	w.lock.Lock()
	defer w.lock.Unlock()
	change(&w.state)
	return w.state
}

func (w *world) now() state { return w.set(func(*state) {}) }

func (w *world) Locate(ctx context.Context) (kube.Target, error) {
	s := w.set(func(s *state) { s.lookups++ })
	if !callctx.Sleep(ctx, s.delay) {
		return kube.Target{}, ctx.Err()
	}
	cluster := credential.Cluster{Server: s.address, ProxyURL: s.proxyURL}
	return kube.Target{Cluster: cluster, OtherAddresses: []string{"private.example"}}, s.locateErr
}

func (*world) Principal(context.Context) string { return "alice" }

func (w *world) Mint(_ context.Context, rejected time.Time) (credential.Credential, error) {
	time.Sleep(time.Millisecond)
	s := w.set(func(s *state) {
		if s.mints++; !rejected.IsZero() {
			s.rejections = append(s.rejections, rejected)
		}
	})
	return credential.Credential{Token: fmt.Sprint(s.mints), Expiry: time.Now().Add(s.life)}, s.mintErr
}

// RoundTrip answers with the host and the token that it was sent.
func (w *world) RoundTrip(req *http.Request) (*http.Response, error) {
	time.Sleep(time.Millisecond)
	s := w.set(func(s *state) { s.sent++ })
	if req.URL.Host == s.down {
		return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	}
	var token int
	_, _ = fmt.Sscanf(req.Header.Get("Authorization"), "Bearer %d", &token)
	answer := httptest.NewRecorder()
	answer.Header().Set(auditHeader, "1")
	if s.cluster != nil {
		s.cluster(answer, req)
		return answer.Result(), req.Context().Err()
	}
	if s.statusOf != nil {
		if answer.Code = s.statusOf(req.URL.Path); answer.Code == 0 {
			return nil, errors.New("stream reset")
		}
		return answer.Result(), nil
	}
	if token <= s.revoked || req.URL.Host == s.refusing || strings.HasPrefix(req.URL.Path, "/apis/broken") {
		answer.WriteHeader(http.StatusUnauthorized)
	}
	fmt.Fprint(answer, req.URL.Host, " ", token)
	return answer.Result(), nil
}

// client is one program, with a connection of its own.
type client struct {
	*world
	agent string
	ctx   context.Context
}

func (w *world) client(agent string) client { return client{w, agent, withSession(w.t.Context())} }

func (c client) send(method, path string) *httptest.ResponseRecorder {
	req, answer := httptest.NewRequestWithContext(c.ctx, method, path, nil), httptest.NewRecorder()
	req.Header.Set("User-Agent", c.agent)
	c.ServeHTTP(answer, req)
	return answer
}

// expect makes one request, and returns how long it took.
func (c client) expect(method, path string, status int, text string) time.Duration {
	c.t.Helper()
	began := time.Now()
	if answer := c.send(method, path); answer.Code != status || !strings.Contains(answer.Body.String(), text) {
		c.t.Errorf("%s %s: got %d %s, want %d with %q", method, path, answer.Code, answer.Body, status, text)
	}
	return time.Since(began)
}

func (w *world) expect(method, path string, status int, text string) time.Duration {
	w.t.Helper()
	return w.client(kubectl).expect(method, path, status, text)
}

func (w *world) serve(cluster http.HandlerFunc) { w.set(func(s *state) { s.cluster = cluster }) }

// reply answers every request alike, except that the server is always ready.
func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" {
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
}

// unaudited answers as a gateway does, or as one that strips the API server's header.
func unaudited(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Del(auditHeader)
		next(w, r)
	}
}

// The User-Agent headers of real programs.
const (
	kubectl          = "kubectl/v1.34.0 (linux/amd64) kubernetes/f28b4c9"
	helmCLI          = "Helm/4.2.0"
	helm2            = "terraform-provider-helm_v2.17.0/v0.0.0 (linux/amd64) kubernetes/$Format"
	helm3            = "terraform-provider-helm_v3.1.2/v0.0.0 (linux/amd64) kubernetes/$Format"
	kubectlProvider  = "HashiCorp/1.0 Terraform/1.15.5"
	manifestResource = "terraform-provider-kubernetes_v3.1.0/v0.0.0 (linux/amd64) kubernetes/$Format"
)

func (w *world) get(status int, text string) time.Duration {
	w.t.Helper()
	return w.expect(http.MethodGet, "/api", status, text)
}

func (w *world) concurrently(status int, text string) {
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() { w.get(status, text) })
	}
	group.Wait()
}

func (w *world) expectAsked(lookups, mints int) {
	w.t.Helper()
	if s := w.now(); s.lookups != lookups || s.mints != mints {
		w.t.Errorf("%d lookups and %d mints, want %d and %d", s.lookups, s.mints, lookups, mints)
	}
}

func failure(kind credential.Kind) error { return credential.Errorf(kind, "the cloud says %d", kind) }
