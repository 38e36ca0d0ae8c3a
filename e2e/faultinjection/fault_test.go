package faultinjection

import (
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// span says which requests get the fault, from the first one on.
type span struct {
	name   string
	covers func(*injection, *exchange) bool
}

var (
	once = &span{"once", func(in *injection, _ *exchange) bool { return in.count < 1 }}
	// This also reaches a retry, or a request with which kubetoken checks the first answer.
	thrice = &span{"thrice", func(in *injection, _ *exchange) bool { return in.count < 3 }}
	// kubetoken gives up on one request, and the next request succeeds.
	aWhile = &span{"a-while", func(in *injection, _ *exchange) bool { return time.Since(in.began) < in.timeout*3/2 }}
	// The cluster looks healthy apart from one method and path, as with a missing permission or a broken API group.
	samePath = &span{"same-path", func(in *injection, e *exchange) bool { return e.kind == in.kind }}
	toTheEnd = &span{"to-the-end", func(*injection, *exchange) bool { return true }}

	allSpans = []*span{once, thrice, aWhile, samePath, toTheEnd}
)

// fault is something that goes wrong. It has an answer or a begin.
type fault struct {
	name string
	// answer takes the API server's place for the requests in a span. spans defaults to allSpans.
	answer testkit.Interceptor
	spans  []*span

	// begin breaks something until the run ends. It is called before the run, and may return NAME, VALUE pairs for it.
	begin func(*rig) (variables []string)
	// midRun also calls begin at each request in turn. notAtStart is for a fault that needs an open connection.
	midRun, notAtStart bool

	// only limits the fault to some front ends.
	only []*frontEnd
	// slow keeps the fault out of the sample.
	slow bool
}

func (f *fault) appliesTo(s scenario) bool {
	if s.frontEnd == providerUnknown && (f.answer != nil || f.midRun) {
		// providerRemembered covers the gateway's faults during a plan with an unknown endpoint.
		return false
	}
	return f.only == nil || slices.Contains(f.only, s.frontEnd)
}

const (
	gatewayPage = "<html><body>This page comes from the gateway.</body></html>"
	gatewayJSON = `{"message": "down for maintenance"}`
	// Helm's client gives up on /version after 32 seconds.
	longSilence = 35 * time.Second
)

var notFoundStatus = gatewayAnswer(http.StatusNotFound, "application/json",
	testkit.JSON(status(http.StatusNotFound, metav1.StatusReasonNotFound)))

var gatewayFaults = []*fault{
	{name: "401", answer: apiServerError(http.StatusUnauthorized, metav1.StatusReasonUnauthorized)},
	{name: "403", answer: apiServerError(http.StatusForbidden, metav1.StatusReasonForbidden)},
	{name: "500", answer: apiServerError(http.StatusInternalServerError, metav1.StatusReasonInternalError)},
	{name: "503", answer: gatewayAnswer(http.StatusServiceUnavailable, "text/html", gatewayPage)},
	{name: "504-after-acting", answer: afterActing(gatewayAnswer(http.StatusGatewayTimeout, "text/html", gatewayPage))},
	{name: "404-page", answer: gatewayAnswer(http.StatusNotFound, "text/html", gatewayPage)},
	{name: "404-status", answer: notFoundStatus},
	{name: "200-page", answer: gatewayAnswer(http.StatusOK, "text/html", gatewayPage)},
	{name: "200-json", answer: gatewayAnswer(http.StatusOK, "application/json", gatewayJSON)},
	{name: "reset", answer: silence(0)},
	{name: "reset-after-acting", answer: afterActing(silence(0))},
	{name: "cut-body", answer: cutBody},
	{name: "silence", answer: silence(3 * time.Second), spans: []*span{once, thrice, toTheEnd}},
	{name: "long-silence", answer: silence(longSilence), spans: []*span{once}, slow: true},
}

var cloudFaults = []*fault{
	{name: "login-expired", midRun: true, begin: func(r *rig) []string {
		r.expireLogin()
		return nil
	}},
	{name: "logged-out", begin: func(r *rig) []string {
		r.expireLogin()
		testkit.Must(r.t, os.Remove(r.sandbox.Path(r.loginFile)))
		return nil
	}},

	{name: "cloud-denies", begin: cloudSays(testkit.Forbidden)},
	{name: "cloud-denies-opt-in", begin: withOptIn(cloudSays(testkit.Forbidden))},
	{name: "cloud-not-found", begin: cloudSays(testkit.Absent)},
	// The user has opted in, but the known endpoint still answers, so the cluster is not deleted.
	{
		name: "cloud-not-found-opt-in", begin: withOptIn(cloudSays(testkit.Absent)),
		only: []*frontEnd{providerKnown, providerRemembered},
	},
	{name: "cloud-down", begin: func(r *rig) []string {
		r.cloud.EKS.Intercept(gatewayAnswer(http.StatusServiceUnavailable, "text/html", gatewayPage))
		return nil
	}},
	{name: "other-account", begin: keysOf(accountWithSameName)},
	{name: "other-account-empty", begin: keysOf(accountWithNoCluster)},
	{name: "other-account-empty-opt-in", begin: withOptIn(keysOf(accountWithNoCluster)), only: []*frontEnd{
		providerKnown, providerRemembered, run, broker,
	}},
}

// Under the broker a client reads these variables before it runs kubetoken, so kubetoken cannot act on them.
var shellFaults = []*fault{
	{name: "kube-insecure", only: notBroker, begin: func(*rig) []string { return []string{"KUBE_INSECURE", "true"} }},
	{name: "kube-proxy-url", only: notBroker, begin: func(r *rig) []string {
		return []string{"KUBE_PROXY_URL", r.wrongProxy.URL}
	}},
	{name: "kube-config-path", only: notBroker, begin: func(r *rig) []string {
		return []string{"KUBE_CONFIG_PATH", r.sandbox.Path("missing")}
	}},
}

var notBroker = []*frontEnd{providerKnown, run, withoutKubetoken}

func status(code int, reason metav1.StatusReason) metav1.Status {
	return metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: "injected fault",
	}
}

// apiServerError answers as the API server itself does, with an Audit-Id.
func apiServerError(code int, reason metav1.StatusReason) testkit.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Audit-Id", strings.ToLower(rand.Text()))
		testkit.WriteJSON(w, code, status(code, reason))
	}
}

func gatewayAnswer(code int, contentType, body string) testkit.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

// afterActing lets the API server carry out the request, and then loses its answer.
func afterActing(answer testkit.Interceptor) testkit.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		apiServer.ServeHTTP(httptest.NewRecorder(), r)
		answer(w, r, apiServer)
	}
}

// silence holds the request and then resets the connection, as a load balancer does at its idle timeout.
func silence(d time.Duration) testkit.Interceptor {
	return func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case <-time.After(d):
			resetConnection(r)
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
}

// cutBody sends the API server's headers and half of its body.
func cutBody(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	whole := httptest.NewRecorder()
	apiServer.ServeHTTP(whole, r)
	maps.Copy(w.Header(), whole.Header())
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2))
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

// withoutAccount is for providerUnknown, whose block then has the cluster's name and region alone.
var withoutAccount = []string{"TF_VAR_account", ""}

func cloudSays(state testkit.State) func(*rig) []string {
	return func(r *rig) []string {
		r.cloud.SetState(clusterName, state)
		return nil
	}
}

const (
	accountWithSameName  = "444455556666"
	accountWithNoCluster = "777788889999"
)

// keysOf puts another account's keys in the shell, where they outrank the login.
func keysOf(account string) func(*rig) []string {
	return func(r *rig) []string {
		return slices.Concat(r.cloud.UserIn(account, "user-"+account).Env(), withoutAccount)
	}
}

func withOptIn(begin func(*rig) []string) func(*rig) []string {
	return func(r *rig) []string { return append(begin(r), "KUBETOKEN_IF_MISSING", "empty") }
}
