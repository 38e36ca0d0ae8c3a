package proxy

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestConcurrentRequestsShareEachRefresh(t *testing.T) {
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		w.set(func(s *state) { s.life = 10 * time.Second })
		w.concurrently(200, "first 1")
		w.expectAsked(1, 1)

		time.Sleep(10 * time.Second)
		w.concurrently(200, "first 2")
		w.expectAsked(1, 2)

		w.set(func(s *state) { s.revoked, s.address = 2, "second" })
		w.concurrently(200, "second 3")
		w.expectAsked(2, 3)
		if s := w.now(); len(s.rejections) != 1 || len(s.failures) > 0 {
			t.Errorf("the backend heard of the rejections %v; the failures are %v", s.rejections, s.failures)
		}
	})
}

func TestOnlyTheAPIServersOwn401IsARejection(t *testing.T) {
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		w.expect(http.MethodGet, "/apis/broken/v1", 401, "first 2")
		w.set(func(s *state) { s.revoked = 1000 })
		w.expect(http.MethodGet, "/apis/apps/v1", 401, "rejects this identity")
		if got := w.now().failures; len(got) != 1 || credential.KindOf(got[0]) != credential.Denied {
			t.Errorf("the failures are %v", got)
		}
	})
}

func TestTransientErrorIsRetriedUntilTheTimeout(t *testing.T) {
	for _, kind := range []credential.Kind{credential.NotReady, credential.Unavailable} {
		inWorld(t, Config{EmptyIfMissing: true}, func(t *testing.T, w *world) {
			w.set(func(s *state) { s.locateErr = failure(kind) })
			began := time.Now()
			w.concurrently(503, "the cloud says")
			if took, s := time.Since(began), w.now(); took < timeout-2*time.Second || took > timeout+time.Second ||
				s.lookups > int(timeout/askAgainAfter)+1 || len(s.failures) != 50 {
				t.Errorf("%s, %d lookups and %d failures", took, s.lookups, len(s.failures))
			}
			time.AfterFunc(timeout/2, func() { w.set(func(s *state) { s.locateErr = nil }) })
			w.expect(http.MethodPost, "/api", 200, "first")
		})
	}
}

func TestLastingFailureIsSharedForAMoment(t *testing.T) {
	for _, err := range []error{
		failure(credential.Denied), failure(credential.NotFound), source.Final(failure(credential.NotReady)),
	} {
		inWorld(t, Config{}, func(_ *testing.T, w *world) {
			w.set(func(s *state) { s.locateErr = err })
			for range 50 {
				w.get(502, "the cloud says")
			}
			w.expectAsked(1, 0)
			w.set(func(s *state) { s.locateErr = nil })
			time.Sleep(failureLife)
			w.get(200, "first")
		})
	}
}

func TestEach404RestsOnALookup(t *testing.T) {
	inWorld(t, Config{EmptyIfMissing: true}, func(_ *testing.T, w *world) {
		w.set(func(s *state) { s.locateErr = failure(credential.NotFound) })
		w.get(404, "treated as deleted")
		w.expect(http.MethodPost, "/api", 502, "the cloud says 13")
		// A role or a Secret that is not found says nothing of the cluster.
		w.set(func(s *state) { s.locateErr, s.mintErr = nil, failure(credential.NotFound) })
		w.get(502, "the cloud says 13")
	})
}

func TestOldAddressIsCheckedWithoutHoldingRequestsUp(t *testing.T) {
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		w.set(func(s *state) { s.life = 2 * addressLife })
		w.get(200, "first")
		for _, err := range []error{failure(credential.Unavailable), failure(credential.LoginRequired), nil} {
			w.set(func(s *state) { s.address, s.delay, s.locateErr = "second", 20*time.Second, err })
			time.Sleep(2 * addressLife)
			for range 2 {
				if took := w.get(200, "first"); took > 10*time.Millisecond {
					t.Errorf("with %v, a request waited %s", err, took)
				}
			}
		}
		time.Sleep(21 * time.Second)
		w.get(200, "second")
	})
}

func TestSlowLookupAfterA401HoldsRequestsUpOnlyForAMoment(t *testing.T) {
	for _, err := range []error{failure(credential.Unavailable), nil} {
		inWorld(t, Config{}, func(t *testing.T, w *world) {
			w.get(200, "first 1")
			w.set(func(s *state) { s.revoked, s.delay, s.locateErr = 1, 20*time.Second, err })
			began := time.Now()
			if w.concurrently(200, "first 2"); time.Since(began) > briefLookupLimit+time.Second {
				t.Errorf("with %v, the requests waited %s", err, time.Since(began))
			}
			time.Sleep(timeout)
			w.get(200, "first 2")
			w.expectAsked(2, 2)
		})
	}
}

func TestSlowLookupAfterA401StillFindsAReplacedCluster(t *testing.T) {
	for name, c := range map[string]struct {
		config          Config
		refusing, first string
	}{
		"the old server refuses the new token": {refusing: "first", first: "second 3"},
		"it takes the new token":               {first: "first 2"},
		"the token lies beside the address":    {config: Config{LocateToMint: true}, first: "second 2"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, c.config, func(_ *testing.T, w *world) {
				w.get(200, "first 1")
				w.set(func(s *state) {
					s.revoked, s.delay, s.address, s.refusing = 1, 20*time.Second, "second", c.refusing
				})
				w.get(200, c.first)
				time.Sleep(timeout)
				w.get(200, "second")
			})
		})
	}
}

func TestRefusedIdentityStaysRefusedBehindASlowLookup(t *testing.T) {
	inWorld(t, Config{}, func(_ *testing.T, w *world) {
		w.get(200, "first 1")
		w.set(func(s *state) { s.revoked, s.delay = 1000, 20*time.Second })
		w.concurrently(401, "rejects this identity")
		w.expectAsked(3, 3)
	})
}

func TestLastAddressServesOnlyWhileTheCloudGivesNoAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(*state)
		status     int
		now, later string
	}{
		"an answer": {func(*state) {}, 200, "first", "first"},
		"a refusal": {func(s *state) { s.locateErr = failure(credential.Denied) }, 502, "says", "says"},
		"an outage": {func(s *state) { s.locateErr = failure(credential.Unavailable) }, 200, "last", "last"},
		"a delay":   {func(s *state) { s.delay = 20 * time.Second }, 200, "last", "first"},
		"a delay, and no credential": {
			func(s *state) { s.delay, s.mintErr = 20*time.Second, failure(credential.Denied) }, 502, "says", "says",
		},
	} {
		t.Run(name, func(t *testing.T) {
			last := &kube.Target{Cluster: credential.Cluster{Server: "last"}}
			inWorld(t, Config{LastAddress: last}, func(t *testing.T, w *world) {
				w.set(c.change)
				if took := w.get(c.status, c.now); took > briefLookupLimit+time.Second {
					t.Errorf("took %s", took)
				}
				time.Sleep(timeout)
				w.get(c.status, c.later)
			})
		})
	}
}

func TestDeadAddressIsLookedUpAgain(t *testing.T) {
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		w.get(200, "first")
		w.set(func(s *state) { s.address, s.down = "second", "first" })
		if took := w.expect(http.MethodPost, "/api", 200, "second"); took > 3*time.Second {
			t.Errorf("took %s", took)
		}
	})
}

func TestRenewKeepsTheAddressOnlyForTheSameIdentity(t *testing.T) {
	inWorld(t, Config{}, func(_ *testing.T, w *world) {
		w.get(200, "first 1")
		w.set(func(s *state) { s.address = "second" })
		supplied := &credential.Credential{Token: "77", Expiry: time.Now().Add(time.Hour)}
		w.Renew(Findings{Credential: supplied, SameIdentity: true})
		w.get(200, "first 77")
		w.Renew(Findings{})
		w.get(200, "second 2")
	})
}

func TestFindingsEndASharedFailure(t *testing.T) {
	inWorld(t, Config{}, func(_ *testing.T, w *world) {
		w.set(func(s *state) { s.locateErr = failure(credential.LoginRequired) })
		w.get(502, "the cloud says")
		found := &kube.Target{Cluster: credential.Cluster{Server: "found at a terminal"}}
		w.Renew(Findings{Target: found, SameIdentity: true})
		w.get(200, "found at a terminal")
	})
}

func TestCredentialFromAFileGoesToTheAddressBesideIt(t *testing.T) {
	inWorld(t, Config{LocateToMint: true}, func(_ *testing.T, w *world) {
		w.get(200, "first 1")
		time.Sleep(w.set(func(s *state) { s.address = "second" }).life)
		w.get(200, "second 2")
	})
}

func TestRequestAfterARenewalGetsNoEarlierAnswer(t *testing.T) {
	inWorld(t, Config{}, func(_ *testing.T, w *world) {
		go w.get(200, "first")
		synctest.Wait()
		w.set(func(s *state) { s.address = "second" })
		w.Renew(Findings{})
		w.get(200, "second")
	})
}

func TestBackendThatHangsCostsOnlyTheTimeout(t *testing.T) {
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		w.set(func(s *state) { s.delay = 24 * time.Hour })
		if took := w.get(503, "gave no answer"); took != timeout+answerGrace {
			t.Errorf("took %s", took)
		}
		began := time.Now()
		if w.Close(); time.Since(began) > 0 {
			t.Errorf("Close waited %s for the lookup", time.Since(began))
		}
		w.get(502, "closed")
		w.expectAsked(1, 0)
	})
}

func TestClientThatLeavesIsAFailureOnlyDuringAFault(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*state)
		failures int
	}{
		"a lookup of the usual length": {func(s *state) { s.delay = 2 * time.Second }, 0},
		"a lookup that hangs":          {func(s *state) { s.delay = time.Hour }, 1},
		"a cloud that is down":         {func(s *state) { s.locateErr = failure(credential.Unavailable) }, 1},
		"a cluster that is down":       {func(s *state) { s.down = "first" }, 1},
	} {
		inWorld(t, Config{}, func(t *testing.T, w *world) {
			patience := time.Second
			if w.set(c.change).delay == time.Hour {
				patience = 10 * time.Second
			}
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(patience, cancel)
			w.serveUntilAborted(httptest.NewRequestWithContext(ctx, http.MethodGet, "/api", nil))
			if got := w.now().failures; len(got) != c.failures {
				t.Errorf("%s: the failures are %v", name, got)
			}
		})
	}
}

func (w *world) serveUntilAborted(req *http.Request) {
	defer func() {
		if recover() == nil {
			w.t.Error("a client that had left was answered")
		}
	}()
	w.ServeHTTP(httptest.NewRecorder(), req)
}

func TestServicePaths(t *testing.T) {
	for path, want := range map[string]bool{
		"/api/v1/namespaces/a/services/b/proxy":       true,
		"/api/v1/namespaces/a/pods/b:80/proxy/x/y/z":  true,
		"/api/v1/nodes/a/proxy/metrics":               true,
		"/api/v1/namespaces/proxy/services/proxy":     false,
		"/api/v1/namespaces/a/pods/proxy/exec":        false,
		"/apis/apps/v1/namespaces/a/deployments/b":    false,
		"/api/v1/namespaces/namespaces/pods/b/proxy/": true,
		"/apis/example.com/v1/clusters/a/proxy/login": true,
		"/apis/a.io/v1/namespaces/a/vms/b/proxy":      true,
		"/apis/apps/v1/deployments/proxy":             false,
		"/apis/apps":                                  false,
	} {
		if parsePath(path).isForService() != want {
			t.Errorf("%s: want %t", path, want)
		}
	}
}
