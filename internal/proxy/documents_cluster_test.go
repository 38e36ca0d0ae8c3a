package proxy

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// tokenBackend is one address and one token.
type tokenBackend struct {
	target kube.Target
	token  string
}

func (b tokenBackend) Locate(context.Context) (kube.Target, error) { return b.target, nil }

func (b tokenBackend) Mint(context.Context, time.Time) (credential.Credential, error) {
	return credential.Credential{Token: b.token, Expiry: time.Now().Add(time.Hour)}, nil
}

type meteredConn struct {
	net.Conn
	received *atomic.Int64
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

const widgetCRD = `{"metadata":{"name":"widgets.example.com"},"spec":{"group":"example.com","scope":"Cluster",
"names":{"plural":"widgets","kind":"Widget"},
"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`

func TestANewCRDIsVisibleToTheNextRequest(t *testing.T) {
	cluster := testkit.StartCluster(t, testkit.ClusterOptions{})
	var received atomic.Int64
	target := kube.Target{Cluster: credential.Cluster{Server: cluster.URL, CertificateAuthority: cluster.CA.PEM}}
	target.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := web.Dial(ctx, network, address)
		return meteredConn{conn, &received}, err
	}
	documents = documentStore{}
	private, err := Listen(
		New(t.Context(), Config{Backend: tokenBackend{target, cluster.AdminToken}, Timeout: timeout}),
	)
	testkit.Must(t, err)
	defer private.Close()
	transport, err := kube.Target{Cluster: credential.Cluster{CertificateAuthority: private.CA}}.
		Transport(credential.Credential{})
	testkit.Must(t, err)
	transport.DisableCompression = false

	get := func(via http.RoundTripper, url, token, accept string) string {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		testkit.Must(t, err)
		req.Header = http.Header{"Authorization": {"Bearer " + token}, "Accept": {accept}}
		resp, err := via.RoundTrip(req)
		testkit.Must(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err != nil || resp.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s, %v", url, resp.Status, err)
		}
		return string(body)
	}
	formats := map[string]string{
		"/apis":       "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
		"/openapi/v2": "application/com.github.proto-openapi.spec.v2@v1.0+protobuf",
		"/openapi/v3": "application/json", "/openapi/v3/api/v1": "application/json",
	}
	proxied := func(path string) string { return get(transport, private.URL+path, private.Token, formats[path]) }
	direct := func(path string) string {
		return get(cluster.Client.Transport, cluster.URL+path, cluster.AdminToken, formats[path])
	}

	// The index at /openapi/v3 has no ETag. A server that has just started may still change the others.
	for _, path := range []string{"/apis", "/openapi/v2", "/openapi/v3/api/v1"} {
		testkit.Eventually(t, path+" to be confirmed without a download", func() bool {
			before := received.Load()
			return proxied(path) == direct(path) && received.Load()-before < 2000
		})
	}
	proxied("/openapi/v3")
	if status, body := cluster.Admin(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
		widgetCRD); status != http.StatusCreated {
		t.Fatal(body)
	}
	for _, path := range []string{"/apis", "/openapi/v2", "/openapi/v3"} {
		testkit.Eventually(t, "the API server to publish the CRD in "+path, func() bool {
			return strings.Contains(direct(path), "example.com")
		})
		if !strings.Contains(proxied(path), "example.com") {
			t.Errorf("%s lacks the new CRD", path)
		}
	}
}

func TestFirstRequestsShareOneConnection(t *testing.T) {
	ca, handshakes := testkit.NewCA(), atomic.Int32{}
	server := testkit.NewServerTLS(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(auditHeader, "1")
	}), &tls.Config{
		Certificates: []tls.Certificate{ca.Server().TLS()},
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			handshakes.Add(1)
			time.Sleep(50 * time.Millisecond)
			return nil, nil
		},
	})
	target := kube.Target{Cluster: credential.Cluster{Server: server.URL, CertificateAuthority: ca.PEM}}
	p := New(t.Context(), Config{Backend: tokenBackend{target, "token"}, Timeout: timeout})
	defer p.Close()
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() {
			answer := httptest.NewRecorder()
			p.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api/v1/pods", nil))
			if answer.Code != http.StatusOK {
				t.Errorf("got %d %s", answer.Code, answer.Body)
			}
		})
	}
	if group.Wait(); handshakes.Load() != 1 {
		t.Errorf("%d connections", handshakes.Load())
	}
}
