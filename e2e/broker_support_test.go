package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// seen is what a lightCluster received.
type seen struct {
	Cluster, User, Method, URI, Body string
	Header                           http.Header
}

// markAsAPIServer sets the header by which the proxy tells an API server's answer from a gateway's.
func markAsAPIServer(w http.ResponseWriter) { w.Header().Set("Audit-Id", "1") }

// lightCluster publishes a server that checks tokens as the cloud's clusters do and
// describes each request. It can be made to misbehave as a real one cannot.
func (s *scene) lightCluster(name string, otherNames ...string) (*testkit.Server, *testkit.CA) {
	ca := testkit.NewCA()
	server := testkit.NewServerTLS(s.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		markAsAPIServer(w)
		user, err := s.cloud.Identify(name, credential.Credential{
			Token: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
		})
		if err != nil {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		r.Header.Del("Authorization")
		testkit.WriteJSON(w, http.StatusOK, seen{name, user, r.Method, r.RequestURI, string(body), r.Header})
	}), &tls.Config{Certificates: []tls.Certificate{ca.Server(otherNames...).TLS()}})
	s.cloud.Publish(name, server.URL, ca)
	return server, ca
}

// brokerClient is a Kubernetes client that holds one ticket.
type brokerClient struct {
	t      testing.TB
	url    string
	ticket string
	http   *http.Client
}

func (s *scene) brokerURL() string { return "https://" + s.Env["KUBETOKEN_BROKER_ADDR"] }

// connect runs the plugin with --broker.
func (s *scene) connect(flags ...string) *brokerClient {
	s.t.Helper()
	return s.clientFor(s.plugin(append(flags, "--broker")...))
}

func (s *scene) clientFor(plugin testkit.Result) *brokerClient {
	s.t.Helper()
	ticket, roots := plugin.Credential().Token, x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.Read(homeDir + "/ca.crt")))
	transport := &http.Transport{
		DialContext: web.Dial, TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
	}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &brokerClient{t: s.t, url: s.brokerURL(), ticket: ticket, http: &http.Client{Transport: transport}}
}

func (c *brokerClient) request(method, path, body string) *http.Request {
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	testkit.Must(c.t, err)
	if c.ticket != "" {
		req.Header.Set("Authorization", "Bearer "+c.ticket)
	}
	return req
}

// reply is an answer, or with status 0 the reason that none came.
type reply struct {
	t      testing.TB
	status int
	body   string
}

func (c *brokerClient) send(req *http.Request) reply {
	resp, err := c.http.Do(req)
	if err != nil {
		return reply{c.t, 0, err.Error()}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return reply{c.t, 0, err.Error()}
	}
	return reply{c.t, resp.StatusCode, string(body)}
}

func (c *brokerClient) do(method, path, body string) reply {
	return c.send(c.request(method, path, body))
}
func (c *brokerClient) get(path string) reply { return c.do(http.MethodGet, path, "") }

// arrived requires that the request reached a lightCluster.
func (r reply) arrived() (got seen) {
	r.t.Helper()
	if r.status != http.StatusOK || json.Unmarshal([]byte(r.body), &got) != nil {
		r.t.Fatalf("got %d %.500s", r.status, r.body)
	}
	return got
}

// refused requires a Status of the broker's own that holds each text.
func (r reply) refused(status int, texts ...string) {
	r.t.Helper()
	var got struct {
		Kind, Message string
		Code          int
	}
	ok := json.Unmarshal([]byte(r.body), &got) == nil && r.status == status && got.Code == status &&
		got.Kind == "Status" && strings.HasPrefix(got.Message, "kubetoken: ")
	for _, text := range texts {
		ok = ok && strings.Contains(got.Message, text)
	}
	if !ok {
		r.t.Fatalf("got %d %.500s, want %d with %q", r.status, r.body, status, texts)
	}
}

func (s *scene) brokers() []broker.Instance {
	s.t.Helper()
	var status broker.Status
	testkit.Must(s.t, json.Unmarshal([]byte(s.Kubetoken("broker", "status", "-o", "json").OK().Stdout), &status))
	return status.Brokers
}

func (s *scene) onlyBroker() broker.Instance {
	s.t.Helper()
	brokers := s.brokers()
	if len(brokers) != 1 {
		s.t.Fatalf("the running brokers are %+v", brokers)
	}
	return brokers[0]
}

// serve runs a broker in the foreground, and returns once it listens.
func (s *scene) serve(binary string, flags ...string) *testkit.Session {
	s.t.Helper()
	session := s.Start(binary, append([]string{"broker", "serve"}, flags...)...)
	session.Expect("listens")
	return session
}
