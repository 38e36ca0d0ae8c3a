package aws_test

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

func asAlice(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t)
	w.asUser("alice")
	return w
}

func TestSixtyFourProcessesMakeOneAssumeRoleCall(t *testing.T) {
	w := asAlice(t)
	w.runConcurrently("alice/admin", "--role-arn", role("admin"))
	if requests := w.cloud.STS.Requests(); len(requests) != 1 {
		t.Errorf("STS saw %v", requests)
	}
	// A payload is stored in base64, where a plain search would find no key at all.
	stored := w.stored()
	for _, match := range regexp.MustCompile(`"data":"([^"]*)"`).FindAllStringSubmatch(stored, -1) {
		payload, err := base64.StdEncoding.DecodeString(match[1])
		testkit.Must(t, err)
		stored += string(payload)
	}
	if !strings.Contains(stored, `"ASIA`) || strings.Contains(stored, w.cloud.User("alice").Secret) {
		t.Errorf("want the role's keys and not the user's in: %s", stored)
	}
}

func TestRoleFlagsReachTheRightHop(t *testing.T) {
	w := asAlice(t)
	w.cloud.SetRole(role("b"), standin.Role{Trusts: "alice/a", ExternalID: "x&y=z"})
	got := w.signsAs("alice/a/b", w.eks("--role-arn", role("a"), "--role-arn", "", "--role-arn", role("b"),
		"--external-id", "x&y=z", "--session-name", "ci@example", "--source-identity", "alice", "--duration", "20m"))
	want := []standin.Session{
		{Name: "ci@example", ExternalID: "x&y=z", SourceIdentity: "alice"},
		{Name: "ci@example", ExternalID: "x&y=z", DurationSeconds: "1200"},
	}
	if !slices.Equal(got.Sessions, want) {
		t.Errorf("got %+v, want %+v", got.Sessions, want)
	}
	w.eks("--role-arn", role("b")).Exit(12, role("b"), "user/alice", "trust policy")
	w.eks("--role-arn", role("a"), "--role-arn", role("c"), "--duration", "2h").Exit(12, "an hour at most")
}

func TestAnEmptyRoleIsNoRole(t *testing.T) {
	w := asAlice(t)
	w.signsAs("alice", w.eks("--role-arn", "", "--session-name", "unused"))
	if n := testkit.RequestCount(w.cloud); n != 0 {
		t.Errorf("signing made %d requests", n)
	}
}

func TestForwardSessionName(t *testing.T) {
	w := asAlice(t)
	args := []string{"--role-arn", role("admin"), "--forward-session-name"}
	if got := w.signsAs("alice/admin", w.eks(args...)).ARN; !strings.HasSuffix(got, "/admin/EKSGetTokenAuth") {
		t.Errorf("a user, who has no session, became %s", got)
	}
	w.set(w.cloud.Assumed("bob", role("staff"), "bob@example.com").Env()...)
	for range 2 {
		if got := w.signsAs("bob/staff/admin", w.eks(args...)).ARN; !strings.HasSuffix(got, "/admin/bob@example.com") {
			t.Errorf("got %s", got)
		}
	}
	w.wantCalls("GetCallerIdentity", 2)
}

func TestTheCacheKeyCoversTheCallerAndAllThatIsAsked(t *testing.T) {
	w := asAlice(t)
	calls := 0
	missThenHit := func(path string, args ...string) {
		t.Helper()
		for range 2 {
			w.signsAs(path, w.eks(append([]string{"--role-arn", role("admin")}, args...)...))
		}
		calls++
		w.wantCalls("AssumeRole", calls)
	}
	missThenHit("alice/admin")
	for _, flag := range []string{
		"--external-id=x1", "--session-name=x1", "--source-identity=x1", "--duration=30m", "--forward-session-name",
	} {
		missThenHit("alice/admin", flag)
	}
	w.set("AWS_ENDPOINT_URL_STS", strings.Replace(w.cloud.STS.URL, "https", "HTTPS", 1))
	missThenHit("alice/admin")
	w.asUser("bob")
	missThenHit("bob/admin")

	// A key id is no secret, so it must not open the entry by itself.
	w.set("AWS_SECRET_ACCESS_KEY", "not-bobs-secret")
	w.eks("--role-arn", role("admin")).Exit(12, "SignatureDoesNotMatch")
}

func TestWebIdentityIsCachedForOneTokenOnly(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("AWS_ROLE_ARN", role("ci"), "AWS_WEB_IDENTITY_TOKEN_FILE", w.Path("token"))
	w.eks().Exit(10, w.Path("token"))
	for _, user := range []string{"alice", "bob"} {
		token := w.cloud.WebIdentity(user)
		for _, saved := range []string{token, "\ufeff" + token + "\r\n"} {
			w.Write("token", saved)
			w.signsAs(user+"/ci", w.eks())
		}
	}
	w.wantCalls("AssumeRoleWithWebIdentity", 2)
	for content, code := range map[string]int{"\n": 10, "from-another-issuer": 12, strings.Repeat("x", 2<<20): 16} {
		w.Write("token", content)
		w.eks().Exit(code)
	}
}

func TestInvalidIdentityTokenIsTriedThreeTimes(t *testing.T) {
	t.Parallel()
	w, _ := setUp{env: envWeb}.build(t)
	left := w.refuseAtSTS("InvalidIdentityToken")
	left.Store(2)
	w.signsAs("irsa/pod", w.eks("--no-cache"))
	left.Store(10)
	w.eks("--no-cache").Exit(12, "InvalidIdentityToken", "OIDC provider")
	if tried := 10 - left.Load(); tried != 3 {
		t.Errorf("tried %d times", tried)
	}
}

func TestADisabledRegionIsExplained(t *testing.T) {
	w := asAlice(t)
	w.cloud.SetRole(role("admin"), standin.Role{STSDisabled: true})
	w.eks("--role-arn", role("admin")).Exit(12, "RegionDisabledException", "activate STS in eu-west-1")
}

func TestARoleThatIsAlreadyHeldIsExplained(t *testing.T) {
	w := asAlice(t)
	w.set(w.cloud.Assumed("alice", role("teams/admin"), "ci").Env()...)
	w.eks("--role-arn", role("teams/admin")).Exit(12, "already holds this role", "assumed-role/admin/ci")

	sameName := "arn:aws:iam::444455556666:role/admin"
	w.cloud.SetRole(sameName, standin.Role{Trusts: "bob"})
	w.eks("--role-arn", sameName).Exit(12, "trust policy").Hides("already holds")
}

// refuseAtSTS has STS answer with code as many times as the counter says.
func (w *world) refuseAtSTS(code string) (left *atomic.Int32) {
	left = new(atomic.Int32)
	w.cloud.STS.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if left.Add(-1) < 0 {
			next.ServeHTTP(w, r)
			return
		}
		standin.WriteSTSError(w, http.StatusBadRequest, code, "not now")
	})
	return left
}

func TestThrottlingIsRetriedAndAHangEndsAtTheDeadline(t *testing.T) {
	w := asAlice(t)
	left := w.refuseAtSTS("Throttling")
	args := []string{"--role-arn", role("admin"), "--no-cache"}
	left.Store(4)
	w.signsAs("alice/admin", w.eks(args...))
	w.refuseAtSTS("RequestTimeout").Store(1)
	w.signsAs("alice/admin", w.eks(args...))
	w.refuseAtSTS("Throttling").Store(1000)
	w.eks(append(args, "--timeout", "1s")...).Exit(15)
	w.cloud.STS.Intercept(testkit.Hang)
	w.eks(append(args, "--timeout", "1s")...).Exit(15)
}

func TestAWrongClockIsNamed(t *testing.T) {
	w := asAlice(t)
	w.cloud.SetClock(40 * time.Minute)
	w.eks("--role-arn", role("admin")).Exit(10, "clock is 40m0s behind")

	w.cloud.SetClock(-2 * time.Hour)
	w.set("AWS_ACCESS_KEY_ID", "", "AWS_ROLE_ARN", role("ci"), "AWS_WEB_IDENTITY_TOKEN_FILE",
		w.Write("token", w.cloud.WebIdentity("ci")))
	w.eks().Exit(10, "clock is 2h0m0s ahead")
}

func TestRefusedKeysAreExplained(t *testing.T) {
	w := asAlice(t)
	args := []string{"--role-arn", role("admin"), "--debug"}
	w.set(w.cloud.Temporary("alice", -time.Minute).Env()...)
	w.eks(args...).Exit(10, "ExpiredToken", "renew")
	w.set(w.cloud.Temporary("alice", time.Hour).Env()...)
	w.set("AWS_SECRET_ACCESS_KEY", "mistyped-secret")
	w.eks(args...).Exit(12, "secret access key belongs")
	w.set("AWS_SESSION_TOKEN", "")
	w.eks(args...).Exit(12, "InvalidClientTokenId")
}
