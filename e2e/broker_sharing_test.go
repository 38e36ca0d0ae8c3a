package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/worker"
)

// One broker serves every job of a HOME. These tests hold that one job's fault does not spread to the others.

func TestBrokerRemembersTheAddressForOneIdentity(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"eks", "aks", "gke"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, source)
			s.lightCluster(clusterName)
			s.connect().get("/api").arrived()
			// Whatever is asked from now on is throttled, and would show.
			testkit.InterceptAll(s.cloud, answerWith(http.StatusTooManyRequests, "text/plain", "slow down"))
			if got := s.requestsDuring(func() {
				for i := range 10 {
					job := s.with("JOB", strconv.Itoa(i))
					job.connect().do(http.MethodPost, "/write", "").arrived()
					job.clientFor(job.atTerminal().Wait()).get("/api").arrived()
				}
			}); got > 0 {
				t.Errorf("twenty more commands asked the cloud %d times", got)
			}
			testkit.InterceptAll(s.cloud, nil)

			// Another identity gets no use of that lookup.
			bob := s.as("bob", clusterName)
			s.cloud.SetState(clusterName, testkit.Forbidden)
			bob.connect().get("/api").refused(http.StatusBadGateway)
			label := source + " " + clusterName
			if got := s.onlyBroker().Clusters; !slices.Equal(got, []string{label, label}) {
				t.Errorf("the status shows %q", got)
			}
		})
	}
}

func TestBrokerCuresA401WhileTheLookupHangs(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	cluster, _ := s.lightCluster(clusterName)
	client := s.connect("--timeout", "2m")
	client.get("/api").arrived()
	s.cloud.(*aws.Cloud).EKS.Intercept(testkit.Hang)
	cluster.Intercept(first(1, answerWith(http.StatusUnauthorized, "text/plain", "Unauthorized")))
	began := time.Now()
	if client.get("/api").arrived(); time.Since(began) > 30*time.Second {
		t.Errorf("the request waited %s", time.Since(began))
	}
}

func TestBrokerKeepsAPinnedAddressThroughAnOutageWhenKeysAreRenewed(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	cloud := s.cloud.(*aws.Cloud)
	s.lightCluster(clusterName)
	// A role pins the account, and under --no-cache each call has new keys.
	s.connect("--no-cache").get("/api").arrived()
	unpinned := s.with()
	unpinned.args = []string{"eks", "--cluster", clusterName, "--region", aws.Region}
	unpinned.connect().get("/api").arrived()

	cloud.EKS.Intercept(answerWith(http.StatusTooManyRequests, "text/plain", "slow down"))
	s.connect("--no-cache").get("/api").arrived()
	// Other keys in the same file may be another account's.
	s.Write("aws-alice/credentials", "[default]\n"+cloud.User("bob").INI())
	unpinned.connect("--timeout", "3s").get("/api").refused(http.StatusServiceUnavailable)
}

// Both clusters take the same token, so no 401 would show that the name now means another.
func TestBrokerLooksAgainWhenAVariableSteersTheLookup(t *testing.T) {
	s, old := lightScene(t)
	s.connect().get("/api").arrived()
	s.lightCluster(clusterName)
	s.with("GOOGLE_PROJECT", "another").connect().get("/api").arrived()
	if got := old.Requests(); len(got) != 1 {
		t.Errorf("the old cluster saw %q", got)
	}
}

// twoContexts is the file source, with dev current. use makes another context current
// and replaces the tokens, so that whoever holds an old one has to read the file again.
func twoContexts(t *testing.T) (s *scene, use func(context string)) {
	t.Parallel()
	s = newScene(t, "file")
	var generation atomic.Int64
	servers := map[string]string{}
	for _, name := range []string{"dev", "live"} {
		servers[name] = testkit.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			markAsAPIServer(w)
			token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
			if !strings.HasSuffix(token, fmt.Sprint(generation.Load())) {
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprint(w, name, " with ", token)
		})).URL
	}
	use = func(context string) {
		n, config := generation.Add(1), api.NewConfig()
		config.CurrentContext = context
		for name, server := range servers {
			config.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name}
			config.Clusters[name] = &api.Cluster{Server: server, CertificateAuthorityData: testkit.WebCA().PEM}
			config.AuthInfos[name] = &api.AuthInfo{Token: fmt.Sprint(name, "-", n)}
		}
		testkit.Must(t, clientcmd.WriteToFile(*config, s.Path("own.yaml")))
	}
	use("dev")
	s.args = []string{"file", "--path", s.Path("own.yaml")}
	return s, use
}

func TestTicketKeepsItsClusterWhenTheCurrentContextChanges(t *testing.T) {
	s, use := twoContexts(t)
	earlier := s.connect()
	use("live")
	for want, client := range map[string]*brokerClient{"dev with dev-2": earlier, "live with live-2": s.connect()} {
		if got := client.get("/api"); got.body != want {
			t.Errorf("got %d %s, want %s", got.status, got.body, want)
		}
	}
}

// This is how the provider asks.
func TestWorkerKeepsTheClusterOfItsFirstLookup(t *testing.T) {
	s, use := twoContexts(t)
	r, err := cmdline.Parse(s.args, host.Environment{}.With(s.Environ()...))
	testkit.Must(t, err)
	child := auth.Backend{
		Request: r,
		Worker:  auth.Worker{Pool: new(worker.Pool), Program: testkit.Binary(t), Dir: s.Home},
	}
	defer child.Worker.Pool.Close()
	first, err := child.Locate(t.Context())
	testkit.Must(t, err)
	use("live")
	again, locateErr := child.Locate(t.Context())
	cred, mintErr := child.Mint(t.Context(), time.Time{})
	if again.Server != first.Server || cred.Token != "dev-2" {
		t.Errorf("from %s to %s with %q: %v, %v", first.Server, again.Server, cred.Token, locateErr, mintErr)
	}
}

// Both files name one private address and one token, and only their proxies differ.
func TestBrokerKeepsApartFilesOfOneNameInTwoFolders(t *testing.T) {
	t.Parallel()
	s := newScene(t, "file")
	const private = "private.cluster.test"
	ca, clients := testkit.NewCA(), map[string]*brokerClient{}
	for _, name := range []string{"dev", "live"} {
		server := testkit.NewServerTLS(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			markAsAPIServer(w)
			fmt.Fprint(w, name)
		}), &tls.Config{Certificates: []tls.Certificate{ca.Server(private).TLS()}})
		s.Write(name+"/kubeconfig", fmt.Sprintf(`{current-context: a,
contexts: [{name: a, context: {cluster: a, user: a}}], users: [{name: a, user: {token: same}}],
clusters: [{name: a, cluster: {server: "https://%s", certificate-authority-data: %s, proxy-url: %q}}]}`,
			private, testkit.JSON(ca.PEM),
			testkit.ConnectProxy(t, private+":443", strings.TrimPrefix(server.URL, "https://"))))
		cmd := s.Command("kubetoken", "file", "--path", "kubeconfig", "--broker")
		cmd.Dir = s.Path(name)
		clients[name] = s.clientFor(s.Finish(cmd))
	}
	for want, client := range clients {
		if got := client.get("/api"); got.body != want {
			t.Errorf("got %d %s, want %s", got.status, got.body, want)
		}
	}
	if rows := s.onlyBroker().Clusters; len(rows) != 2 {
		t.Errorf("the status shows %q", rows)
	}
}

func TestBrokerServesMoreCallsThanItKeeps(t *testing.T) {
	s, _ := lightScene(t)
	held := s.connect()
	held.get("/api").arrived()
	// With no credentials there is no identity to share a registration by.
	nobody := s.with("GOOGLE_APPLICATION_CREDENTIALS", "/missing")
	for i := range 1100 {
		nobody.with("JOB", strconv.Itoa(i)).plugin("--broker").OK()
		if i%200 == 0 {
			held = s.connect()
			held.get("/api").arrived()
		}
	}
	held.get("/api").arrived()
}

func TestBrokerPassesOnWhatAServiceAnswers(t *testing.T) {
	s, cluster := lightScene(t)
	const service = "/api/v1/namespaces/default/services/web/proxy/login"
	for _, status := range []int{http.StatusForbidden, http.StatusUnauthorized} {
		cluster.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Path == service {
				http.Error(w, "the service's own", status)
				return
			}
			next.ServeHTTP(w, r)
		})
		before := len(cluster.Requests())
		got := s.connect().do(http.MethodPost, service, "body")
		sent := strings.Count(strings.Join(cluster.Requests()[before:], " "), "POST")
		if got.status != status || !strings.Contains(got.body, "the service's own") || sent != 1 {
			t.Errorf("sent %d times, and got %d %s", sent, got.status, got.body)
		}
	}
	// The API server's own 401 is still fixed.
	cluster.Intercept(nil)
	client := s.connect()
	s.cloud.Revoke()
	client.do(http.MethodPost, service, "body").arrived()
}

func TestBrokerOutlivesTheCallersFolderAndBinary(t *testing.T) {
	s, _ := lightScene(t)
	s.serve("kubetoken")
	gone := s.Run("/bin/sh", append([]string{
		"-c", `mkdir gone && cd gone && rmdir ../gone && exec kubetoken "$@"`, "sh",
	}, s.argsWith("--broker")...)...)
	s.clientFor(gone).get("/api").arrived()

	testkit.Must(t, os.Mkdir(s.Path("job"), 0o700))
	s.Run("/bin/cp", testkit.Binary(t), s.Path("job")).OK()
	cmd := s.Command(s.Path("job/kubetoken"), s.argsWith("--broker")...)
	cmd.Dir = s.Path("job")
	client := s.clientFor(s.Finish(cmd))
	testkit.Must(t, os.RemoveAll(s.Path("job")))
	s.cloud.Revoke()
	client.get("/api").arrived()

	s.Write("job", "A file has taken the folder's name.")
	s.cloud.Revoke()
	client.get("/api").arrived()
}

func TestBrokerStopWaitsForAnotherJob(t *testing.T) {
	s, cluster := lightScene(t)
	session, release := s.serve("kubetoken", "--ticket-lifetime", "1h"), make(chan struct{})
	cluster.Intercept(first(1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-release
		next.ServeHTTP(w, r)
	}))
	client, done := s.connect(), make(chan reply)
	go func() { done <- client.do(http.MethodPost, "/slow", "") }()
	testkit.Eventually(t, "the request", func() bool { return len(cluster.Requests()) > 0 })
	s.Kubetoken("broker", "stop").Exit(0, "has clients")
	s.Kubetoken("broker", "status").Exit(0, "stops once its clients finish")
	close(release)
	(<-done).arrived()

	s.Kubetoken("broker", "stop").Exit(0, "has clients")
	client.get("/api").arrived()
	client.http.CloseIdleConnections()
	session.Wait().OK()
}

func TestBrokerStopsAtOnceAfterKubectl(t *testing.T) {
	s, _ := lightScene(t)
	s.Run("kubectl", "--kubeconfig", s.useKubeconfig("config", "--broker"), "get", "--raw", "/api").Exit(0, "alice")
	s.Kubetoken("broker", "stop").Exit(0, "stopped the broker")
	s.Kubetoken("broker", "status").Exit(0, "no broker is running")
}

func TestBrokerDoesNotPassOnAGatewaysOwn404(t *testing.T) {
	s, cluster := lightScene(t)
	cluster.Intercept(answerWith(http.StatusNotFound, "text/html", "<html>no route</html>"))
	s.connect().do(http.MethodDelete, "/api/v1/namespaces/web", "").
		refused(http.StatusServiceUnavailable, "is not the API server")
}
