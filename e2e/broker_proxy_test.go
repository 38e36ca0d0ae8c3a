package e2e

import (
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

func lightScene(t *testing.T) (*scene, *testkit.Server) {
	t.Parallel()
	s := newScene(t, "gke")
	cluster, _ := s.lightCluster(clusterName)
	return s, cluster
}

func TestBrokerPassesRequestsOnUnchanged(t *testing.T) {
	s, _ := lightScene(t)
	client := s.connect()
	for path, want := range map[string]string{
		"/api":                                   "/api",
		"/clusters/prod/api?a=b;c&d=%2F":         "/api?a=b;c&d=%2F",
		"/clusters/other/apis/x/clusters/a%2Fb/": "/apis/x/clusters/a%2Fb/",
		"/clusters/prod":                         "/",
		"//elsewhere.invalid/api":                "//elsewhere.invalid/api",
	} {
		if got := client.get(path).arrived(); got.URI != want || !strings.Contains(got.User, "alice") {
			t.Errorf("%s arrived as %+v", path, got)
		}
	}
	for _, size := range []int{1, 3 << 20, 12 << 20} {
		body := strings.Repeat("x", size)
		known, chunked := client.request(http.MethodPut, "/x", body), client.request(http.MethodPut, "/x", body)
		chunked.ContentLength = -1
		for _, req := range []*http.Request{known, chunked} {
			if got := client.send(req).arrived(); got.Body != body {
				t.Errorf("%d bytes arrived as %d", size, len(got.Body))
			}
		}
	}

	req := client.request(http.MethodGet, "/api", "")
	req.Header.Set("Impersonate-User", "bob")
	req.Header.Set("Sec-WebSocket-Protocol",
		"base64url.bearer.authorization.k8s.io."+client.ticket+", v5.channel.k8s.io")
	got := client.send(req).arrived().Header
	if got.Get("Impersonate-User") != "bob" || got.Get("Sec-WebSocket-Protocol") != "v5.channel.k8s.io" ||
		strings.Contains(testkit.JSON(got), client.ticket) {
		t.Errorf("the headers arrived as %v", got)
	}
}

func TestBrokerRefusesStrangers(t *testing.T) {
	s, cluster := lightScene(t)
	client := s.connect()
	cloudToken := s.plugin().Credential().Token
	for name, tc := range map[string]struct {
		change func(*http.Request)
		status int
	}{
		"no ticket":       {func(r *http.Request) { r.Header.Del("Authorization") }, 401},
		"a cloud's token": {func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+cloudToken) }, 401},
		"a shortened ticket": {func(r *http.Request) {
			r.Header.Set("Authorization", "Bearer "+client.ticket[:40])
		}, 401},
		"foreign Host":       {func(r *http.Request) { r.Host = "rebound.invalid" }, 403},
		"foreign Origin":     {func(r *http.Request) { r.Header.Set("Origin", "https://page.invalid") }, 403},
		"another local page": {func(r *http.Request) { r.Header.Set("Origin", "http://127.0.0.1:8080") }, 403},
		"dot segments":       {func(r *http.Request) { r.URL.Path, r.URL.RawPath = "/a/../b", "/a/%2e%2e/b" }, 400},
		"TRACE":              {func(r *http.Request) { r.Method = http.MethodTrace }, 405},
		"a control path": {func(r *http.Request) {
			r.URL.Path = "/v1/stop"
			r.Header.Del("Authorization")
		}, 401},
	} {
		t.Log(name)
		req := client.request(http.MethodGet, "/api", "")
		tc.change(req)
		client.send(req).refused(tc.status)
	}

	// Knowing the control name and the public CA is not enough to register or stop.
	for _, certificates := range [][]tls.Certificate{
		nil, {testkit.NewCA().Client("root", time.Now().Add(time.Hour)).TLS()},
	} {
		stranger := s.connect()
		config := stranger.http.Transport.(*http.Transport).TLSClientConfig
		config.ServerName, config.Certificates = "control.kubetoken.localhost", certificates
		if got := stranger.do(http.MethodPost, "/v1/stop", ""); got.status != 0 {
			t.Errorf("a stranger's control call got %d %s", got.status, got.body)
		}
	}
	if got := cluster.Requests(); len(got) > 0 {
		t.Errorf("the cluster saw %q", got)
	}
	client.get("/api").arrived()
}

func TestBrokerKeepsRegistrationsApart(t *testing.T) {
	alice, _ := lightScene(t)
	alice.lightCluster("stage")
	bob := alice.as("bob", "stage")
	// The broker is started by a third user, whose environment must decide nothing.
	alice.as("carol", clusterName).serve("kubetoken")
	clients := map[string]*brokerClient{"alice prod": alice.connect(), "bob stage": bob.connect()}
	for range 3 {
		for want, client := range clients {
			user, cluster, _ := strings.Cut(want, " ")
			if got := client.get("/clusters/prod/api").arrived(); !strings.Contains(got.User, user) ||
				got.Cluster != cluster {
				t.Errorf("%s arrived as %s at %s", want, got.User, got.Cluster)
			}
		}
	}
}

func TestBrokerFollowsANewLoginInTheSameEnvironment(t *testing.T) {
	s, _ := lightScene(t)
	s.connect().get("/api").arrived()
	relative := func(s *scene) string { return strings.TrimPrefix(s.Env["GOOGLE_APPLICATION_CREDENTIALS"], s.Home) }
	s.Write(relative(s), s.Read(relative(s.as("bob", clusterName))))
	if got := s.connect().get("/api").arrived(); !strings.Contains(got.User, "bob") {
		t.Errorf("still %s", got.User)
	}
}

func TestBrokerFollowsAReplacedClusterFromTheNextCommand(t *testing.T) {
	s, old := lightScene(t)
	s.connect().get("/api").arrived()
	replacement, _ := s.lightCluster(clusterName)
	old.Intercept(answerWith(http.StatusUnauthorized, "text/plain", "Unauthorized"))
	s.connect().do(http.MethodPost, "/write", "body").arrived()

	s.lightCluster(clusterName)
	replacement.Close()
	s.connect().do(http.MethodPost, "/write", "body").arrived()
}

func TestBrokerMintsAgainOnA401AndRepeatsOnce(t *testing.T) {
	s, cluster := lightScene(t)
	client := s.connect()
	client.get("/api").arrived()
	s.cloud.Revoke()
	if got := client.do(http.MethodPost, "/write", "body").arrived(); got.Body != "body" {
		t.Errorf("the body arrived as %q", got.Body)
	}
	cluster.Intercept(answerWith(http.StatusUnauthorized, "text/plain", "Unauthorized"))
	client.get("/never").refused(http.StatusUnauthorized, "gke prod", "rejects this identity")
	if got, want := cluster.Requests(), []string{
		"GET /api", "POST /write", "POST /write", "GET /never", "GET /never",
	}; !slices.Equal(got, want) {
		t.Errorf("the cluster saw %q", got)
	}
}

// first lets fault answer the next n requests, and the server the rest.
func first(n int64, fault testkit.Interceptor) testkit.Interceptor {
	var count atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if count.Add(1) <= n {
			fault(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func TestBrokerRepeatsOnlyWhatIsSafe(t *testing.T) {
	s, cluster := lightScene(t)
	client := s.connect()
	cluster.Intercept(first(2, reset))
	client.get("/read").arrived()

	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		cluster.Intercept(first(1, reset))
		client.do(method, "/write", "body").refused(http.StatusServiceUnavailable, "not repeated")
		cluster.Intercept(first(1, answerWith(http.StatusServiceUnavailable, "text/plain", "the cluster's own")))
		if got := client.do(method, "/write", "body"); got.status != http.StatusServiceUnavailable ||
			got.body != "the cluster's own" {
			t.Errorf("%s: got %d %s", method, got.status, got.body)
		}
	}

	// A write waits for a cluster that it could not connect to, and follows it to its new address and CA.
	other := s.as("alice", "moving")
	s.cloud.Publish("moving", nowhere, testkit.NewCA())
	client = other.connect()
	done := make(chan reply)
	asked := testkit.RequestCount(s.cloud)
	go func() { done <- client.do(http.MethodPost, "/write", "body") }()
	testkit.Eventually(t, "the broker to look again", func() bool { return testkit.RequestCount(s.cloud) > asked+2 })
	moved, _ := s.lightCluster("moving")
	if got := (<-done).arrived(); got.Body != "body" || len(moved.Requests()) != 1 {
		t.Errorf("got %+v after %q", got, moved.Requests())
	}
}

func TestBrokerWaitsForAStartingServerOnly(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusServiceUnavailable} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			s, cluster := lightScene(t)
			client := s.connect()
			cluster.Intercept(first(4, answerWith(status, "text/plain", "starting")))
			client.get("/api").arrived()

			// A server that is ready means what it says, as for a broken aggregated API.
			cluster.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.URL.Path == "/readyz" {
					next.ServeHTTP(w, r)
					return
				}
				http.Error(w, "meant", status)
			})
			before := len(cluster.Requests())
			if got := client.get("/apis/metrics"); got.status != status || len(cluster.Requests())-before > 4 {
				t.Errorf("got %d after %q", got.status, cluster.Requests()[before:])
			}
		})
	}
}

func TestBrokerPassesOnAForbiddenUpgrade(t *testing.T) {
	s, cluster := lightScene(t)
	cluster.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/readyz" {
			next.ServeHTTP(w, r)
			return
		}
		http.Error(w, "meant", http.StatusForbidden)
	})
	client := s.connect()
	req := client.request(http.MethodGet, "/exec", "")
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", "websocket")
	if got := client.send(req); got.status != http.StatusForbidden || len(cluster.Requests()) > 3 {
		t.Errorf("got %d after %q", got.status, cluster.Requests())
	}
}

func TestBrokerRotatesACertificateUnderAnOpenWatch(t *testing.T) {
	t.Parallel()
	s := newScene(t, "gardener")
	ca, events := testkit.NewCA(), make(chan string)
	cluster := testkit.NewServerTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		markAsAPIServer(w)
		if r.URL.Path != "/watch" {
			testkit.WriteJSON(w, http.StatusOK, seen{User: r.TLS.PeerCertificates[0].SerialNumber.String()})
			return
		}
		for {
			_ = http.NewResponseController(w).Flush()
			select {
			case event := <-events:
				_, _ = io.WriteString(w, event)
			case <-r.Context().Done():
				return
			}
		}
	}), &tls.Config{Certificates: []tls.Certificate{
		ca.Server().TLS(),
	}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool()})
	s.cloud.Publish(clusterName, cluster.URL, ca)

	client := s.connect("--no-cache")
	watch, err := client.http.Do(client.request(http.MethodGet, "/watch", ""))
	testkit.Must(t, err)
	defer watch.Body.Close()
	serials := []string{client.get("/api").arrived().User}
	for range 3 {
		serial := s.connect("--no-cache").get("/api").arrived().User
		if slices.Contains(serials, serial) {
			t.Fatal("a new request went out under an old certificate")
		}
		serials = append(serials, serial)
		go func() {
			select {
			case events <- "event":
			case <-t.Context().Done():
			}
		}()
		if _, err := io.ReadFull(watch.Body, make([]byte, len("event"))); err != nil {
			t.Fatalf("the rotation ended the watch: %v", err)
		}
	}
}

func TestBrokerVerifiesTheCluster(t *testing.T) {
	s, cluster := lightScene(t)
	s.cloud.Publish(clusterName, cluster.URL, testkit.NewCA())
	s.serve("kubetoken")
	s.connect("--timeout", "8s").get("/api").refused(http.StatusServiceUnavailable, "certificate")
	if got := cluster.Requests(); len(got) > 0 {
		t.Errorf("an unverified server saw %q", got)
	}
}

func TestBrokerSays404OnlyForWhatIsMissing(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		empty := s.with("KUBETOKEN_IF_MISSING", "Empty")
		// Only the faults that last until the timeout get a short one.
		strict, lenient, hasty := s.connect(), empty.connect(), empty.connect("--timeout", "3s")
		s.cloud.SetState(clusterName, testkit.Absent)
		if s.source == "file" {
			// A missing file does not say that the cluster is gone.
			hasty.get("/api").refused(http.StatusServiceUnavailable, clusterName)
			return
		}
		strict.get("/api").refused(http.StatusBadGateway, clusterName, "KUBETOKEN_IF_MISSING=empty")
		lenient.get("/api").refused(http.StatusNotFound, clusterName)
		lenient.do(http.MethodDelete, "/x", "{}").refused(http.StatusNotFound)
		lenient.do(http.MethodPost, "/x", "{}").refused(http.StatusBadGateway, clusterName)
		if log := failure.Recent(s.Path(homeDir)); len(log) != 2 || log[0].Code != 13 {
			t.Errorf("the log holds %+v", log)
		}

		s.cloud.SetState(clusterName, testkit.Forbidden)
		lenient.get("/api").refused(http.StatusBadGateway)
		s.cloud.SetState(clusterName, testkit.Creating)
		hasty.get("/api").refused(http.StatusServiceUnavailable)
		s.cloud.SetState(clusterName, testkit.Ready)
		hasty.get("/api").refused(http.StatusServiceUnavailable)
		s.cloud.SetState(clusterName, testkit.Absent)
		testkit.InterceptAll(s.cloud, answerWith(http.StatusNotFound, "text/html", "<html>a proxy's page</html>"))
		hasty.get("/api").refused(http.StatusServiceUnavailable)
	})
}

func TestBrokerUsesTheRegisteredProxy(t *testing.T) {
	t.Parallel()
	s := newScene(t, "gke")
	const privateName = "private.cluster.test"
	cluster, ca := s.lightCluster(clusterName, privateName)
	s.cloud.Publish(clusterName, "https://"+privateName, ca)
	address := strings.TrimPrefix(cluster.URL, "https://")
	connectProxy, socksProxy := testkit.ConnectProxy(t, privateName+":443", address),
		testkit.SOCKSProxy(t, privateName+":443", address)

	s.with("HTTPS_PROXY", connectProxy).connect().get("/api").arrived()
	s.with("HTTPS_PROXY", socksProxy).connect().get("/api").arrived()
	s.connect("--cluster-proxy", socksProxy).get("/api").arrived()
	s.tool("wait", "--cluster-proxy", connectProxy).OK()
}

func TestBrokerStreamsAsTheClusterWrites(t *testing.T) {
	s, cluster := lightScene(t)
	proceed := make(chan struct{})
	cluster.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		markAsAPIServer(w)
		for _, part := range []string{"", "one", "two"} {
			_, _ = io.WriteString(w, part)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-proceed:
			case <-r.Context().Done():
			}
		}
	})
	client := s.connect()
	resp, err := client.http.Do(client.request(http.MethodGet, "/watch", ""))
	testkit.Must(t, err)
	defer resp.Body.Close()
	for _, want := range []string{"one", "two"} {
		proceed <- struct{}{}
		got := make([]byte, 3)
		if _, err := io.ReadFull(resp.Body, got); err != nil || string(got) != want {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}
