package kubeconfigsecret_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubeapi"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/secret"
)

func plugin(command string, args ...string) string {
	return fmt.Sprintf("{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: %s, args: %s}}", command,
		testkit.JSON(args))
}

func printToken(token string) string {
	return `echo '{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1beta1","status":{"token":"'"` +
		token + `"'"}}'`
}

func published(t *testing.T) *scene {
	s := newScene(t)
	s.cloud.Publish("prod", server, s.ca)
	return s
}

func (s *scene) logInAs(user string) {
	s.Env["KUBECONFIG"] = s.Write("config", s.cloud.Kubeconfig(user))
}

func (s *scene) requireReader(t *testing.T, result testkit.Result, want string) {
	t.Helper()
	if got, err := s.cloud.Identify("prod", result.Credential()); got != want {
		t.Errorf("the Secret was read by %q (%v), want %q", got, err, want)
	}
}

func TestChoosingTheManagementCluster(t *testing.T) {
	t.Parallel()
	s := published(t)
	config := func(user string) string { return s.cloud.Kubeconfig("{token: " + s.cloud.Token(user) + "}") }
	s.Write("flag.yaml", utf16LE(strings.ReplaceAll(config("flag"), "\n", "\r\n")))
	s.Write(".kube/config", strings.Replace(config("home"), "context: {", "context: {namespace: clusters, ", 1))
	s.requireReader(t, s.mint(), "robot")
	s.requireReader(t, s.mint("--kubeconfig", "~/flag.yaml"), "flag")
	s.mint("--kubeconfig", "absent").Exit(10, "no kubeconfig at "+s.Path("absent"))
	s.mint("--kubeconfig", s.Home).Exit(10, "cannot read")
	s.mint("--context", "typo").Exit(2, `no context "typo"`, `"management"`)
	s.Kubetoken("secret", "--name", "prod").Exit(13, "default/prod")
	s.Env["KUBECONFIG"] = ""
	s.requireReader(t, s.Kubetoken("secret", "--name", "prod"), "home")

	s.mint("--in-cluster").Exit(10, "KUBERNETES_SERVICE_HOST")
	s.mint("--in-cluster", "--context", "a").Exit(2, "--in-cluster")
	s.mint("--server", "http://a").Exit(2, "--server")
	s.Kubetoken("secret").Exit(2, "--name")
	for _, name := range []string{"..", "a/b", "a?watch=1", "Prod", "a%2fb", strings.Repeat("a", 254)} {
		s.Kubetoken("secret", "--name", name).Exit(2, "--name is not a Kubernetes name")
		s.Kubetoken("secret", "--name", "a", "--namespace", name).Exit(2, "--namespace is not a Kubernetes name")
	}
}

func TestUnusableManagementConfigNeverFallsBack(t *testing.T) {
	t.Parallel()
	s := published(t)
	good := s.Read("management-robot.yaml")
	s.Env["KUBERNETES_MASTER"] = s.cloud.Server.URL
	for _, c := range []struct {
		config string
		code   int
		says   string
	}{
		{"", 10, "no current context"},
		{strings.Replace(good, `current-context: "management"`, "", 1), 10, `--context: "management"`},
		{strings.Replace(good, s.cloud.Server.URL, "", 1), 16, "server is missing"},
		{strings.Replace(good, s.cloud.Server.URL, "http://management.example", 1), 16, "https://"},
		{strings.Replace(good, `{cluster: "management"`, `{cluster: gone`, 1), 16, `cluster "gone"`},
		{strings.Replace(good, `user: "management"}`, `user: gone}`, 1), 16, `user "gone"`},
		{"users: MARKER", 16, "near line 1"},
		{s.cloud.Kubeconfig(`{token: "MARKER\r\nX: 1"}`), 16, "line break"},
		{s.cloud.Kubeconfig(certificateUser(s.ca.Client("a", time.Now().Add(-time.Hour)))), 10, "certificate expired"},
		{s.cloud.Kubeconfig("{auth-provider: {name: oidc, config: {id-token: " + secret.JWT(`{"exp":1}`) + "}}}"),
			11, "kubectl"},
	} {
		s.mint("--kubeconfig", s.Write("bad", c.config)).Exit(c.code, c.says).Hides(marker)
	}
	s.With("KUBECONFIG", "").Kubetoken(s.args...).Exit(10, "no kubeconfig at "+s.Path(".kube/config"))
	if requests := s.cloud.Server.Requests(); len(requests) > 0 {
		t.Errorf("requests: %q", requests)
	}

	idToken := secret.JWT(`{"exp":9999999999}`)
	s.cloud.Accept(idToken, "ann")
	s.logInAs("{auth-provider: {name: oidc, config: {id-token: " + idToken + "}}}")
	s.requireReader(t, s.mint(), "ann")
	s.logInAs("{}")
	s.mint().Exit(10, "has no credentials")
	s.logInAs("{token: " + secret.JWT(`{"exp":1000000000}`) + "}")
	s.mint().Exit(12, "rejected", "expired at 2001")
}

func TestACertificateErrorNamesTheKubeconfigsField(t *testing.T) {
	t.Parallel()
	s := published(t)
	config := kubeapi.Kubeconfig("management", s.cloud.Server.URL, testkit.NewCA().PEM, "{token: a}")
	s.mint("--kubeconfig", s.Write("other-ca", config)).Exit(15, "certificate-authority-data")
	config = strings.Replace(
		s.Read("management-robot.yaml"),
		"server: ",
		"tls-server-name: other.example\n    server: ",
		1,
	)
	s.mint("--kubeconfig", s.Write("other-name", config)).Exit(15, "tls-server-name")
}

func TestOnlyTheAPIServerCanSayThatASecretIsMissing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Kubetoken("secret", "--name", "prod.kubeconfig", "--namespace", "garden-shop").
		Exit(13, "kubetoken gardener --shoot prod --namespace garden-shop")
	s.mint().Exit(13, `context "management" at `+s.cloud.Server.URL,
		`as user "management" of `+s.Path("management-robot.yaml")).Hides("gardener")
	for _, c := range []struct {
		status int
		body   string
	}{
		{404, "<html>MARKER</html>"},
		{404, `{"kind":"Status","code":404,"reason":"NotFound","message":"MARKER","details":{}}`},
		{404, `{"kind":"Status","code":404,"reason":"NotFound","details":{"kind":"clusters","name":"prod"}}`},
		{403, "<html>MARKER</html>"},
		{200, `{}`},
		{200, `{"kind":"Secret","data":{"value":"MARKER!"}}`},
	} {
		s.cloud.Server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		s.mint().Exit(15).Hides(marker)
	}
}

func TestManagementPluginFailures(t *testing.T) {
	t.Parallel()
	s := published(t)
	for _, c := range []struct {
		script string
		code   int
		says   string
	}{
		{`echo "bad client $*" >&2; echo MARKER; exit 13`, 10,
			"exit code 13: bad client --oidc-client-secret=[redacted]"},
		{"echo MARKER", 16, "not an ExecCredential"},
		{printToken(""), 10, "gave no token"},
		{"exec yes MARKER", 16, "limit of 1 MiB"},
	} {
		s.logInAs(plugin(s.Program("login", c.script), "--oidc-client-secret=MARKER"))
		s.mint("--debug").Exit(c.code, c.says).Hides(marker)
	}
	s.Program("login", "exec sleep 600")
	s.mint("--timeout", "1s").Exit(15)
	s.logInAs("{exec: {apiVersion: client.authentication.k8s.io/v1, command: absent, installHint: " +
		"100% easy to install}}")
	s.mint().Exit(10, "absent", "100% easy to install")
	s.logInAs("{exec: {apiVersion: client.authentication.k8s.io/v1, command: login, interactiveMode: Always}}")
	s.mint().Exit(11, "needs a terminal")
}

func TestManagementPluginIsQuietUnlessAPersonIsThere(t *testing.T) {
	t.Parallel()
	s := published(t)
	s.logInAs(plugin(s.Program("login",
		`printf 'Your token: ' >&2; read token || token=`+s.cloud.Token("robot")+"\n"+printToken("$token"))))
	result := s.mint()
	if s.requireReader(t, result, "robot"); result.Stderr != "" {
		t.Errorf("stderr: %s", result.Stderr)
	}
	session := s.StartInTerminal("kubetoken", s.args...)
	session.Expect("Your token:")
	session.Type(s.cloud.Token("ann"))
	s.requireReader(t, session.Wait(), "ann")
}

func TestRejectedPluginIsRunOnceMore(t *testing.T) {
	t.Parallel()
	s := published(t)
	s.logInAs(plugin(s.Program("login",
		"token=stale; [ -e runs ] && token="+s.cloud.Token("robot")+"; echo >>runs\n"+printToken("$token"))))
	s.requireReader(t, s.mint(), "robot")
	s.cloud.Refuse("robot")
	s.mint().Exit(12, "rejected")
	if runs := len(s.Read("runs")); runs != 4 {
		t.Errorf("the plugin ran %d times in two calls, want 4", runs)
	}
}

func TestNestedKubetokenKeepsItsExitCode(t *testing.T) {
	t.Parallel()
	s, outer := published(t), secret.New(t)
	args := outer.Login(s.Sandbox, "robot", "management")
	s.logInAs(plugin("kubetoken", append(args, "--kubeconfig", s.Env["KUBECONFIG"])...))
	// 13 would say that the target is gone.
	for state, code := range map[testkit.State]int{testkit.Absent: 10, testkit.Creating: 14, testkit.Forbidden: 12} {
		outer.SetState("management", state)
		result := s.mint().Exit(code, `secret prod: context "management": secret management: `, "hint: ")
		if lines := strings.Count(result.Stderr, "\n"); lines != 2 {
			t.Errorf("want a message and a hint:\n%s", result.Stderr)
		}
	}
	outer.Put("management", data{"token": s.cloud.Token("nested")})
	s.requireReader(t, s.mint(), "nested")
}

func TestLoopStopsAtOnce(t *testing.T) {
	t.Parallel()
	s := published(t)
	s.logInAs(plugin(s.Program("counted", `echo >>runs; exec kubetoken "$@"`), s.args...))
	s.mint().Exit(2, "leads back to this same call", "--context")
	if runs := len(s.Read("runs")); runs != 1 {
		t.Errorf("the plugin ran %d times", runs)
	}
	s.generate("--broker").Exit(2, "leads back to this same call")

	a, b := s.Path("a"), s.Path("b")
	s.Write("a", s.cloud.Kubeconfig(plugin("kubetoken", "secret", "--name", "a", "--kubeconfig", b)))
	s.Write("b", s.cloud.Kubeconfig(plugin("kubetoken", "secret", "--name", "b", "--kubeconfig", a)))
	s.mint("--kubeconfig", a).Exit(2, "leads back to this same call")
}

func TestLoopThroughTheBrokerStops(t *testing.T) {
	t.Parallel()
	s := published(t)
	s.Env["KUBETOKEN_BROKER_ADDR"] = "127.0.0.1:" + testkit.FreePort(t)
	t.Cleanup(func() { s.Kubetoken("broker", "stop", "--now") })
	s.Kubetoken("broker", "init").OK()
	s.Env["KUBECONFIG"] = s.Write("config", kubeapi.Kubeconfig("prod", "https://"+s.Env["KUBETOKEN_BROKER_ADDR"],
		[]byte(s.Read(".kube/kubetoken/ca.crt")), plugin("kubetoken", append(s.args, "--broker")...)))
	s.Run("kubectl", "get", "--raw", "/api").Exit(1, "leads back to this same call", "--context")
	// 15 would have the broker try again until its timeout.
	s.mint().Exit(10, "through the broker", "leads back to this same call")
}

func TestTheBrokerIsNotTakenForTheManagementCluster(t *testing.T) {
	t.Parallel()
	s, outer := published(t), secret.New(t)
	robot := s.cloud.Token("robot")
	args := outer.Login(s.Sandbox, "outer", "management")
	outer.Put("management", data{"config": s.cloud.Kubeconfig("{token: " + robot + "}")})
	s.Env["KUBETOKEN_BROKER_ADDR"] = "127.0.0.1:" + testkit.FreePort(t)
	t.Cleanup(func() { s.Kubetoken("broker", "stop", "--now") })
	s.Kubetoken("broker", "init").OK()
	s.Env["KUBECONFIG"] = s.Write("config", kubeapi.Kubeconfig("management", "https://"+s.Env["KUBETOKEN_BROKER_ADDR"],
		[]byte(s.Read(".kube/kubetoken/ca.crt")),
		plugin("kubetoken",
			append(args, "--kubeconfig", s.Env["KUBECONFIG"], "--broker=true", "--if-missing", "empty")...)))
	s.cloud.Server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		// Without this header, the broker takes the answer for a gateway's.
		w.Header().Set("Audit-Id", "1")
		fmt.Fprintf(w, `{"kind":"Secret","type":"kubernetes.io/service-account-token","data":{"token":%s}}`,
			testkit.JSON([]byte(robot)))
	})
	s.mint().OK()
	s.generate().Exit(2, "--server")

	// The broker's 404 is about the management cluster, and says nothing of the target.
	outer.Server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		kubeapi.NotFound(w, "secrets", "management")
	})
	s.mint().Exit(10, "through the broker", "not treated as deleted")
	s.cloud.Server.Close()
	s.mint().Exit(15, "through the broker")
}

func TestPinsSurviveAnotherEnvironment(t *testing.T) {
	t.Parallel()
	s := published(t)
	contexts, users, _ := strings.Cut(kubeapi.Kubeconfig("m", s.cloud.Server.URL, testkit.WebCA().PEM,
		"{token: "+s.cloud.Token("robot")+"}"), "users:")
	s.Write("contexts", strings.Replace(contexts, "context: {", "context: {namespace: clusters, ", 1))
	s.Write("users", "users:"+users)
	s.With("KUBECONFIG", "absent:contexts:users").Kubetoken("kubeconfig", "secret", "--name", "prod").
		Exit(0, s.Path("contexts")+":"+s.Path("users"), "--context", "--namespace", "clusters").
		Hides("absent", s.cloud.Token("robot"))
	s.With("KUBECONFIG", "absent").Kubetoken("kubeconfig", "secret", "--name", "prod", "--broker").
		Exit(10, "no kubeconfig")
	s.generate("--broker", "--kubeconfig", "later.yaml").Exit(2, "give --context-server")
	s.generate("--broker", "--kubeconfig", "later.yaml", "--context-server", server).Exit(0, s.Path("later.yaml"))
}

func TestAGeneratedEntryAlwaysPinsTheNamespace(t *testing.T) {
	t.Parallel()
	s := published(t)
	args := []string{"kubeconfig", "secret", "--name", "prod", "--broker"}
	s.Kubetoken(args...).Exit(0, "- --namespace\n", "- default\n")
	s.Kubetoken(append(args, "--kubeconfig", "later.yaml", "--context-server", server)...).Exit(2, "give --namespace")
}

func TestAPinnedEntryRefusesAnotherManagementClusterOfTheSameName(t *testing.T) {
	t.Parallel()
	s, other := published(t), secret.New(t)
	other.Publish("prod", server, s.ca)
	config, err := clientcmd.Load([]byte(s.generate().OK().Stdout))
	testkit.Must(t, err)
	pinned := config.AuthInfos["secret-prod"].Exec.Args
	s.requireReader(t, s.Kubetoken(pinned...), "robot")
	s.mint("--context-server", s.cloud.Server.URL+"/").OK()
	s.mint("--context-server", "ftp://MARKER").Exit(2, "--context-server").Hides(marker)

	// The same file and context.
	other.Login(s.Sandbox, "robot", "prod")
	s.Kubetoken(pinned...).Exit(2, other.Server.URL, "--context-server pins it to "+s.cloud.Server.URL)
	if requests := other.Server.Requests(); len(requests) > 0 {
		t.Errorf("the other cluster was asked: %q", requests)
	}
}

func TestAMergeNeverReplacesTheContextThatItReads(t *testing.T) {
	t.Parallel()
	s := published(t)
	before := s.Read("management-robot.yaml")
	s.generate("--merge", s.Env["KUBECONFIG"], "--alias", "management", "--overwrite").
		Exit(2, "is unchanged", "gets its credential from", "--alias")
	if s.Read("management-robot.yaml") != before {
		t.Error("the management cluster's credentials were replaced")
	}
	s.generate("--merge", s.Write("another", before), "--alias", "management", "--overwrite").OK()
}

func TestClientGoPrintsNothing(t *testing.T) {
	t.Parallel()
	s := published(t)
	// client-go logs an error for this.
	s.Env["KUBE_FEATURE_ClientsAllowCARotation"] = "maybe"
	if stderr := s.mint().OK().Stderr; stderr != "" {
		t.Errorf("stderr: %s", stderr)
	}
}

func TestSecretsInTheWrongPlaceAreNotPrinted(t *testing.T) {
	t.Parallel()
	s := published(t)
	text := s.cloud.Kubeconfig("{token: MARKER}")
	for _, content := range []string{text, encode(text), `{"users":[{"user":{"token":"MARKER"}}]}`} {
		for _, result := range []testkit.Result{
			s.mint("--kubeconfig", content), s.generate("--certificate-authority", content),
			s.With("KUBECONFIG", content).Kubetoken(s.args...), s.With("KUBECONFIG", content).Kubetoken("convert"),
		} {
			result.Exit(2, "not a path").Hides(marker, encode(text)[:40])
		}
	}
	key := testkit.JSON(string(s.pair.Key))
	for user, says := range map[string]string{
		plugin("'TOKEN=MARKER aws'"):                                   "cannot be run",
		plugin("'/bin/absent --key MARKER'"):                           "cannot be run",
		"{exec: {apiVersion: MARKER, command: a}}":                     "apiVersion",
		"{exec: {apiVersion: a, command: a, interactiveMode: MARKER}}": "interactiveMode",
		"{client-certificate: " + key + ", client-key: " + key + "}":   "not a path",
	} {
		s.logInAs(user)
		result := s.mint("--debug").Hides(marker, strings.Split(string(s.pair.Key), "\n")[1])
		if result.Code == 0 || !strings.Contains(result.Stderr, says) {
			t.Errorf("%s: exit %d: %s", user, result.Code, result.Stderr)
		}
	}
}
