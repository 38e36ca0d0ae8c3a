package faultinjection

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// gateway stands in front of the real API server. It records each request, and injects the faults.
type gateway struct {
	url string
	ca  *testkit.CA
	// A route may set these before the first request.
	stripsAuditID bool
	rewrite       func(*http.Request)

	namespace string
	apiServer http.Handler

	mu        sync.Mutex
	exchanges []*exchange
	injection *injection
}

// exchange is one request, and what became of it.
type exchange struct {
	// kind is the method and the path, as in GET-secrets. name adds which one of its kind this is: GET-secrets@2.
	kind, name string
	write      bool
	faulted    bool
	// status is the API server's answer, or 0 if the request did not reach the API server.
	status int
}

func (e exchange) String() string {
	text := e.name
	if e.faulted {
		text += ":FAULT"
	}
	if e.status != 0 {
		text += fmt.Sprint(":", e.status)
	}
	return text
}

// changedCluster reports whether the API server carried out a write.
func (e exchange) changedCluster() bool { return e.write && e.status/100 == 2 }

// injection is a fault that waits for its first request, or has begun.
type injection struct {
	first string
	// timeout is kubetoken's.
	timeout time.Duration
	span    *span
	answer  testkit.Interceptor

	// These are set from the first request on.
	kind  string
	began time.Time
	count int
}

type contextKey int

const (
	connectionKey contextKey = iota
	exchangeKey
)

// newGateway passes a request on as the administrator if accepts likes its token. If not, the API server sends a 401.
func newGateway(t testing.TB, cluster *testkit.Cluster, namespace string, accepts func(token string) bool) *gateway {
	g := &gateway{ca: testkit.NewCA(), namespace: namespace}
	target, err := url.Parse(cluster.URL)
	testkit.Must(t, err)
	quiet := log.New(io.Discard, "", 0)
	g.apiServer = &httputil.ReverseProxy{
		Transport: cluster.Client.Transport, ErrorLog: quiet,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			// The record must show a write that the API server carried out, even if the client has gone by then.
			r.Out = r.Out.WithContext(context.WithoutCancel(r.Out.Context()))
			if g.rewrite != nil {
				g.rewrite(r.Out)
			}
			if accepts(strings.TrimPrefix(r.In.Header.Get("Authorization"), "Bearer ")) {
				r.Out.Header.Set("Authorization", "Bearer "+cluster.AdminToken)
			}
		},
		ModifyResponse: func(resp *http.Response) error {
			if g.stripsAuditID {
				resp.Header.Del("Audit-Id")
			}
			g.mu.Lock()
			defer g.mu.Unlock()
			resp.Request.Context().Value(exchangeKey).(*exchange).status = resp.StatusCode
			return nil
		},
	}

	server := httptest.NewUnstartedServer(g)
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{g.ca.Server(testkit.PrivateHost).TLS()},
		NextProtos:   []string{"h2", "http/1.1"},
	}
	server.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey, conn.(*tls.Conn).NetConn())
	}
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	g.url = server.URL
	return g
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e, answer := g.record(r)
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey, e))
	if answer != nil {
		answer(w, r, g.apiServer)
		return
	}
	g.apiServer.ServeHTTP(w, r)
}

// record returns the fault's answer if the request gets one.
func (g *gateway) record(r *http.Request) (*exchange, testkit.Interceptor) {
	path := strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/"+g.namespace)
	path = strings.Replace(path, "/secrets/sh.helm.release.v1.", "/release-", 1)
	e := &exchange{kind: r.Method + strings.ReplaceAll(path, "/", "-")}
	e.write = r.Method != http.MethodGet && !strings.HasSuffix(path, "/selfsubjectaccessreviews")

	g.mu.Lock()
	defer g.mu.Unlock()
	number := 1
	for _, earlier := range g.exchanges {
		if earlier.kind == e.kind {
			number++
		}
	}
	e.name = fmt.Sprintf("%s@%d", e.kind, number)
	g.exchanges = append(g.exchanges, e)

	in := g.injection
	if in != nil && in.first == e.name {
		in.kind, in.began = e.kind, time.Now()
	}
	if in == nil || in.began.IsZero() || !in.span.covers(in, e) {
		return e, nil
	}
	in.count++
	e.faulted = true
	return e, in.answer
}

// start begins a new record, with a fault or with nil.
func (g *gateway) start(in *injection) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.exchanges, g.injection = nil, in
}

// stop lifts the fault, and returns the record.
func (g *gateway) stop() (record []exchange) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, e := range g.exchanges {
		record = append(record, *e)
	}
	g.exchanges, g.injection = nil, nil
	return record
}

// resetConnection ends the request's TCP connection with a reset, and so every other request on that connection.
func resetConnection(r *http.Request) {
	conn := r.Context().Value(connectionKey).(*net.TCPConn)
	_ = conn.SetLinger(0)
	_ = conn.Close()
	panic(http.ErrAbortHandler)
}
