package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubeapi"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/secret"
	"github.com/kubetoken/kubetoken/internal/web"
)

func TestPrivateClusterWithRealClients(t *testing.T) {
	t.Parallel()
	base, network := newScene(t, "eks"), testkit.NewNetwork(t)
	options := base.cloud.ClusterOptions(clusterName)
	options.Network = network
	cluster := testkit.StartCluster(t, options)
	base.cloud.Publish(clusterName, cluster.URL, cluster.CA)
	if _, err := web.Dial(t.Context(), "tcp", strings.Replace(cluster.URL, "https://"+testkit.PrivateHost, "127.0.0.1",
		1)); err == nil {
		t.Fatal("the API server can be reached without a bastion")
	}
	for kind, start := range tunnelKinds {
		s := base.with()
		bastion, flags := start(s, network)
		s.args = s.argsWith(flags...)
		expectLogins := func(want int) {
			t.Helper()
			if got := bastion.Logins(); got != want {
				t.Fatalf("%s: %d logins, want %d", kind, got, want)
			}
		}

		s.tool("run", "--debug", "--", testkit.Tool(t, "helm"), "install", kind, chartPath()).
			Exit(0, "deployed", "opening a session").Hides(s.secretsOf(flags)...)
		expectLogins(1)
		s.tool("wait").Exit(0, "is ready")
		s.tool("whoami").Exit(0, s.user, testkit.PrivateHost)
		requireSessionsEnded(t, bastion)

		before := bastion.Logins()
		config := s.useKubeconfig(kind + ".yaml")
		expectLogins(before)
		if text := s.Read(kind + ".yaml"); !strings.Contains(text, "--broker") || strings.Contains(text, "proxy-url") {
			t.Fatalf("%s: not an entry for the broker:\n%s", kind, text)
		}
		for shell := range 2 {
			s.with("SHLVL", fmt.Sprint(shell)).Run("kubectl", "--kubeconfig", config, "get", "configmap", kind).OK()
		}
		expectLogins(before + 1)
		s.Kubetoken("broker", "stop", "--now").OK()
		requireSessionsEnded(t, bastion)
	}
}

func TestPrivateFiftyCallersMakeOneLogin(t *testing.T) {
	eachTunnel(t, func(t *testing.T, s *scene, bastion testkit.Bastion, _ *testkit.Server) {
		client := s.connect()
		replies := make([]reply, 50)
		var callers sync.WaitGroup
		for i := range replies {
			callers.Go(func() { replies[i] = client.get("/api") })
		}
		callers.Wait()
		for _, r := range replies {
			r.arrived()
		}
		if bastion.Logins() != 1 {
			t.Errorf("%d logins", bastion.Logins())
		}
		// Another timeout makes another registration, as a pause of some minutes does. A command keeps no session.
		s.with("SHLVL", "2").connect("--timeout", "45s").get("/api").arrived()
		if bastion.Logins() != 1 && !strings.HasSuffix(t.Name(), "command") {
			t.Errorf("%d logins after a second registration", bastion.Logins())
		}
	})
}

func TestPrivateReadIsRepeatedAndWriteIsNot(t *testing.T) {
	eachTunnel(t, func(t *testing.T, s *scene, bastion testkit.Bastion, server *testkit.Server) {
		const path = "/api/v1/namespaces/default/configmaps"
		var cut atomic.Bool
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Path == path && cut.Swap(false) {
				bastion.Cut()
				<-r.Context().Done()
				return
			}
			next.ServeHTTP(w, r)
		})
		received := func(method string) int {
			return len(slices.DeleteFunc(server.Requests(), func(line string) bool { return line != method+" "+path }))
		}
		client := s.connect("--timeout", "2m")
		cut.Store(true)
		client.get(path).arrived()
		cut.Store(true)
		client.do(http.MethodPost, path, "{}").
			refused(http.StatusServiceUnavailable, "the tunnel through", "not repeated")
		if received(http.MethodGet) != 2 || received(http.MethodPost) != 1 {
			t.Errorf("the cluster received %v", server.Requests())
		}

		// A write that has not left yet waits for the bastion.
		bastion.SetDown(true)
		time.AfterFunc(time.Second, func() { bastion.SetDown(false) })
		client.do(http.MethodPost, path, "{}").arrived()
	})
}

// kubectl exec and port-forward use an upgraded connection.
func TestPrivateUpgradeCarriesDataBothWays(t *testing.T) {
	eachTunnel(t, func(t *testing.T, s *scene, _ testkit.Bastion, server *testkit.Server) {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Upgrade") == "" {
				next.ServeHTTP(w, r)
				return
			}
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nAudit-Id: 1\r\n"+
					"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
				_, _ = io.CopyN(conn, conn, 100_000)
			}
		})
		client := s.connect("--timeout", "2m")
		req := client.request(http.MethodGet, "/api/v1/namespaces/default/pods/a/exec", "")
		req.Header.Set("Connection", "Upgrade")
		req.Header.Set("Upgrade", "websocket")
		resp, err := client.http.Transport.RoundTrip(req)
		testkit.Must(t, err)
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusSwitchingProtocols {
			t.Fatal(resp.Status)
		}
		sent := strings.Repeat("0123456789", 10_000)
		upgraded := resp.Body.(io.Writer)
		go func() { _, _ = io.WriteString(upgraded, sent) }()
		if got, _ := io.ReadAll(resp.Body); string(got) != sent {
			t.Errorf("%d of %d bytes came back", len(got), len(sent))
		}
	})
}

// A command has no keep-alives of its own. The package's tests cover those of SSH and SSM.
func TestPrivateSilentCommandIsReplaced(t *testing.T) {
	t.Parallel()
	s, network := newScene(t, "eks"), testkit.NewNetwork(t)
	bastion, flags := tunnelKinds["command"](s, network)
	s.privateLightCluster(network)
	client := s.connect(append(flags, "--timeout", "2m")...)
	client.get("/api").arrived()
	bastion.Silence()
	if client.get("/api").arrived(); bastion.Logins() != 2 {
		t.Errorf("%d logins, want 2", bastion.Logins())
	}
}

func TestPrivateClusterIsDeletedOnlyIfTheBastionSaysSo(t *testing.T) {
	eachTunnel(t, func(t *testing.T, s *scene, bastion testkit.Bastion, _ *testkit.Server) {
		// The last known address is one where nothing listens.
		s.cloud.Publish(clusterName, "https://"+testkit.PrivateHost+":1", testkit.NewCA())
		const path = "/api/v1/namespaces/default/configmaps/settings"
		client := s.connect("--if-missing", "empty", "--timeout", "5s")
		client.get(path).refused(http.StatusServiceUnavailable, "the tunnel")
		s.cloud.SetState(clusterName, testkit.Absent)

		bastion.SetDown(true)
		testkit.Eventually(t, "the lookup to find no cluster", func() bool {
			r := client.get(path)
			if r.status == http.StatusNotFound {
				t.Fatalf("deleted while the bastion is down: %s", r.body)
			}
			return strings.Contains(r.body, "not treated as deleted")
		})
		if bastion.SetDown(false); !strings.HasSuffix(t.Name(), "command") {
			testkit.Eventually(t, "the bastion's report", func() bool {
				return s.connect("--if-missing", "empty", "--timeout", "5s").get(path).status == http.StatusNotFound
			})
		}
	})
}

func TestPrivateSessionEndsWithAKilledCommand(t *testing.T) {
	eachTunnel(t, func(t *testing.T, s *scene, bastion testkit.Bastion, _ *testkit.Server) {
		// The command ends when its parent has gone.
		session := s.Start("kubetoken", slices.Concat([]string{"run"}, s.args,
			[]string{"--", "/bin/sh", "-c", "echo started >&2; while kill -0 $PPID; do sleep 0.1; done"})...)
		session.Expect("started")
		if bastion.Open() != 1 {
			t.Fatalf("%d open sessions", bastion.Open())
		}
		testkit.Must(t, syscall.Kill(session.PID(), syscall.SIGKILL))
		requireSessionsEnded(t, bastion)
	})
}

func TestPrivateHasNoFallbackToADirectConnection(t *testing.T) {
	t.Parallel()
	network := testkit.NewNetwork(t)
	for kind, start := range tunnelKinds {
		s := newScene(t, "eks")
		// This cluster would answer a direct connection.
		server, _ := s.lightCluster(clusterName)
		bastion, flags := start(s, network)
		bastion.SetDown(true)
		result := s.tool("run", slices.Concat(flags, []string{"--timeout", "3s", "--", "/bin/true"})...)
		if result.Code == 0 || len(server.Requests()) > 0 {
			t.Errorf("%s: exit %d, and the cluster received %v", kind, result.Code, server.Requests())
		}
	}
}

func TestPrivateSSMUsesTheRightIdentity(t *testing.T) {
	t.Parallel()
	network := testkit.NewNetwork(t)
	for _, c := range []struct{ source, query, want string }{
		{"eks", "", "alice/admin"},
		{"eks", "?profile=network", "nina"},
		{"gke", "?region=" + aws.Region, "alice"},
		{"gke", "?profile=network", "nina"},
	} {
		s := newScene(t, c.source)
		cloud, isAWS := s.cloud.(*aws.Cloud)
		if !isAWS {
			cloud = aws.New(t)
			cloud.Login(s.Sandbox, "alice", clusterName)
		}
		s.Write(".aws/config", "[profile network]\nregion = "+aws.Region+"\n"+cloud.User("nina").INI())
		ssm := s.startSSM(cloud, network)
		s.privateLightCluster(network)
		s.tool("wait", "--timeout", "1m", "--cluster-proxy", "ssm://"+bastionInstance+c.query).OK()
		if sessions := ssm.Sessions(); len(sessions) != 1 || sessions[0].Caller.Path != c.want ||
			!sessions[0].Terminated {
			t.Errorf("%+v: the sessions are %+v", c, sessions)
		}
	}
}

func TestPrivateHostKeyIsChecked(t *testing.T) {
	t.Parallel()
	s, network := newScene(t, "file"), testkit.NewNetwork(t)
	sshd := testkit.StartSSHD(t, network)
	server := s.privateLightCluster(network)
	s.Write("key", sshd.Key.Private)
	s.args = s.argsWith("--cluster-proxy", sshd.Route, "--ssh-key", "key")

	// Waiting cannot help, so wait does not use its 10 minutes.
	s.tool("wait").Exit(12, "not in known_hosts", sshd.HostKeys[0].Fingerprint(), "--ssh-host-key")
	other := testkit.NewSSHKey().Fingerprint()
	s.tool("run", "--ssh-host-key", other, "--", "/bin/true").Exit(12, sshd.HostKeys[0].Fingerprint())
	s.tool("wait", "--ssh-host-key", "any", "--ssh-key", s.Write("other", testkit.NewSSHKey().Private)).
		Exit(12, "refused the login")
	if sshd.Logins()+len(server.Requests()) > 0 {
		t.Fatal("an unverified bastion was used")
	}
	s.tool("wait", "--ssh-host-key", "any").OK()
	s.Write(".ssh/known_hosts", sshd.KnownHost(sshd.HostKeys[1]))
	s.tool("wait").OK()
	s.tool("kubeconfig").Exit(0, s.Path("key")).Hides(keyLine(sshd.Key.Private))
	s.tool("kubeconfig", "-o", "provider", "--ssh-host-key", other).
		Exit(0, sshd.Route, `file("`+s.Path("key")+`")`, other).Hides(keyLine(sshd.Key.Private))
	// A registration with a wrong fingerprint does not borrow the connection of a correct registration.
	s.connect().get("/api").arrived()
	if r := s.connect("--ssh-host-key", other).get("/api"); !strings.Contains(r.body, "matches --ssh-host-key") {
		t.Errorf("got %d %s", r.status, r.body)
	}

	before := len(server.Requests())
	insecure := s.Write("insecure.yaml", fmt.Sprintf(`{current-context: a, users: [{name: a, user: {token: abcdef}}],
contexts: [{name: a, context: {cluster: a, user: a}}],
clusters: [{name: a, cluster: {server: %q, insecure-skip-tls-verify: true}}]}`, server.URL))
	s.Kubetoken("wait", "file", "--path", insecure, "--cluster-proxy", sshd.Route, "--ssh-key", "key",
		"--ssh-host-key", "any").Exit(2, "cannot be any", "not verified")
	if len(server.Requests()) != before {
		t.Error("a credential was sent with neither the bastion nor the cluster verified")
	}
}

func TestPrivateFlagsAreChecked(t *testing.T) {
	t.Parallel()
	s, key := newScene(t, "eks"), testkit.NewSSHKey()
	const route = "ssh://ops@127.0.0.1:1"
	for want, flags := range map[string][]string{
		"must start with ssm://, ssh://, command:": {"--cluster-proxy", "i-0abc123"},
		"takes no password":                        {"--cluster-proxy", "ssh://ops:marker-secret@127.0.0.1:1"},
		"does nothing unless":                      {"--cluster-proxy", "ssm://i-0abc", "--ssh-host-key", "any"},
		"starts with SHA256:":                      {"--cluster-proxy", route, "--ssh-host-key", "marker-secret"},
		"not a path":                               {"--cluster-proxy", route, "--ssh-key=" + key.Private},
		"unknown flag":                             {"--cluster-proxy", route, "--ssh-key-text=marker-secret"},
	} {
		s.tool("wait", flags...).Exit(2, want).Hides("marker-secret", keyLine(key.Private))
	}
	s.plugin("--cluster-proxy", route).Exit(2, "--broker", "kubetoken run")
}

func TestPrivateTunnelNeverComesFromAKubeconfig(t *testing.T) {
	t.Parallel()
	s := newScene(t, "secret")
	program := s.Program("record", ": >"+s.Path("ran"))
	for _, route := range []string{"command:" + program, "ssh://ops@127.0.0.1:1", "ssm://" + bastionInstance} {
		text := strings.Replace(kubeapi.Kubeconfig("a", nowhere, testkit.NewCA().PEM, "{token: abcdef}"),
			"server:", "proxy-url: "+testkit.JSON(route)+"\n    server:", 1)
		s.cloud.(*secret.Cloud).Put(clusterName, map[string]string{"value": text})
		s.tool("wait", "--allow-proxy-url").Exit(16, "proxy-url")
		s.Kubetoken("wait", "file", "--path", s.Write("file.yaml", text)).Exit(16, "proxy-url")
	}
	if _, err := os.Stat(s.Path("ran")); err == nil {
		t.Error("a kubeconfig ran a program")
	}
}

// unansweredPort returns a loopback port that drops connection attempts, because its queue is full.
func unansweredPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	raw, err := listener.(*net.TCPListener).SyscallConn()
	testkit.Must(t, err)
	testkit.Must(t, raw.Control(func(fd uintptr) { testkit.Must(t, syscall.Listen(int(fd), 0)) }))
	filler, err := web.Dial(t.Context(), "tcp", listener.Addr().String())
	testkit.Must(t, err)
	t.Cleanup(func() { _ = filler.Close() })
	return listener.Addr().String()
}

func TestPrivateEndpointIsNamedWhenItTimesOut(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	cluster := aws.Active("https://"+unansweredPort(t), testkit.NewCA())
	s.cloud.(*aws.Cloud).SetCluster(clusterName, cluster)
	s.tool("wait", "--timeout", "5s").Exit(15).Hides("private endpoint")

	cluster.VPC = map[string]any{"endpointPublicAccess": false, "endpointPrivateAccess": true}
	s.cloud.(*aws.Cloud).SetCluster(clusterName, cluster)
	s.tool("wait", "--timeout", "5s").Exit(15, "only a private endpoint", "--cluster-proxy")
	s.tool("run", "--timeout", "5s", "--", "/bin/true").Exit(15, "only a private endpoint", "--cluster-proxy")
}

// The official plugin is the evidence that the stand-in speaks the protocol of AWS, and not only that of kubetoken.
func TestPrivateStandInServesTheOfficialPlugin(t *testing.T) {
	t.Parallel()
	s, network := newScene(t, "eks"), testkit.NewNetwork(t)
	ssm := s.startSSM(s.cloud.(*aws.Cloud), network)
	server, ca := s.lightCluster(clusterName)
	s.cloud.Publish(clusterName, "https://"+s.startOfficialPlugin(ssm, network.Expose(t, server.URL)), ca)
	body := strings.Repeat("0123456789", 20000)
	if got := s.connect().do(http.MethodPost, "/api/v1/namespaces", body).arrived(); got.Body != body {
		t.Errorf("%d bytes arrived, of %d", len(got.Body), len(body))
	}
}

// The guide's commands run as they stand. Every host name that ssh is given leads to one sshd.
func TestPrivateGuideRuns(t *testing.T) {
	t.Parallel()
	s, network := newScene(t, "eks"), testkit.NewNetwork(t)
	sshd := testkit.StartSSHD(t, network)
	s.privateLightCluster(network)
	s.Env["AWS_REGION"] = aws.Region
	_, port, _ := net.SplitHostPort(sshd.Address)
	config := sshd.ClientConfig(s.Sandbox)
	s.useSSH(s.Write("ssh_config", fmt.Sprintf("Include %s\nHost *\n  HostName 127.0.0.1\n  Port %s\n", config, port)))
	for program, args := range map[string]string{
		"gcloud": "compute start-iap-tunnel bastion 22 --zone europe-west1-b --listen-on-stdin",
		"aws":    "ec2-instance-connect open-tunnel --instance-id " + bastionInstance,
	} {
		s.Program(program, fmt.Sprintf(`[ "$*" = %q ] && echo >>%q && exec %q -F %q -W %s bastion`,
			args, s.Path("calls"), testkit.Tool(t, "ssh"), config, sshd.Address))
	}
	local := strings.NewReplacer("wait gke", "wait eks", "ec2-user", testkit.BastionUser,
		"bastion.example.com", sshd.Address, "~/.ssh/google_compute_engine", s.Write(".ssh/bastion", sshd.Key.Private),
		"SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s", sshd.HostKeys[0].Fingerprint())
	// The first block is what TestPrivateClusterWithRealClients runs.
	for _, block := range codeBlocks(t, "docs/private-clusters.md", "sh", 6)[1:] {
		s.with("KUBETOKEN_TIMEOUT", "1m").Run("/bin/sh", "-ec", local.Replace(block)).Exit(0, "is ready")
	}
	if len(s.Read("calls")) < 2 {
		t.Error("the recipes did not go through gcloud and aws")
	}
}
