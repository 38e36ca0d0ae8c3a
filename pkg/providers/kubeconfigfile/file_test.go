package kubeconfigfile_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gardener"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubeapi"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/secret"
)

const (
	server = "https://k3s.example:6443"
	// marker stands in every value that must never be shown.
	marker = "MARKER"
)

// scene is a kubeconfig in a folder other than the working one.
type scene struct {
	*testkit.Sandbox
	ca *testkit.CA
}

var args = []string{"file", "--path", "lab/k3s.yaml"}

func newScene(t *testing.T) *scene {
	t.Parallel()
	return &scene{testkit.NewSandbox(t), testkit.NewCA()}
}

func (s *scene) kubeconfig(user string) string {
	return kubeapi.Kubeconfig("default", server, s.ca.PEM, user)
}
func (s *scene) write(user string) { s.Write("lab/k3s.yaml", s.kubeconfig(user)) }

func (s *scene) mint(extra ...string) testkit.Result {
	return s.Kubetoken(slices.Concat(args, extra)...)
}

func (s *scene) generate(extra ...string) testkit.Result {
	return s.Kubetoken(slices.Concat([]string{"kubeconfig"}, args, extra)...)
}

func plugin(command string, args ...string) string {
	return fmt.Sprintf("{exec: {apiVersion: %s, command: %s, args: %s}}", source.ExecV1beta1, command,
		testkit.JSON(args))
}

func TestEachKindOfUserIsReadAnew(t *testing.T) {
	s := newScene(t)
	now := time.Now().Truncate(time.Second)
	pair, old := s.ca.Client("ann", now.Add(2*time.Hour)), s.ca.Client("old", now.Add(-time.Hour))
	jwt := secret.JWT(fmt.Sprintf(`{"exp":%d}`, now.Add(time.Hour).Unix()))
	for name, content := range map[string]string{
		"ann.crt": string(pair.Cert), "ann.key": string(pair.Key), "old.crt": string(old.Cert),
		"old.key": string(old.Key),
		"token":   "\ufeff" + jwt + "\r\n",
	} {
		s.Write("lab/"+name, content)
	}
	s.Program("login", `echo "{kind: ExecCredential, apiVersion: `+source.ExecV1beta1+`, status: {$1}}"`)
	until := func(life time.Duration) string {
		return "expirationTimestamp: " + now.Add(life).UTC().Format(time.RFC3339)
	}
	for _, c := range []struct {
		user, token string
		certificate bool
		life        time.Duration
	}{
		{"{token: " + jwt + "}", jwt, false, time.Hour},
		{"{tokenFile: token}", jwt, false, time.Hour},
		{"{client-certificate: ann.crt, client-key: ann.key}", "", true, 2 * time.Hour},
		{"{client-certificate: ann.crt, client-key: ann.key, token: t}", "t", true, 2 * time.Hour},
		{"{client-certificate: old.crt, client-key: old.key, tokenFile: token}", jwt, false, time.Hour},
		{"{auth-provider: {name: oidc, config: {id-token: " + jwt + "}}}", jwt, false, time.Hour},
		{plugin("../bin/login", "token: t, "+until(3*time.Hour)), "t", false, 3 * time.Hour},
		{plugin("login", "token: "+jwt), jwt, false, time.Hour},
		{plugin("login", "token: "+jwt+", "+until(3*time.Hour)), jwt, false, time.Hour},
		{plugin("login", "token: "+jwt+", "+until(30*time.Minute)), jwt, false, 30 * time.Minute},
	} {
		s.write(c.user)
		cred := s.mint().Credential()
		if cred.Token != c.token || bytes.Equal(cred.ClientKey, pair.Key) != c.certificate ||
			(cred.ClientKey != nil) != c.certificate || !cred.Expiry.Equal(now.Add(c.life-time.Minute)) {
			t.Errorf("%s: got %q and %q until %s", c.user, cred.Token, cred.ClientCertificate, cred.Expiry)
		}
	}
}

func TestWhatIsNotThereYetIsNotReady(t *testing.T) {
	s := newScene(t)
	notReady := func(says string, flags ...string) {
		t.Helper()
		s.mint(flags...).Exit(14, says)
		s.generate(flags...).Exit(14, says)
	}
	notReady("no kubeconfig at " + s.Path("lab/k3s.yaml"))
	s.generate("--broker").Exit(14, "give --context-server")
	const server = "--context-server=https://k3s.example"
	s.generate("--broker", server).Exit(0, s.Path("lab/k3s.yaml"))
	s.Write("lab/k3s.yaml", "")
	notReady("no current context")
	s.write("{tokenFile: later}")
	notReady(s.Path("lab/later"))
	notReady(`"default"`, "--context", "later")
	s.generate("--broker", server, "--context", "later").Exit(0, "file-later")
	s.write("{}")
	s.mint().Exit(14, "no token")

	// 13 would say that this cluster is gone.
	s.write(plugin("kubetoken", secret.New(t).Login(s.Sandbox, "ann", "absent")...))
	s.mint().Exit(10, "does not exist")
}

func TestRefusalsNameTheCause(t *testing.T) {
	s := newScene(t)
	for user, says := range map[string]string{
		"{token: MARKER, as: MARKER}":                   "sets as, which",
		"{token: t, as: MARKER, as-groups: [MARKER]}":   "sets as, as-groups, which",
		"{username: MARKER, password: MARKER}":          "sets password, username, which",
		"{as: MARKER, " + plugin("never-run")[1:]:       "sets as, which",
		"{token: [MARKER]}":                             "wrong type near line",
		"{client-certificate-data: TUFSS0VS, token: t}": "client-key",
	} {
		s.write(user)
		s.mint("--debug").Exit(16, says).Hides(marker)
		s.generate().Exit(16, says).Hides(marker)
	}
	s.Write("lab/k3s.yaml", strings.Replace(s.kubeconfig("{token: t}"), server, "http://127.0.0.1:1", 1))
	s.mint().Exit(16, "https://")

	s.write("{token: t}")
	s.mint("--context-server", server).OK()
	s.mint("--context-server", "https://other.example").Exit(2, server, "pins it to https://other.example")
	s.Kubetoken("file").Exit(2, "--path")
	testkit.Must(t, syscall.Mkfifo(s.Path("pipe"), 0o600))
	for path, says := range map[string]string{
		"pipe": "regular file", "lab": "regular file", "lab/k3s.yaml:b": "one file",
	} {
		s.Kubetoken("file", "--path", path).Exit(2, says)
	}
}

func TestAGeneratedEntryIsPinnedAndHoldsNoSecret(t *testing.T) {
	s := newScene(t)
	s.Write("lab/ca.pem", string(s.ca.PEM)+string(s.ca.Own().Key))
	s.Write("lab/k3s.yaml", strings.Replace(s.kubeconfig("{token: MARKER}"),
		"certificate-authority-data: "+testkit.JSON(s.ca.PEM),
		"certificate-authority: ca.pem\n    tls-server-name: k3s\n    proxy-url: socks5h://bastion:1080", 1))
	config, err := clientcmd.Load([]byte(s.generate().OK().Hides(marker).Stdout))
	testkit.Must(t, err)
	cluster, exec := config.Clusters["file-k3s"], config.AuthInfos["file-k3s"].Exec
	if cluster.Server != server || !bytes.Equal(cluster.CertificateAuthorityData, s.ca.PEM) ||
		cluster.TLSServerName != "k3s" || cluster.ProxyURL != "socks5://bastion:1080" ||
		!slices.Equal(exec.Args, []string{
			"file", "--path", s.Path("lab/k3s.yaml"), "--context", "default", "--context-server", server,
		}) {
		t.Errorf("got %+v and %q", cluster, exec.Args)
	}
	s.Kubetoken(exec.Args...).OK()
	s.Write("lab/k3s.yaml", strings.Replace(s.kubeconfig("{token: MARKER}"), server, "https://other.example", 1))
	s.Kubetoken(exec.Args...).Exit(2, "pins it to "+server).Hides(marker)
	s.generate("--broker").Exit(0, "https://other.example")

	testkit.Must(t, os.Remove(s.Path("lab/k3s.yaml")))
	s.generate("--broker").Exit(14, "give --context-server")
	s.generate("--broker", "--context-server", server).OK()
	s.generate("--broker", "-o", "terraform").Exit(0, "does not exist yet")
}

func TestLoopsStopAtOnce(t *testing.T) {
	s := newScene(t)
	s.write(plugin(s.Program("counted", `echo >>runs; exec kubetoken "$@"`), args...))
	s.mint().Exit(2, "leads back to this same call")
	if runs := len(s.Read("runs")); runs != 1 {
		t.Errorf("the plugin ran %d times", runs)
	}

	s.write("{token: t}")
	s.generate("--merge", "lab/k3s.yaml", "--alias", "default").Exit(2, "is unchanged", "--alias")
	s.generate("--merge", "lab/k3s.yaml").OK()
	merged := s.Read("lab/k3s.yaml")
	// The current context now runs kubetoken on the first one.
	if token := s.mint().Credential().Token; token != "t" {
		t.Errorf("got %q", token)
	}
	s.generate("--merge", "lab/k3s.yaml").Exit(2, "leads back to this same call", "--context")
	s.generate("--merge", "lab/k3s.yaml", "--context", "file-k3s", "--alias", "file-k3s").Exit(2, "is unchanged")
	if s.Read("lab/k3s.yaml") != merged {
		t.Error("a refused merge changed the file")
	}
}

func TestARejectionReachesANestedKubetoken(t *testing.T) {
	s, garden := newScene(t), gardener.New(t)
	garden.Publish("prod", server, s.ca)
	s.write(plugin("kubetoken", garden.Login(s.Sandbox, "ann", "prod")...))
	s.mint().OK()
	garden.Revoke()
	// This test process is the client, which asks again after a 401.
	s.Env[source.ExecInfoVariable] = `{"apiVersion":"` + source.ExecV1 + `"}`
	for _, rejected := range []bool{true, false} {
		if _, err := garden.Identify("prod", s.mint().Credential()); (err != nil) != rejected {
			t.Errorf("the cluster says %v", err)
		}
	}
}

func TestRunWithARealCluster(t *testing.T) {
	s, cluster := newScene(t), testkit.StartCluster(t, testkit.ClusterOptions{})
	pair := cluster.CA.Client("ann", time.Now().Add(time.Hour))
	s.Write("lab/ann.crt", string(pair.Cert))
	s.Write("lab/ann.key", string(pair.Key))
	wait := s.Start("kubetoken", append([]string{"wait"}, args...)...)
	wait.Expect("no kubeconfig")
	const user = "{client-certificate: ann.crt, client-key: ann.key}"
	config := kubeapi.Kubeconfig("default", cluster.URL, cluster.CA.PEM, user)
	s.Write("lab/new", strings.Replace(config, "context: {", "context: {namespace: shop, ", 1))
	testkit.Must(t, os.Rename(s.Path("lab/new"), s.Path("lab/k3s.yaml")))
	wait.Wait().Exit(0, "is ready")

	s.Kubetoken(append([]string{"whoami"}, args...)...).
		Exit(0, `the client certificate of context "default"`, s.Path("lab/k3s.yaml"), "ann")
	s.Kubetoken("__complete", "file", "--path", "lab/k3s.yaml", "--context", "").Exit(0, "default\n")
	s.generate().Exit(0, "namespace: shop")

	s.Env["KUBECTL"] = testkit.Tool(t, "kubectl")
	run := func(script string) testkit.Result {
		return s.Kubetoken(slices.Concat([]string{"run"}, args, []string{"--", "/bin/sh", "-c", script})...)
	}
	run(`$KUBECTL auth whoami && $KUBECTL config view --minify`).Exit(0, "ann", "namespace: shop")
	// Inside, KUBECONFIG is the proxy's. It is a kubeconfig like any other, and no loop.
	run(`kubetoken run file --path "$KUBECONFIG" -- $KUBECTL auth whoami`).Exit(0, "ann")

	// A plugin that reads KUBECONFIG gets the one from outside, and so its loop is seen.
	s.Env["KUBECONFIG"] = s.Write("lab/k3s.yaml", kubeapi.Kubeconfig("default", cluster.URL, cluster.CA.PEM,
		plugin(s.Program("login", `exec kubetoken file --path "$KUBECONFIG"`))))
	run("echo started").Exit(2, "leads back to this same call").Hides("started")
}

func TestKubectlGoesThroughASocks5hProxy(t *testing.T) {
	s := newScene(t)
	cluster := testkit.NewServerTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization"))
	}), &tls.Config{Certificates: []tls.Certificate{s.ca.Server("k3s.example").TLS()}})
	proxy := testkit.SOCKSProxy(t, "k3s.example:6443", strings.TrimPrefix(cluster.URL, "https://"))
	socks5h := strings.Replace(proxy, "socks5:", "socks5h:", 1)
	s.write("{token: ann}")
	s.generate("--cluster-proxy", socks5h, "--merge", s.Path(".kube/config")).OK()
	s.Run("kubectl", "get", "--raw", "/api").Exit(0, "Bearer ann")
	s.generate("--cluster-proxy", socks5h, "-o", "terraform").Exit(0, proxy).Hides("socks5h")
}
