package testkit

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/web"
)

// ClusterOptions say how a cluster checks credentials. Certificates from its CA always pass.
type ClusterOptions struct {
	// ReviewToken is the token webhook, as for EKS and GKE. Its answers are never cached.
	ReviewToken func(token string) (user string, err error)
	// AuthenticationConfig is a file for --authentication-config, as for Entra.
	AuthenticationConfig string
	// RBAC turns authorization on. Without it, whoever authenticates may do anything.
	RBAC bool
	// Flags are added to kube-apiserver's.
	Flags []string
	// Network, if set, is where the API server runs, as PrivateHost. Kubectl cannot reach it there.
	Network *Network
}

// Cluster is a real etcd and kube-apiserver, with a port and a CA of its own.
type Cluster struct {
	URL string
	// CA signs the serving certificate, and client certificates that the cluster accepts.
	CA *CA
	// AdminToken is for setting the scene.
	AdminToken string
	// Client trusts CA and sends no credential.
	Client *http.Client

	sandbox         *Sandbox
	network         *Network
	flags           []string
	etcd, apiserver *process
}

// StartCluster returns when the API server is ready. It stops when the test ends.
func StartCluster(t testing.TB, options ClusterOptions) *Cluster {
	t.Helper()
	Tool(t, "kube-apiserver")
	s, port := NewSandbox(t), FreePort(t)
	c := &Cluster{URL: "https://127.0.0.1:" + port, CA: NewCA(), AdminToken: rand.Text(), sandbox: s}
	transport := &http.Transport{DialContext: web.Dial, TLSClientConfig: &tls.Config{RootCAs: c.CA.Pool()}}
	c.Client = &http.Client{Transport: transport}

	etcdURL, peerURL := "http://127.0.0.1:"+FreePort(t), "http://127.0.0.1:"+FreePort(t)
	c.etcd = s.startProcess("etcd", "--data-dir", s.Path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcdURL, "--advertise-client-urls", etcdURL, "--heartbeat-interval=20",
		"--election-timeout=200",
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL, "--initial-cluster",
		"default="+peerURL)

	if c.network = options.Network; c.network != nil {
		c.URL, transport.DialContext = "https://"+PrivateHost+":"+port, c.network.Dial
		c.network.Expose(t, etcdURL)
	}

	serving := c.CA.Server("kubernetes.default.svc", PrivateHost)
	key := s.Write("serving.key", string(serving.Key))
	c.flags = append([]string{
		"--etcd-servers=" + etcdURL, "--secure-port=" +
			port, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--enable-priority-and-fairness=false",
		"--tls-cert-file=" + s.Write("serving.crt", string(serving.Cert)), "--tls-private-key-file=" + key,
		"--service-account-key-file=" + key, "--service-account-signing-key-file=" +
			key, "--service-account-issuer=https://kubernetes.default.svc",
		"--client-ca-file=" + s.Write("ca.crt", string(c.CA.PEM)), "--disable-admission-plugins=ServiceAccount",
		"--token-auth-file=" + s.Write("tokens.csv", c.AdminToken+",admin,admin,system:masters\n"),
	}, options.flags(s)...)
	c.Start()
	return c
}

func (o ClusterOptions) flags(s *Sandbox) []string {
	flags := []string{"--authorization-mode=RBAC"}
	if !o.RBAC {
		flags = []string{"--authorization-mode=AlwaysAllow", "--anonymous-auth=false"}
	}
	if o.ReviewToken != nil {
		webhook := NewServer(s.t, tokenWebhook(o.ReviewToken))
		if o.Network != nil {
			o.Network.Expose(s.t, webhook.URL)
		}
		config := kubeconfig(webhook.URL, WebCA().PEM, "{}")
		flags = append(flags, "--authentication-token-webhook-config-file="+s.Write("webhook.yaml", config),
			"--authentication-token-webhook-version=v1", "--authentication-token-webhook-cache-ttl=0s")
	}
	if o.AuthenticationConfig != "" {
		flags = append(flags, "--authentication-config="+s.Write("authentication.yaml", o.AuthenticationConfig))
	}
	return append(flags, o.Flags...)
}

// Start starts the API server, or starts it again after Pause with its data intact.
func (c *Cluster) Start() {
	t := c.sandbox.t
	t.Helper()
	c.apiserver = c.network.start(c.sandbox, "kube-apiserver", c.flags...)
	Eventually(t, "kube-apiserver", func() bool {
		c.etcd.requireRunning(t)
		c.apiserver.requireRunning(t)
		ready, _ := c.Admin(http.MethodGet, "/readyz", "")
		if ready != http.StatusOK {
			return false
		}
		namespace, _ := c.Admin(http.MethodGet, "/api/v1/namespaces/default", "")
		return namespace == http.StatusOK
	})
}

// Pause kills the API server and leaves etcd running.
func (c *Cluster) Pause() { c.apiserver.kill() }

// Stop ends the cluster for good.
func (c *Cluster) Stop() {
	c.apiserver.kill()
	c.etcd.kill()
}

// Admin makes one request as the administrator. The status is 0 if no answer came.
func (c *Cluster) Admin(method, path, jsonBody string) (status int, body string) {
	req := must(http.NewRequest(method, c.URL+path, strings.NewReader(jsonBody)))
	req.Header.Set("Authorization", "Bearer "+c.AdminToken)
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.Client.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data)
}

// Kubectl runs the real kubectl as the administrator and requires success.
func (c *Cluster) Kubectl(args ...string) Result {
	c.sandbox.t.Helper()
	config := c.sandbox.Write("admin.yaml", c.TokenKubeconfig(c.AdminToken))
	return c.sandbox.Run("kubectl", append([]string{"--kubeconfig", config}, args...)...).OK()
}

// TokenKubeconfig returns a kubeconfig for this cluster with a static token.
func (c *Cluster) TokenKubeconfig(token string) string {
	return kubeconfig(c.URL, c.CA.PEM, "{token: "+JSON(token)+"}")
}

// ExecKubeconfig returns a kubeconfig for this cluster whose user runs kubetoken with args.
func (c *Cluster) ExecKubeconfig(apiVersion string, args ...string) string {
	return kubeconfig(c.URL, c.CA.PEM,
		fmt.Sprintf("{exec: {apiVersion: %s, command: kubetoken, interactiveMode: IfAvailable, args: %s}}",
			apiVersion, JSON(args)))
}

func kubeconfig(server string, ca []byte, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority-data: %s}}]
users: [{name: test, user: %s}]
`, server, JSON(ca), user)
}

// Whoami asks the cluster, through the real kubectl, who a kubeconfig's user is.
func (s *Sandbox) Whoami(kubeconfigPath string) Result {
	s.t.Helper()
	return s.Run("kubectl", "--kubeconfig", kubeconfigPath, "auth", "whoami", "-o",
		"jsonpath={.status.userInfo.username}")
}

// FreePort picks a port below the ephemeral range, where no other listener or dial will take it meanwhile.
func FreePort(t testing.TB) string {
	t.Helper()
	for range 100 {
		const first, count = 18000, 7000
		number := first + mathrand.IntN(count)
		port := strconv.Itoa(number)
		// Its twin in the next range is held as a claim, which tests in other processes see too.
		claim, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(number+count))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatal("no free port")
	return ""
}

type process struct {
	cmd    *exec.Cmd
	output bytes.Buffer
	ended  chan struct{}
}

func (s *Sandbox) startProcess(name string, args ...string) *process {
	s.t.Helper()
	p := &process{cmd: exec.Command(Tool(s.t, name), args...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = s.Home, s.Environ(), &p.output, &p.output
	dieWithParent(p.cmd)
	Must(s.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	s.t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

func (p *process) requireRunning(t testing.TB) {
	t.Helper()
	select {
	case <-p.ended:
		t.Fatalf("%s ended:\n%s", p.cmd.Path, &p.output)
	default:
	}
}
