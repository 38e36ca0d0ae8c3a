package e2e

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

const (
	execInfo = `{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1","spec":{"interactive":false}}`
	homeDir  = ".kube/kubetoken"
)

func TestEverySourceHasAStandIn(t *testing.T) {
	help := testkit.NewSandbox(t).Kubetoken("--help").OK().Stdout
	_, sources, _ := strings.Cut(help, "Sources:\n")
	sources, _, _ = strings.Cut(sources, "\n\n")
	lines := strings.Split(sources, "\n")
	for _, line := range lines {
		if name := strings.Fields(line)[0]; clouds[name] == nil {
			t.Errorf("%s is missing from the shared suites", name)
		}
	}
	if len(lines) != len(clouds) {
		t.Errorf("%d sources, %d stand-ins", len(lines), len(clouds))
	}
}

func TestContractOutput(t *testing.T) {
	shape := regexp.MustCompile(`^{"kind":"ExecCredential","apiVersion":"([^"]+)","spec":{},` +
		`"status":{"expirationTimestamp":"[-\d]{10}T[:\d]{8}Z"(,"\w+":"[^"]+")+}}\n$`)
	eachSource(t, func(t *testing.T, s *scene) {
		for _, tc := range []struct{ info, flag, want string }{
			{"", "", source.ExecV1beta1}, {"{}", "", source.ExecV1beta1}, {execInfo, "", source.ExecV1}, {"", "v1",
				source.ExecV1}, {execInfo, source.ExecV1beta1, source.ExecV1beta1},
		} {
			result := s.with(source.ExecInfoVariable, tc.info).plugin("--api-version", tc.flag)
			s.accepted(result)
			if match := shape.FindStringSubmatch(result.Stdout); match == nil || match[1] != tc.want {
				t.Errorf("%+v: got %s", tc, result.Stdout)
			}
		}
		s.with(source.ExecInfoVariable, strings.Replace(execInfo, "/v1", "/v1alpha1", 1)).plugin().Exit(2, "v1alpha1")

		if cred := s.accepted(s.plugin()); cred.Token == "" {
			s.plugin("-o", "token").Exit(2, "client certificate").Hides("PRIVATE KEY")
		} else {
			cred.Token = strings.TrimSuffix(s.plugin("-o", "token").OK().Stdout, "\n")
			_, err := s.cloud.Identify(clusterName, cred)
			testkit.Must(t, err)
		}
	})
}

func TestContractExpiryIsHonest(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		for _, life := range []time.Duration{3 * time.Minute, time.Hour} {
			s.cloud.SetLifetime(life)
			s.cloud.Revoke()
			if expiry := s.accepted(s.plugin()).Expiry; time.Until(expiry) <= 0 || time.Until(expiry) >= life {
				t.Errorf("a life of %s is reported as until %s", life, expiry)
			}
		}
	})
}

func TestContractWarmCall(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		s.accepted(s.plugin())
		want := map[bool]int{true: 0, false: 1}[s.caches()]
		if got := s.requestsDuring(func() { s.accepted(s.plugin()) }); got != want {
			t.Errorf("a warm call made %d requests, want %d", got, want)
		}
		if listed := s.Kubetoken("cache", "list").Hides(s.cloud.Secrets()...).
			OK().Stdout; strings.Contains(listed, "\n"+s.source) != s.caches() {
			t.Errorf("cache list shows:\n%s", listed)
		}
		s.Kubetoken("cache", "clear").OK()
		if s.requestsDuring(func() { s.accepted(s.plugin()) }) == 0 {
			t.Error("the cleared cache still answered")
		}
	})
}

func TestContractShortLivedCredentialIsNotReused(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		s.cloud.SetLifetime(4 * time.Minute)
		s.accepted(s.plugin())
		if s.requestsDuring(func() { s.accepted(s.plugin()) }) == 0 {
			t.Error("a credential left the cache with under five minutes to live")
		}
	})
}

func TestContractNoCache(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		s.accepted(s.plugin("--no-cache"))
		if _, err := os.Stat(s.Path(homeDir)); err == nil {
			t.Error("--no-cache wrote to the disk")
		}
		s.accepted(s.plugin())
		s.cloud.Revoke()
		s.accepted(s.with("KUBETOKEN_NO_CACHE", "True").plugin())
	})
}

func TestContractCallersDoNotCross(t *testing.T) {
	eachSource(t, func(t *testing.T, alice *scene) {
		bob, carol := alice.as("bob", clusterName), alice.as("carol", clusterName)
		for _, s := range []*scene{alice, bob, alice, bob} {
			s.accepted(s.plugin())
		}
		alice.cloud.Refuse("carol")
		if result := carol.plugin().Exit(12, alice.source+" ", "hint:"); result.Stdout != "" {
			t.Errorf("a failure printed %q", result.Stdout)
		}
		if log := failure.Recent(alice.Path(homeDir)); len(log) != 1 || log[0].Code != 12 ||
			log[0].Command != "kubetoken "+alice.source {
			t.Errorf("the log holds %+v", log)
		}
	})
}

// This test process is the parent of every call, as a Kubernetes client would be.
func TestContractRejectedCredentialIsReplaced(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		client := s.with(source.ExecInfoVariable, execInfo)
		client.accepted(client.plugin())
		s.cloud.Revoke()
		refresh := s.requestsDuring(func() { client.accepted(client.plugin()) })
		if !s.caches() {
			return
		}
		if got := s.requestsDuring(func() { s.accepted(s.plugin()) }); got != 0 {
			t.Errorf("the replacement was not kept: %d requests", got)
		}
		if got := s.requestsDuring(func() {
			for range 10 {
				client.accepted(client.plugin())
			}
		}); got > 3*refresh {
			t.Errorf("ten free reruns made %d requests; one refresh makes %d", got, refresh)
		}
	})
}

func TestContractFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has access lists in place of modes")
	}
	eachSource(t, func(t *testing.T, s *scene) {
		s.accepted(s.with(source.ExecInfoVariable, execInfo).plugin())
		s.plugin("--broker").OK()
		s.plugin("--timeout", "0s").Exit(2)
		testkit.Must(t, filepath.WalkDir(s.Path(homeDir), func(path string, entry fs.DirEntry, err error) error {
			testkit.Must(t, err)
			info, err := entry.Info()
			if err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has mode %s", path, info.Mode())
			}
			return err
		}))
	})
}

// echo refuses a request and repeats all of it, in every field that a cloud puts its error text in.
func echo(w http.ResponseWriter, r *http.Request, _ http.Handler) {
	_ = r.ParseForm()
	text := testkit.JSON(r.Form.Encode() + " " + r.Header.Get("Authorization") + " " +
		r.Header.Get("X-Amz-Security-Token"))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadRequest)
	_, _ = w.Write([]byte(`{"kind":"Status","apiVersion":"v1","code":400,"message":` + text +
		`,"error":"invalid_client","error_description":` + text + `}`))
}

func TestContractNoSecretLeaks(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		var seen []string
		look := func(result testkit.Result) { seen = append(seen, result.Stdout, result.Stderr) }
		for range 2 {
			seen = append(seen, s.plugin("--debug").Exit(0, "level=DEBUG").Stderr)
		}
		look(s.plugin("--debug", "--broker").OK())
		look(s.tool("kubeconfig", "--debug").OK())
		look(s.tool("kubeconfig", "--debug", "--broker", "-o", "terraform").OK())
		look(s.tool("wait", "--debug", "--timeout", "1s"))

		// Each request of a call is echoed in turn, so that secrets issued along the way are met too.
		for step := range s.requestsDuring(func() { s.tool("kubeconfig", "--no-cache").OK() }) {
			target := testkit.RequestCount(s.cloud) + step + 1
			testkit.InterceptAll(s.cloud, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if testkit.RequestCount(s.cloud) >= target {
					echo(w, r, nil)
					return
				}
				next.ServeHTTP(w, r)
			})
			look(s.tool("kubeconfig", "--debug", "--no-cache"))
		}
		testkit.InterceptAll(s.cloud, nil)
		s.cloud.Refuse(s.user)
		look(s.plugin("--debug", "--no-cache").Exit(12))

		for _, command := range [][]string{
			{"doctor"}, {"doctor", "-o", "json"}, {"cache", "list"}, {"broker", "status"},
		} {
			look(s.Kubetoken(command...))
		}
		all := strings.Join(seen, "\n") + s.Read(homeDir+"/failures.log")
		secrets := s.cloud.Secrets()
		if len(secrets) < 2 {
			t.Fatalf("the stand-in names only %d secrets", len(secrets))
		}
		for _, secret := range secrets {
			if strings.Contains(all, secret) {
				t.Errorf("%q is in:\n%s", secret, all)
			}
		}
	})
}
