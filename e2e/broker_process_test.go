package e2e

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

func TestBrokerRaceStartsOne(t *testing.T) {
	s, _ := lightScene(t)
	// A ticket is good at the one broker that signed it, so all must have met the same.
	for _, result := range concurrently(64, func() testkit.Result { return s.plugin("--broker", "--timeout", "2m") }) {
		s.clientFor(result).get("/api").arrived()
	}
	if got := s.onlyBroker().Clusters; len(got) != 1 || got[0] != "gke prod" {
		t.Errorf("the registrations are %q", got)
	}
}

func TestBrokerPortHeldByAnother(t *testing.T) {
	t.Parallel()
	for name, occupy := range map[string]func(*scene) (url, message string){
		"plain HTTP": func(s *scene) (string, string) {
			return testkit.NewPlainServer(s.t, http.NotFoundHandler()).URL, "does not answer as your broker"
		},
		"other TLS": func(s *scene) (string, string) {
			return testkit.NewServer(s.t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				s.t.Error("a stranger was sent a registration")
			}), "control.kubetoken.localhost").URL, "does not answer as your broker"
		},
		"silence": func(s *scene) (string, string) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			testkit.Must(s.t, err)
			s.t.Cleanup(func() { _ = listener.Close() })
			return "tcp://" + listener.Addr().String(), "does not answer as your broker"
		},
		"another HOME's broker": func(s *scene) (string, string) {
			other := newScene(s.t, "gke")
			other.connect()
			return other.brokerURL(), "another user or another HOME"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, "gke")
			url, message := occupy(s)
			_, addr, _ := strings.Cut(url, "://")
			if result := s.plugin("--broker", "--broker-addr", addr, "--timeout", "8s").
				Exit(17, addr, message); result.Stdout != "" {
				t.Errorf("printed %s", result.Stdout)
			}
			s.tool("wait", "--broker", "--broker-addr", addr).Exit(17, message, "kubetoken run")
			s.Kubetoken("broker", "serve", "--broker-addr", addr).Exit(17, "cannot listen")
		})
	}
}

func TestBrokerIsRevivedAfterDeath(t *testing.T) {
	s, _ := lightScene(t)
	old := s.connect()
	process, err := os.FindProcess(s.onlyBroker().PID)
	testkit.Must(t, err)
	testkit.Must(t, process.Kill())
	testkit.Eventually(t, "the broker to die", func() bool { return old.get("/api").status == 0 })
	s.Kubetoken("broker", "status").Exit(0, "no broker is running")
	s.connect().get("/api").arrived()
	// The 401 is what makes a client run the plugin again.
	old.get("/api").refused(http.StatusUnauthorized, "valid ticket")
	s.Kubetoken("broker", "stop", "--now").Exit(0, "stopped the broker")
	s.Kubetoken("broker", "stop").Exit(0, "no broker is running")
}

func TestBrokerMakesWayForANewKey(t *testing.T) {
	s, _ := lightScene(t)
	s.connect()
	testkit.Must(t, os.RemoveAll(s.Path(homeDir)))
	s.connect().get("/api").arrived()

	ca := s.Read(homeDir + "/ca.crt")
	s.Write(homeDir+"/ca.crt", "damaged")
	s.Kubetoken("broker", "init").Exit(0, s.Path(homeDir+"/ca.crt"))
	if s.Read(homeDir+"/ca.crt") != ca {
		t.Error("init did not restore the same CA")
	}
	s.Write(homeDir+"/broker/identity.v1.pem", "damaged")
	s.connect().get("/api").arrived()
}

func TestBrokerSurvivesALongHome(t *testing.T) {
	s, _ := lightScene(t)
	s.Home = s.Path(strings.Repeat(strings.Repeat("long näme ", 20)+"/", 4))
	s.Env["HOME"] = s.Home
	testkit.Must(t, os.MkdirAll(s.Home, 0o700))
	s.connect().get("/api").arrived()
}

func TestBrokerKeepsPathsThatAreNotUTF8(t *testing.T) {
	s, _ := lightScene(t)
	dir := s.Path("caf\xe9")
	if os.Mkdir(dir, 0o700) != nil {
		testkit.Skip(t, "needs a file system that takes any bytes in a name")
	}
	testkit.Must(t, os.Rename(s.Env["GOOGLE_APPLICATION_CREDENTIALS"], dir+"/cl\xe9.json"))
	cmd := s.With("GOOGLE_APPLICATION_CREDENTIALS", "cl\xe9.json").Command("kubetoken", s.argsWith("--broker")...)
	cmd.Dir = dir
	s.clientFor(s.Finish(cmd)).get("/api").arrived()
}

func TestBrokerSurvivesAnUpgrade(t *testing.T) {
	s, _ := lightScene(t)
	install := func(dir string) string {
		testkit.Must(t, os.MkdirAll(s.Path(dir), 0o700))
		s.Run("/bin/cp", testkit.Binary(t), s.Path(dir)).OK()
		return s.Path(dir + "/kubetoken")
	}
	before, after := install("1.0"), install("1.1")
	session := s.serve(before, "--idle-timeout", "1h", "--ticket-lifetime", "3s")
	pid := s.onlyBroker().PID
	s.Run(before, s.argsWith("--broker")...).OK()
	testkit.Must(t, os.Remove(before))

	// While it is in use the old broker serves on, and mints with the caller's own binary.
	s.clientFor(s.Run(after, s.argsWith("--broker")...)).get("/api").arrived()
	testkit.Eventually(t, "the tickets to expire", func() bool { return len(s.onlyBroker().Clusters) == 0 })
	s.clientFor(s.Run(after, s.argsWith("--broker")...)).get("/api").arrived()
	session.Wait().OK()
	if s.onlyBroker().PID == pid {
		t.Error("the idle broker did not make way")
	}
}

func TestBrokerStartsWhileItsBinaryIsReplaced(t *testing.T) {
	s, _ := lightScene(t)
	s.Run("/bin/cp", testkit.Binary(t), s.Home).OK()
	// However often it is started, the broker is another build than the call that starts it.
	var group sync.WaitGroup
	defer group.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	group.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Microsecond) {
			_ = os.Chtimes(s.Path("kubetoken"), time.Now(), time.Now())
		}
	})
	s.clientFor(s.Run(s.Path("kubetoken"), s.argsWith("--broker")...)).get("/api").arrived()
}

func TestBrokerHoldsNoPipeOfItsCaller(t *testing.T) {
	s, _ := lightScene(t)
	reader, writer, err := os.Pipe()
	testkit.Must(t, err)
	defer reader.Close()
	cmd := s.Command("kubetoken", s.argsWith("--broker")...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = writer, writer, []*os.File{writer, writer}
	testkit.Must(t, cmd.Run())
	testkit.Must(t, writer.Close())
	testkit.Must(t, reader.SetReadDeadline(time.Now().Add(30*time.Second)))
	_, err = io.ReadAll(reader)
	testkit.Must(t, err)
	s.onlyBroker()
}

func TestBrokerExitsOnlyWhenIdle(t *testing.T) {
	s, cluster := lightScene(t)
	session := s.serve("kubetoken", "--idle-timeout", "4s", "--ticket-lifetime", "3s")
	release := make(chan struct{})
	cluster.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/slow" {
			<-release
		}
		next.ServeHTTP(w, r)
	})
	client, done := s.connect(), make(chan reply)
	go func() { done <- client.get("/slow") }()
	testkit.Eventually(t, "the ticket to expire", func() bool {
		return client.get("/api").status == http.StatusUnauthorized
	})
	time.Sleep(5 * time.Second)
	close(release)
	(<-done).arrived()
	session.Wait().OK()
}

func TestBrokerKeepsEnvironmentsOffTheDisk(t *testing.T) {
	s, _ := lightScene(t)
	client := s.with("UNRELATED", "marker-in-the-environment").connect()
	client.get("/api").arrived()
	s.Run("/bin/grep", "-r", "-e", "marker-in-the-environment", "-e", client.ticket, s.Home).Exit(1)
}

func TestBrokerCertificateIsForLoopbackAlone(t *testing.T) {
	t.Parallel()
	s := newScene(t, "gke")
	path := strings.TrimSpace(s.Kubetoken("broker", "init").OK().Stdout)
	block, rest := pem.Decode([]byte(s.Read(strings.TrimPrefix(path, s.Home))))
	ca, err := x509.ParseCertificate(block.Bytes)
	testkit.Must(t, err)
	if got := testkit.JSON(ca.PermittedDNSDomains) + ca.PermittedIPRanges[0].String() +
		ca.PermittedIPRanges[1].String(); got != `["localhost"]127.0.0.1/32::1/128` || len(rest) > 0 {
		t.Errorf("the CA may sign for %s", got)
	}
	if keys := strings.Count(s.Read(filepath.Join(homeDir, "broker", "identity.v1.pem")),
		"BEGIN PRIVATE KEY"); keys != 1 {
		t.Errorf("%d keys are kept; the CA's must not be", keys)
	}
	for _, addr := range []string{"0.0.0.0:17443", ":17443", "192.0.2.1:17443", "127.0.0.1", "127.0.0.1:0"} {
		s.Kubetoken("kubeconfig", "gke", "--broker", "--broker-addr", addr).Exit(2, "127.0.0.1:PORT")
	}
}
