package aws_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

func TestCredentialProcessFaultsQuoteNothing(t *testing.T) {
	w := withProfile(t, "[profile dev]\ncredential_process = helper --password MARKER\n")
	const keys = `"AccessKeyId": "MARKER1", "SecretAccessKey": "MARKER2"`
	for output, says := range map[string]string{
		`{"Version": 1, ` + keys + `, "Expiration": "2020-01-02T03:04:05Z"}`: "expired",
		`{"Version": 1, ` + keys + `, "Expiration": "0001-01-01T00:00:00Z"}`: "Expiration is not an RFC 3339 time",
		`{"Version": 1, ` + keys + `, "Expiration": "MARKER"}`:               "Expiration is not an RFC 3339 time",
		`{"Version": 1, ` + keys + `, "SessionToken": ["MARKER"]}`:           "SessionToken is not a string",
		`{"Version": "MARKER", ` + keys + `}`:                                "Version",
		`{"Version": 1, "AccessKeyId": "MARKER"}`:                            "secret access key is missing",
		`{"Version": 1, ` + keys:                                             "one JSON object",
		`MARKER`:                                                             "one JSON object",
	} {
		w.Program("helper", "echo MARKER >&2; echo '"+output+"'")
		w.eks("--debug").Exit(10, says, `profile "dev"`).Hides("MARKER", "2020-01-02")
	}
	w.Program("helper", "echo MARKER; echo MARKER >&2; exit 3")
	w.eks().Exit(10, "exit status 3").Hides("MARKER")
	w.Program("helper", "exec yes MARKER")
	w.eks().Exit(10, "limit of 1 MiB").Hides("MARKER")
	w.Program("helper", "exec sleep 600")
	w.eks("--timeout", "1s").Exit(15)
	for _, command := range []string{"TOKEN=MARKER helper", "~/MARKER"} {
		w.Write(".aws/config", "[profile dev]\ncredential_process = "+command+"\n")
		w.eks().Exit(10, "cannot be run", "no shell").Hides("MARKER")
	}
	if strings.Contains(w.stored(), "MARKER") {
		t.Error("the failure log quotes the process")
	}
}

func TestCredentialProcessIsAskedEachTime(t *testing.T) {
	w := withProfile(t, "[profile dev]\ncredential_process = cat \"my keys.json\"\n")
	for _, user := range []string{"alice", "bob"} {
		w.Write("my keys.json", processJSON(w.cloud.Temporary(user, time.Hour)))
		w.signsAs(user+"/admin", w.eks("--role-arn", role("admin")))
	}
}

func TestCredentialProcessMayReadTheTerminal(t *testing.T) {
	w := withProfile(t, "[profile dev]\ncredential_process = vault\n")
	w.Program("vault", `read -r word && [ "$word" = sesame ] && echo '`+processJSON(w.cloud.User("alice"))+"'")
	w.eks().Exit(10)
	session := w.StartInTerminal("kubetoken", "eks", "--cluster", "prod")
	session.Type("sesame")
	w.signsAs("alice", session.Wait())
}

func TestCredentialProcessStderrReachesATerminalAndNeverTheLog(t *testing.T) {
	w := withProfile(t, "[profile dev]\ncredential_process = vault\n")
	const advice = "run vault-login first"
	keys := "echo '" + processJSON(w.cloud.User("alice")) + "'"
	for _, args := range [][]string{{"eks", "--cluster", "prod"}, {"token", "-i", "prod"}} {
		w.Program("vault", "echo "+advice+" >&2; exit 1")
		w.Kubetoken(args...).Exit(10, "terminal").Hides(advice)
		w.StartInTerminal("kubetoken", args...).Wait().Exit(10, advice)

		// A program that waits is heard while it waits.
		w.Program("vault", "echo "+advice+" >&2; read -r _; "+keys)
		session := w.StartInTerminal("kubetoken", args...)
		session.Expect(advice)
		session.Type("done")
		session.Wait().OK()
	}
	if stored := w.stored(); strings.Contains(stored, advice) || !strings.Contains(stored, "exit status 1") {
		t.Errorf("the failure log is: %s", stored)
	}
}

func TestPodIdentity(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.onInstance(standin.Instance{User: "node"})
	w.set("AWS_CONTAINER_CREDENTIALS_FULL_URI", w.cloud.Container.URL+"/v1/credentials",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN", "outranked",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", w.Write("token", w.cloud.ContainerToken("pod")+"\n"))
	w.signsAs("pod", w.eks())

	// None of these falls through to the node's role.
	w.cloud.SetLifetime(-time.Minute)
	w.eks().Exit(15, "expired")
	w.cloud.Refuse("pod")
	w.eks().Exit(12, "HTTP 404", "the service account has no association", "pod identity association")
	w.Write("token", "Bearer unknown")
	w.eks().Exit(12, "InvalidIdInRequest: Credentials not found")
	w.Write("token", "one\nX-Other: two")
	w.eks().Exit(16, "header")
}

func TestOddAnswersOfAContainerAgent(t *testing.T) {
	t.Parallel()
	w, _ := setUp{env: envPod}.build(t)
	answer := func(status int, kind, body string) testkit.Result {
		w.cloud.Container.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", kind)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
		return w.eks()
	}
	const json = "application/json"
	w.signsAs("alice", answer(http.StatusOK, json, processJSON(w.cloud.User("alice"))))
	answer(http.StatusOK, json, "null").Exit(15)
	answer(http.StatusBadRequest, json, " null").Exit(12)
	answer(http.StatusOK, json, `{"SecretAccessKey": "x", "Expiration": "MARKER"}`).Exit(15).Hides("MARKER")
	answer(http.StatusNotFound, "text/html", "<html>MARKER").Exit(15).Hides("MARKER")
	answer(http.StatusInternalServerError, "text/plain", "no route to eks-auth").Exit(15, "no route to eks-auth")
	answer(http.StatusForbidden, "text/plain", "bad "+w.Env["AWS_CONTAINER_AUTHORIZATION_TOKEN"]).
		Exit(12, "bad [redacted]")
}

func TestExpiredInstanceKeysSignForAShortTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.onInstance(standin.Instance{User: "node", Overdue: true})
	result := w.eks()
	w.signsAs("node", result)
	if left := time.Until(result.Credential().Expiry); left > time.Minute {
		t.Errorf("the token is said to last %s", left)
	}
	w.signsAs("node/admin", w.eks("--role-arn", role("admin")))
}

func TestKeysWithNoRegionTakeTheInstances(t *testing.T) {
	w := asAlice(t)
	w.set("AWS_REGION", "")
	want := func(region string, args ...string) {
		t.Helper()
		if got := w.signer("prod", w.eks(args...)).region; got != region {
			t.Errorf("%v: signed for %q, want %s", args, got, region)
		}
	}
	w.cloud.SetInstance(standin.Instance{Region: "us-gov-east-1"})
	want("us-east-1")
	w.onInstance(standin.Instance{Region: "us-gov-east-1"})
	want("us-gov-east-1")
	want("us-gov-east-1", "--role-arn", "arn:aws-us-gov:iam::111122223333:role/admin")
	want("us-east-1", "--role-arn", role("admin"))

	// Neither a region that is named nor a cached role costs a request.
	before := len(w.cloud.Metadata.Requests())
	want("us-west-2", "--region", "us-west-2")
	want("us-east-1", "--role-arn", role("admin"))
	if requests := w.cloud.Metadata.Requests()[before:]; len(requests) != 0 {
		t.Errorf("instance metadata saw %v", requests)
	}
}

func TestInstanceMetadata(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cloud.SetInstance(standin.Instance{User: "node"})
	w.eks().Exit(10, "turned off")
	if requests := w.cloud.Metadata.Requests(); len(requests) != 0 {
		t.Fatalf("the switch was ignored: %v", requests)
	}

	w.onInstance(standin.Instance{User: "node", Region: "cn-north-1"})
	w.signsAs("node", w.eks())
	w.set("AWS_REGION", "")
	if host := presignedURL(t, w.eks().Credential().Token).Host; host != "sts.cn-north-1.amazonaws.com.cn" {
		t.Errorf("with the instance's region, the host is %s", host)
	}
	w.cloud.Refuse("untrusted")
	w.onInstance(standin.Instance{User: "untrusted"})
	w.eks().Exit(12, "EC2 cannot assume the role")
	w.onInstance(standin.Instance{})
	w.eks().Exit(10, "has no role")

	w.cloud.Metadata.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	w.onInstance(standin.Instance{User: "node"})
	w.eks().Exit(10, "hop limit")
	w.onInstance(standin.Instance{User: "node", AllowsV1: true})
	w.signsAs("node", w.eks())
	w.With("AWS_EC2_METADATA_V1_DISABLED", "true").Kubetoken("eks", "--cluster", "prod").Exit(10, "version 1")

	// Exit 10, not the deadline's 15, shows that the wait has a bound of its own.
	w.cloud.Metadata.Intercept(testkit.Hang)
	w.set("AWS_METADATA_SERVICE_TIMEOUT", "")
	w.eks().Exit(10, "did not answer")
}
