package proxy

import (
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

var notYet = map[string]struct {
	change func(*state)
	status int
	says   string
}{
	"missing": {missing, 502, "says 13"},
	"401":     {func(s *state) { s.cluster = reply(401, "") }, 401, "whoami"},
	"403":     {func(s *state) { s.cluster = apiServer(reply(403, `{"message":"no"}`)) }, 403, "(alice); if the"},
}

func TestNewClusterIsWaitedFor(t *testing.T) {
	for name, c := range notYet {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{WaitForCluster: true}, func(t *testing.T, w *world) {
				w.set(c.change)
				time.AfterFunc(timeout*3/4, func() { w.set(func(s *state) { s.cluster, s.locateErr = nil, nil }) })
				if w.expect(http.MethodPost, secrets, 200, ""); !w.Wrote() || len(w.now().failures) > 0 {
					t.Errorf("wrote %t, with the failures %v", w.Wrote(), w.now().failures)
				}
			})
		})
	}
}

func TestGrantMayArriveBetweenAnyTwoRequests(t *testing.T) {
	for refusals := 1; refusals < 8; refusals++ {
		inWorld(t, Config{WaitForCluster: true}, func(_ *testing.T, w *world) {
			refuse, serve := reply(401, ""), apiServer(reply(200, "{}"))
			w.serve(func(answer http.ResponseWriter, req *http.Request) {
				if w.now().sent <= refusals {
					refuse(answer, req)
				} else {
					serve(answer, req)
				}
			})
			w.expect(http.MethodGet, secrets, 200, "")
		})
	}
}

func TestRefusingClusterCostsOneTimeout(t *testing.T) {
	for name, c := range notYet {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{WaitForCluster: true}, func(t *testing.T, w *world) {
				w.set(c.change)
				began := time.Now()
				for range 10 {
					w.expect(http.MethodGet, secrets, c.status, c.says)
				}
				if took := time.Since(began); took < timeout-2*time.Second || took > timeout+3*time.Second {
					t.Errorf("took %s", took)
				}
			})
		})
	}
}

func TestOnlyTerraformWaitsForAGrantAndOnlyAtFirst(t *testing.T) {
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		waits := func(agent string) bool {
			w.set(notYet["403"].change)
			return w.client(agent).expect(http.MethodGet, secrets, 403, "no") > time.Second
		}
		w.get(200, "")
		w.expect(http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", 200, "")
		if waits(kubectl) || waits(helmCLI) || !waits(kubectlProvider) {
			t.Error("the wrong clients wait")
		}
		time.Sleep(2 * timeout)
		w.serve(nil)
		w.expect(http.MethodPost, secrets+"?dryRun=All", 200, "")
		if waits(kubectlProvider) || w.Wrote() {
			t.Errorf("a refusal is retried after the cluster has served, or a write is seen (%t)", w.Wrote())
		}
	})
}

func TestRefusalInProtobufKeepsItsMessage(t *testing.T) {
	inWorld(t, Config{}, func(_ *testing.T, w *world) {
		status, _ := (&metav1.Status{Message: "secrets is forbidden"}).Marshal()
		envelope, _ := (&runtime.Unknown{Raw: status}).Marshal()
		w.serve(reply(403, "k8s\x00"+string(envelope)))
		w.client(helm2).expect(http.MethodGet, secrets, 403, "secrets is forbidden (kubetoken: eks prod: ")
	})
}
