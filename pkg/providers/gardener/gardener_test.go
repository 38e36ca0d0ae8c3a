package gardener_test

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/gardener"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubeapi"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/secret"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const server = "https://api.prod.shop.example"

// scene is a garden with the shoot prod, and ann logged in.
type scene struct {
	*testkit.Sandbox
	t      *testing.T
	garden *standin.Cloud
	args   []string
	ca     *testkit.CA
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{Sandbox: testkit.NewSandbox(t), t: t, garden: standin.New(t), ca: testkit.NewCA()}
	s.args = s.garden.Login(s.Sandbox, "ann", "prod")
	s.garden.Publish("prod", server, s.ca)
	return s
}

func startExampleGarden() (kubeconfig string, stop func()) {
	garden := standin.Unserved()
	garden.Publish("prod", server, testkit.NewCA())
	return kubeapi.ServeForExample(garden.Routes)
}

func (s *scene) mint(extra ...string) testkit.Result {
	return s.Kubetoken(slices.Concat(s.args, extra)...)
}

func (s *scene) generate(extra ...string) testkit.Result {
	return s.Kubetoken(slices.Concat([]string{"kubeconfig"}, s.args, extra)...)
}

func (s *scene) requests() int { return testkit.RequestCount(s.garden) }

// requireHolder takes a role of "admins" or "viewers".
func (s *scene) requireHolder(result testkit.Result, user, role string) credential.Credential {
	s.t.Helper()
	cred := result.Credential()
	pair, err := tls.X509KeyPair(cred.ClientCertificate, cred.ClientKey)
	testkit.Must(s.t, err)
	if got, err := s.garden.Identify("prod", cred); got != user ||
		!strings.HasSuffix(pair.Leaf.Subject.Organization[0], role) {
		s.t.Errorf("the certificate is for %s (%v), want %s among the %s", pair.Leaf.Subject, err, user, role)
	}
	return cred
}

func same(a, b credential.Credential) bool {
	return bytes.Equal(a.ClientCertificate, b.ClientCertificate)
}

func plugin(command string, args ...string) string {
	return fmt.Sprintf("{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: %s, args: %s}}", command,
		testkit.JSON(args))
}

func TestCertificateIsReusedOnlyByWhoeverAskedForIt(t *testing.T) {
	s := newScene(t)
	first := s.requireHolder(s.mint(), "ann", "admins")
	cold := s.requests()
	if !same(first, s.mint().Credential()) || s.requests() != cold {
		t.Error("a warm call asked the garden")
	}
	s.requireHolder(s.mint("--access", "Viewer"), "ann", "viewers")
	if same(first, s.mint("--no-cache").Credential()) || same(first, s.mint("--duration", "2h").Credential()) {
		t.Error("a different request got the same certificate")
	}

	// The same file, context and user's name.
	rewrite := func(user string) { s.Write("management-ann.yaml", s.garden.Kubeconfig(user)) }
	rewrite("{token: " + s.garden.Token("bob") + "}")
	s.requireHolder(s.mint(), "bob", "admins")
	rewrite("{token: wrong}")
	s.mint().Exit(12)
	rewrite("{token: " + s.garden.Token("ann") + ", as: carol}")
	if same(first, s.mint().Credential()) {
		t.Error("impersonation is no part of the key")
	}
	rewrite("{token: " + s.garden.Token("ann") + "}")
	s.generate().OK()
	if !same(first, s.mint().Credential()) {
		t.Error("ann's certificate changed")
	}
}

func TestPluginIdentityIsWhoIsLoggedInToIt(t *testing.T) {
	s := newScene(t)
	// Each run takes the next token, and the last stays.
	s.Write("management-ann.yaml", s.garden.Kubeconfig(plugin(s.Program("login",
		`read token <tokens; [ $(wc -l <tokens) -gt 1 ] && tail -n +2 tokens >rest && mv rest tokens
echo '{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1beta1","status":{"token":"'$token'"}}'`))))
	idToken := func(user string) string {
		return secret.JWT(fmt.Sprintf(`{"iss":"sso","sub":%q,"iat":%d}`, user, time.Now().UnixNano()))
	}
	logIn := func(user string, before string) {
		token := idToken(user)
		s.garden.Accept(token, user)
		s.Write("tokens", before+token+"\n")
	}
	logIn("ann", "")
	first, cold := s.requireHolder(s.mint(), "ann", "admins"), s.requests()
	logIn("ann", "")
	for range 2 {
		if !same(first, s.mint().Credential()) || s.requests() != cold+1 {
			t.Errorf("a renewed token of the same person must keep its certificate, for one request: %q",
				s.garden.Server.Requests())
		}
	}
	logIn("bob", "")
	s.requireHolder(s.mint(), "bob", "admins")

	// The garden rejects carol, and the plugin then answers as dave.
	logIn("dave", idToken("carol")+"\n")
	s.requireHolder(s.mint(), "dave", "admins")
	logIn("carol", "")
	s.requireHolder(s.mint(), "carol", "admins")
}

func TestNamingSomeoneInATokenDoesNotGetTheirCertificate(t *testing.T) {
	jwt := secret.JWT(`{"iss":"sso","sub":"ann"}`)
	for name, token := range map[string]func(signature string) string{
		"JWT": func(signature string) string { return jwt + signature },
		"EKS": func(signature string) string {
			return "k8s-aws-v1." +
				base64.RawURLEncoding.EncodeToString(
					[]byte("https://sts.example/?X-Amz-Credential=AKIAANN%2Fsts&X-Amz-Signature="+signature))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.Write("management-ann.yaml", s.garden.Kubeconfig(plugin("cat", s.Path("answer"))))
			signed := func(signature string) testkit.Result {
				s.Write("answer",
					`{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1beta1","status":{"token":"`+
						token(signature)+`"}}`)
				return s.Kubetoken("gardener", "--shoot", "prod", "--namespace", standin.Namespace)
			}
			s.garden.Accept(token("first"), "ann")
			s.garden.Accept(token("second"), "ann")
			s.garden.Forbid("ann", "shoots")
			first := signed("first").Credential()
			signed("wrong").Exit(12, "rejected")
			if !same(first, signed("second").Credential()) {
				t.Error("a caller who may not read the shoot got a new certificate")
			}
			signed("wrong").Exit(12, "rejected")

			// A proxy may drop a token that it does not like, and pass the request on.
			s.garden.Server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				kubeapi.Fail(w, http.StatusForbidden, "Forbidden",
					`User "system:anonymous" cannot get resource "shoots"`)
			})
			signed("wrong").Exit(12, "system:anonymous")
		})
	}
}

func TestUnknownCallerIsNotCached(t *testing.T) {
	s := newScene(t)
	kubectlProxy := testkit.NewPlainServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("X-Remote-User", "ann")
		s.garden.Routes.ServeHTTP(w, r)
	}))
	s.Write("management-ann.yaml", kubeapi.Kubeconfig("proxy", kubectlProxy.URL, nil, "{}"))
	if same(s.mint().Credential(), s.mint().Credential()) {
		t.Error("a certificate was cached for nobody")
	}
}

func TestDurationAndTheGardensCap(t *testing.T) {
	s := newScene(t)
	for _, c := range []struct {
		flag      string
		cap, want time.Duration
	}{{"", 24 * time.Hour, time.Hour}, {"10m", 24 * time.Hour, 10 * time.Minute}, {"100h", 3 * time.Hour,
		3 * time.Hour}} {
		s.garden.SetLifetime(c.cap)
		before := time.Now().Add(c.want - time.Minute - 2*time.Second)
		if expiry := s.mint("--duration", c.flag).Credential().Expiry; expiry.Before(before) ||
			expiry.After(time.Now().Add(c.want-time.Minute)) {
			t.Errorf("--duration %s: expires at %s", c.flag, expiry)
		}
	}
	s.garden.SetLifetime(4 * time.Minute)
	if same(s.mint("--duration", "20m").Credential(), s.mint("--duration", "20m").Credential()) {
		t.Error("a certificate near its end was reused")
	}
}

func TestWrongFlagsAskNothing(t *testing.T) {
	s := newScene(t)
	for _, flags := range [][]string{
		{"--duration", "599s"}, {"--duration", "-1h"}, {"--access", "root"}, {"--address", "service-account-issuer"},
		{"--namespace", "a"}, {"--shoot", "../a"}, {"--project", "Shop"}, {"--garden", "a", "--in-cluster"},
	} {
		s.mint(flags...).Exit(2, flags[0])
	}
	s.Kubetoken("gardener").Exit(2, "--shoot")
	s.Kubetoken("gardener", "--shoot", "prod").Exit(2, "--project or --namespace")
	s.Kubetoken("kubeconfig", "gardener", "--shoot", "prod", "--broker").Exit(2, "give --namespace")
	if s.requests() > 0 {
		t.Errorf("requests: %q", s.garden.Server.Requests())
	}
}

func TestAutoFallsBackOnlyWhenAdminIsForbidden(t *testing.T) {
	s := newScene(t)
	auto := func() testkit.Result { return s.mint("--access", "auto", "--no-cache") }
	s.requireHolder(auto(), "ann", "admins")
	s.garden.Server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/adminkubeconfig") {
			kubeapi.Fail(w, http.StatusServiceUnavailable, "ServiceUnavailable", "down")
			return
		}
		next.ServeHTTP(w, r)
	})
	auto().Exit(15)
	s.garden.Server.Intercept(nil)
	s.garden.Forbid("ann", "shoots/adminkubeconfig")
	s.requireHolder(auto(), "ann", "viewers")
	s.mint().Exit(12, "--access viewer")
	s.garden.Forbid("ann", "shoots/viewerkubeconfig")
	auto().Exit(12, "shoots/viewerkubeconfig")
}

func TestGardensAnswerIsUntrusted(t *testing.T) {
	s := newScene(t)
	for user, code := range map[string]int{"{}": 15, "{token: MARKER}": 15, "{exec: {command: MARKER}}": 16} {
		s.garden.Server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method != http.MethodPost {
				next.ServeHTTP(w, r)
				return
			}
			fmt.Fprintf(w, `{"kind":"AdminKubeconfigRequest","status":{"kubeconfig":%s}}`,
				testkit.JSON([]byte(kubeapi.Kubeconfig("a", server, nil, user))))
		})
		s.mint().Exit(code).Hides("MARKER")
	}
	s.garden.Server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) })
	s.mint().Exit(15, "does not serve projects of core.gardener.cloud", "--context")
}

func TestAddressesAndWholeBundles(t *testing.T) {
	s := newScene(t)
	bundle := slices.Concat(s.ca.PEM, testkit.NewCA().PEM)
	advertise := func(names ...string) {
		s.garden.Edit("prod", func(shoot *standin.Shoot) {
			shoot.Addresses, shoot.Bundle = nil, bundle
			for _, name := range names {
				shoot.Addresses = append(shoot.Addresses, standin.Address{
					Name: name, URL: "https://" + name + ".example",
				})
			}
		})
	}
	require := func(flag, want string, ca []byte) {
		t.Helper()
		config, err := clientcmd.Load([]byte(s.generate("--address", flag).OK().Stdout))
		testkit.Must(t, err)
		if got := config.Clusters["gardener-prod"]; got.Server != "https://"+want+".example" ||
			!bytes.Equal(got.CertificateAuthorityData, ca) {
			t.Errorf("--address %q: %+v", flag, got)
		}
	}
	advertise("service-account-issuer", "internal", "wildcard-tls-seed-bound", "external")
	require("", "external", bundle)
	require("internal", "internal", bundle)
	require("wildcard-tls-seed-bound", "wildcard-tls-seed-bound", nil)
	advertise("service-account-issuer", "unmanaged")
	require("", "unmanaged", bundle)
	s.generate("--address", "external").Exit(2, `"unmanaged"`)
}

func TestLookingUpARecreatedShootReplacesItsCertificate(t *testing.T) {
	s := newScene(t)
	s.mint().OK()
	s.garden.Publish("prod", server, testkit.NewCA())
	s.generate().OK()
	s.requireHolder(s.mint(), "ann", "admins")
}

func TestListsOfGardens(t *testing.T) {
	s := newScene(t)
	list := func(user string) string {
		s.Write(user+".yaml", strings.Replace(s.garden.Kubeconfig("{token: "+s.garden.Token(user)+"}"),
			`current-context: "management"`, "current-context: other", 1))
		return "gardens:\n- {identity: other, name: live, kubeconfig: absent}\n" +
			"- {identity: live, name: alias, kubeconfig: ~/" + user + ".yaml, context: management, patterns: [a]}\n"
	}
	require := func(user string, flags ...string) {
		t.Helper()
		s.requireHolder(s.mint(append([]string{"--garden", "live"}, flags...)...), user, "admins")
	}
	s.mint("--garden", "live").Exit(10, "gardenlogin.yaml", "--garden-config")
	s.Env["GCTL_HOME"], s.Env["GCTL_CONFIG_NAME"] = "~/ctl", "mine"
	s.Write("ctl/mine.yaml", list("moved"))
	require("moved")
	s.Env["GCTL_CONFIG_NAME"] = ""
	s.Write(".garden/gardenctl-v2.yaml", list("gardenctl"))
	require("gardenctl", "--garden", "alias")
	s.Write(".garden/gardenlogin.yaml", "\ufeff"+strings.ReplaceAll(list("gardenlogin"), "\n", "\r\n"))
	require("gardenlogin")
	s.Env["GL_HOME"], s.Env["GL_CONFIG_NAME"] = s.Path("gl"), "work"
	s.Write("gl/work.yml", list("work"))
	require("work")
	require("flag", "--garden-config", s.Write("flag.conf", list("flag")))
	require("ann", "--kubeconfig", s.Env["KUBECONFIG"])
	s.generate("--garden", "live").Exit(0, "--garden-config", s.Path("gl/work.yml"), "--context").Hides("--kubeconfig")

	s.Write("gl/work.yml", "AccessLEVEL: viewer\n"+strings.ReplaceAll(list("work"), "identity", "Identity"))
	s.requireHolder(s.mint("--garden", "live", "--access", "auto"), "work", "viewers")
	require("work", "--access", "admin")

	s.mint("--garden", "typo").Exit(10, `"other", "live"`, `"typo"`)
	s.mint("--garden", "live", "--garden-config", "absent").Exit(10, "absent")
	for text, says := range map[string]string{
		"gardens: MARKER": "line 1", "gardens: [{identity: live}]": "no kubeconfig", "accessLevel: root\n" +
			list("a"): "accessLevel",
	} {
		s.Write("gl/work.yml", text)
		s.mint("--garden", "live").Exit(16, "work.yml", says).Hides("MARKER")
	}
}

func TestFlagsBeatTheClusterExtension(t *testing.T) {
	s := newScene(t)
	s.Write(".garden/gardenlogin.yaml", "gardens: [{identity: live, kubeconfig: "+s.Write("bob.yaml",
		s.garden.Kubeconfig("{token: "+s.garden.Token("bob")+"}"))+"}]")
	extend := func(config string) {
		s.Env["KUBERNETES_EXEC_INFO"] = `{"apiVersion":"client.authentication.k8s.io/v1","spec":{"cluster":{"config":` +
			config + `}}}`
	}
	extend(`{"shootRef":{"namespace":"elsewhere","name":"other"},"gardenClusterIdentity":"live"}`)
	s.Kubetoken("gardener").Exit(13, "gardener other: shoot elsewhere/other")
	s.requireHolder(s.mint(), "bob", "admins")
	s.requireHolder(s.mint("--context", "management"), "ann", "admins")
	extend("null")
	s.requireHolder(s.mint(), "ann", "admins")
	extend(`{"shootRef":"prod"}`)
	s.mint().Exit(16, "shootRef")
}

func TestLoopStopsBeforeTheCacheIsLocked(t *testing.T) {
	s := newScene(t)
	s.Write("management-ann.yaml", s.garden.Kubeconfig(plugin("kubetoken", s.args...)))
	s.mint().Exit(2, "leads back to this same call", "--context")
	if entries, _ := os.ReadDir(s.Path(".kube/kubetoken/cache")); len(entries) > 0 {
		t.Errorf("the cache holds %v", entries)
	}
}

func TestHintsUnderGardenloginNameItsFlags(t *testing.T) {
	s := newScene(t)
	s.garden.Forbid("ann", "shoots/adminkubeconfig")
	args := []string{"get-client-certificate", "--name", "prod", "--namespace", standin.Namespace}
	s.Kubetoken(append(args, "--access-level", "admin")...).Exit(12, "--access-level viewer")
	s.Kubetoken(append(args, "--expiration-seconds", "60")...).Exit(2, "--expiration-seconds").Hides("--duration")
	s.Kubetoken(append(args, "--garden-cluster-identity", "live")...).Exit(10, "with --config").Hides("--garden-config")
}
