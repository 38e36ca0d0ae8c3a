package e2e

import (
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/whoami"
)

// grantIn returns the commands that whoami printed, as an administrator would paste them.
func grantIn(result testkit.Result) string {
	_, rest, _ := strings.Cut(result.Stdout, "read with:\n\n")
	commands, _, _ := strings.Cut(rest, "\n\n")
	return commands
}

// paste runs commands in a shell that has the real programs.
func paste(t *testing.T, s *testkit.Sandbox, commands string, programs ...string) {
	t.Helper()
	path := s.Env["PATH"]
	for _, program := range programs {
		path = filepath.Dir(testkit.Tool(t, program)) + ":" + path
	}
	if commands == "" {
		t.Fatal("no command was printed")
	}
	s.With("PATH", path).Run("/bin/sh", "-ec", commands).OK()
}

func TestWhoamiAgreesWithKubectlThroughEveryFrontEnd(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		options := s.cloud.ClusterOptions(clusterName)
		options.RBAC = true
		cluster := testkit.StartCluster(t, options)
		s.cloud.Publish(clusterName, cluster.URL, cluster.CA)
		direct, brokered := s.useKubeconfig("direct"), s.useKubeconfig("brokered", "--broker")
		user := s.Whoami(direct).OK().Stdout

		// Gardener's administrators need no grant.
		refused := s.tool("whoami", "--context-namespace", "default").Hides(s.cloud.Secrets()...)
		if !strings.Contains(refused.Stdout, "system:masters") {
			refused.Exit(12, "403 Forbidden", user, "read with:")
			cluster.Kubectl("create", "rolebinding", "granted", "--clusterrole=cluster-admin", "--user="+user)
			testkit.Eventually(t, "the grant", func() bool { return s.tool("whoami").Code == 0 })
		}

		own := decode[whoami.Report](t, s.tool("whoami", "-o", "json").OK())
		if own.Source != s.source || own.Origin == "" || own.Reason == "" || own.User != user || len(own.Notes) > 0 ||
			!slices.Contains(own.Groups, "system:authenticated") || time.Until(own.Expiry) <= 0 ||
			own.Cluster.Server != cluster.URL || own.Cluster.Name == "" || own.Cluster.Account == "" {
			t.Errorf("got %+v", own)
		}
		for frontEnd, result := range map[string]testkit.Result{
			"direct": s.Kubetoken("whoami", "--kubeconfig", direct, "-o", "json"),
			"broker": s.Kubetoken("whoami", "--kubeconfig", brokered, "-o", "json"),
			"run":    s.tool("run", "--", "kubetoken", "whoami", "-o", "json"),
		} {
			got := decode[whoami.Report](t, result.OK().Hides(s.cloud.Secrets()...))
			if got.User != user || got.Principal != own.Principal || got.Cluster != own.Cluster || got.Origin == "" ||
				got.Context == "" || frontEnd != "direct" && !strings.Contains(got.Via, frontEnd) {
				t.Errorf("through %s:\n got %+v\nwant %+v", frontEnd, got, own)
			}
		}

		s.cloud.Refuse(s.user)
		if s.source != "file" {
			s.tool("whoami", "--no-cache").Exit(12, "Credentials:").Hides("\nUser:")
		}
	})
}

func TestEveryFrontEndNamesARefusedPrincipal(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	cloud := s.cloud.(*aws.Cloud)
	cluster, _ := s.lightCluster(clusterName)
	unauthorized := func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.URL.Path != "/readyz" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
	cluster.Intercept(unauthorized)
	const principal, pointer = "(arn:aws:sts::" + aws.Account + ":assumed-role/admin/", "`kubetoken whoami`"
	wait := s.Start("kubetoken", append([]string{"wait"}, s.argsWith("--timeout", "8s")...)...)
	s.tool("run", "--", "true").Exit(12, principal, pointer)
	wait.Wait().Exit(12, principal, pointer)

	client := s.connect()
	client.get("/api").refused(http.StatusUnauthorized, principal, pointer)
	s.Kubetoken("whoami", "--kubeconfig", s.useKubeconfig("config", "--broker")).
		Exit(12, "401 Unauthorized", "aws eks create-access-entry", cluster.URL)

	// Without STS, the last role is still known.
	cloud.STS.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "GetCallerIdentity") {
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			next.ServeHTTP(w, r)
		}
	})
	s.tool("run", "--", "true").Exit(12, "("+aws.RoleARN("admin")+")")
	s.tool("whoami").Exit(12, "Not all of the identity", "--principal-arn "+aws.RoleARN("admin"))
}

func TestWhoamiPrintsNoGrantWhereNoneWouldHelp(t *testing.T) {
	eachSource(t, func(_ *testing.T, s *scene) {
		cluster, _ := s.lightCluster(clusterName)
		cluster.Intercept(answerWith(http.StatusForbidden, "text/html", "<h1>Blocked\nby the firewall</h1>"))
		s.tool("whoami").Exit(12, "a proxy or a firewall", "Blocked by the firewall").Hides("read with:")

		// Whatever answers may repeat the request.
		cluster.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Error(w, "not known: "+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
				http.StatusUnauthorized)
		})
		s.tool("whoami", "-o", "json").Exit(12, "not known:").Hides(append(s.cloud.Secrets(), "k8s-aws-v1.")...)
		if s.source == "gardener" {
			s.tool("whoami").Exit(12, "does not trust", "cache clear").Hides("read with:")
		}
	})
}

func TestAContextsNamespaceCannotWidenTheGrant(t *testing.T) {
	t.Parallel()
	s := testkit.NewSandbox(t)
	for _, namespace := range []string{"*", "shop,kube-system", "../.."} {
		s.Write(".kube/config", `current-context: c
contexts: [{name: c, context: {cluster: c, user: c, namespace: "`+namespace+`"}}]
clusters: [{name: c, cluster: {server: "`+nowhere+`"}}]
users: [{name: c, user: {token: unused-token}}]
`)
		s.Kubetoken("whoami").Exit(2, "the context's namespace is not a Kubernetes name")
	}
}

func TestWhoamiTakesAnyContext(t *testing.T) {
	t.Parallel()
	const awkward = `-x "a b"; $(touch pwned) it's \ ü,*`
	s := testkit.NewSandbox(t)
	cluster := testkit.StartCluster(t, testkit.ClusterOptions{
		RBAC: true, ReviewToken: func(token string) (string, error) {
			if user, ok := map[string]string{"awkward-token": awkward, "robot-token": "robot"}[token]; ok {
				return user, nil
			}
			return "", errors.New("not known")
		},
	})
	s.Kubetoken("whoami").Exit(10, "--kubeconfig")
	s.Kubetoken("whoami", "ekss").Exit(2, `did you mean "eks"`)
	use := func(user string) {
		s.Write(".kube/config", strings.Replace(cluster.TokenKubeconfig("x"), `{token: "x"}`, user, 1))
	}
	admin := s.With("KUBECONFIG", s.Write("admin", cluster.TokenKubeconfig(cluster.AdminToken)))

	s.Program("login", `echo '{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1beta1",`+
		`"status":{"token":"awkward-token"}}'`)
	use("{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: login}}")
	refused := s.Kubetoken("whoami").Exit(12, "the plugin login", "does not know where", "403").Hides("awkward-token")
	// No controller runs here to gather the rules of the role "view".
	cluster.Kubectl("patch", "clusterrole", "view", "-p",
		`{"rules":[{"apiGroups":[""],"resources":["pods"],"verbs":["list"]}]}`)
	paste(t, admin, grantIn(refused), "kubectl")
	testkit.Eventually(t, "the grant", func() bool { return s.Kubetoken("whoami").Code == 0 })
	got := decode[whoami.Report](t, s.Kubetoken("whoami", "--context", "test", "-o", "json").OK())
	if got.User != awkward {
		t.Errorf("got %+v", got)
	}
	s.Kubetoken("whoami", "-n", "shop").Exit(12, "--namespace=shop")
	s.Kubetoken("whoami", "--context", "other").Exit(2, "test")

	// Calico, for example, lets every user read some of its resources.
	use("{token: robot-token}")
	cluster.Kubectl("create", "clusterrole", "for-all", "--verb=get", "--resource=nodes,pods/status")
	cluster.Kubectl("create", "clusterrolebinding", "for-all", "--clusterrole=for-all", "--group=system:authenticated")
	cluster.Kubectl("create", "rolebinding", "for-all", "--clusterrole=for-all", "--group=system:authenticated")
	testkit.Eventually(t, "the rule for all", func() bool {
		return s.Run("kubectl", "auth", "can-i", "get", "nodes").Code == 0
	})
	s.Kubetoken("whoami").Exit(12, "--clusterrole=view --user=robot")
	cluster.Kubectl("create", "role", "narrow", "--verb=get", "--resource=configmaps")
	cluster.Kubectl("create", "rolebinding", "narrow", "--role=narrow", "--user=robot")
	testkit.Eventually(t, "the grant", func() bool { return s.Kubetoken("whoami").Code == 0 })
	s.Kubetoken("whoami").Exit(0, "has other rights")
	use("{token: robot-token, as: admin}")
	s.Kubetoken("whoami").Exit(12, "impersonates another user").Hides("rolebinding")

	use("{}")
	s.Kubetoken("whoami").Exit(12, "Grant nothing to system:anonymous").Hides("rolebinding")
	use("{token: unknown-token}")
	got = decode[whoami.Report](t, s.Kubetoken("whoami", "-o", "json").Exit(12).Hides("unknown-token"))
	if got.Refusal == nil || got.Refusal.Status != 401 || len(got.Refusal.Steps) > 0 || got.Failure.Code != 12 {
		t.Errorf("got %+v", got)
	}
	// This says {"sub":"ada","exp":1000000000}.
	const expired = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhZGEiLCJleHAiOjEwMDAwMDAwMDB9.c2ln"
	use("{token: " + expired + "}")
	s.Kubetoken("whoami").Exit(12, "expired at 2001-09-09", "ada").Hides(expired)

	cluster.Pause()
	s.Kubetoken("whoami").Exit(15, "cannot reach", "Server:")
}
