package proxy

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	lookupOfApp = secrets + "?labelSelector=name%3Dapp%2Cowner%3Dhelm"
	revision0   = secrets + "/sh.helm.release.v1.app.v0"
	realRecords = `{"kind":"SecretList","items":[{"real":true}]}`
)

// lookupFaults are the ways in which a lookup can fail, with what the error then says.
var lookupFaults = map[string]struct {
	change func(*state)
	says   string
}{
	"401":         {func(s *state) { s.cluster = reply(401, "") }, "rejects this identity (alice)"},
	"403":         {func(s *state) { s.cluster = reply(403, "") }, "with HTTP 403, for this identity (alice)"},
	"429":         {func(s *state) { s.cluster = reply(429, "") }, "with HTTP 429"},
	"504":         {func(s *state) { s.cluster = unaudited(reply(504, "")) }, "with HTTP 504"},
	"gateway 404": {func(s *state) { s.cluster = unaudited(reply(404, "")) }, "is not the API server"},
	"gateway 200": {func(s *state) { s.cluster = unaudited(reply(200, "{}")) }, "is not the API server"},
	"a cut body":  {func(s *state) { s.cluster = reply(200, realRecords[:20]) }, "is incomplete"},
	"no server":   {func(s *state) { s.down = "first" }, "connection refused"},
	"a logout": {
		func(s *state) { s.cluster, s.mintErr = reply(401, ""), failure(credential.LoginRequired) },
		"says 11",
	},
	"no such name": {func(s *state) { s.down, s.locateErr = "first", failure(credential.NotFound) }, "says 13"},
	"silence": {func(s *state) {
		s.cluster = func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	}, "did not answer"},
}

// expectPlaceholder returns the placeholder's chart version.
func (c client) expectPlaceholder() string {
	c.t.Helper()
	var list struct {
		Items []struct{ Data struct{ Release []byte } }
	}
	answer := c.send(http.MethodGet, lookupOfApp)
	if json.Unmarshal(answer.Body.Bytes(), &list) != nil || answer.Code != http.StatusOK || len(list.Items) != 1 {
		c.t.Errorf("got %d %s", answer.Code, answer.Body)
		return ""
	}
	var record struct {
		Name, Namespace string
		Version         int
		Chart           struct{ Metadata struct{ Version string } }
	}
	text, err := base64.StdEncoding.DecodeString(string(list.Items[0].Data.Release))
	if err != nil || json.Unmarshal(text, &record) != nil || record.Name != "app" || record.Namespace != "shop" ||
		record.Version != 0 {
		c.t.Errorf("the placeholder is %s", text)
	}
	return record.Chart.Metadata.Version
}

func (c client) expectFailure(method, path, says string) {
	c.t.Helper()
	sent := c.now().sent
	answer := c.send(method, path)
	if answer.Code < 400 || answer.Code == 404 || !strings.Contains(answer.Body.String(), says) || c.now().sent > sent {
		c.t.Errorf("%s %s: got %d %s, after %d requests", method, path, answer.Code, answer.Body, c.now().sent-sent)
	}
}

func TestHelmSeesAFailureOnlyWhereItReportsIt(t *testing.T) {
	for name, fault := range lookupFaults {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{}, func(t *testing.T, w *world) {
				w.set(fault.change)
				helm, began := w.client(helm3), time.Now()
				for range 2 {
					helm.expect(http.MethodGet, "/version", 200, "{}")
					if helm.expectPlaceholder() == "" {
						t.Error("upgrade_install would install over a release with no chart version")
					}
					helm.expect(http.MethodGet, "/version", 200, "{}")
					helm.expectFailure(http.MethodGet, lookupOfApp, fault.says)
				}
				for _, method := range []string{http.MethodPut, http.MethodGet, http.MethodDelete} {
					helm.expectFailure(method, revision0, fault.says)
				}
				if took := time.Since(began); name != "silence" && took > timeout+3*placeholderDelay {
					t.Errorf("took %s", took)
				}
				if failures := w.now().failures; !strings.Contains(failures[0].Error(), fault.says) {
					t.Errorf("the failures are %v", failures)
				}
			})
		})
	}
}

func TestHelmGetsTheSameRecordsIfTheSecondLookupFails(t *testing.T) {
	for name, fault := range lookupFaults {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{}, func(t *testing.T, w *world) {
				helm := w.client(helm3)
				w.serve(reply(200, realRecords))
				helm.expect(http.MethodGet, lookupOfApp, 200, realRecords)
				helm.expect(http.MethodPatch, secrets+"/other?dryRun=All", 200, "")
				w.set(fault.change)
				helm.expect(http.MethodGet, lookupOfApp, 200, realRecords)
				if len(w.now().failures) != 1 {
					t.Errorf("the failures are %v", w.now().failures)
				}
			})
		})
	}
}

func TestHelmGetsNoOutdatedRecords(t *testing.T) {
	for name, between := range map[string]func(*client){
		"a write":     func(c *client) { c.expect(http.MethodPost, secrets, 200, "") },
		"a while":     func(*client) { time.Sleep(2 * followUpWindow) },
		"another run": func(c *client) { *c = c.client(helm3) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{}, func(_ *testing.T, w *world) {
				helm := w.client(helm3)
				w.serve(reply(200, realRecords))
				helm.expect(http.MethodGet, lookupOfApp, 200, realRecords)
				between(&helm)
				w.serve(reply(403, ""))
				helm.expectPlaceholder()
			})
		})
	}
}

// An install stops at the placeholder. The next lookup is then the check of a resource that is being deleted.
func TestHelmCheckAfterAnInstallGetsAPlaceholderToo(t *testing.T) {
	inWorld(t, Config{}, func(_ *testing.T, w *world) {
		w.expect(http.MethodGet, secrets, 200, "")
		w.serve(reply(403, ""))
		helm := w.client(helm3)
		var resources sync.WaitGroup
		for range 2 {
			resources.Go(func() { helm.expectPlaceholder() })
			time.Sleep(placeholderDelay / 2)
		}
		resources.Wait()
		w.client(helm3).expectPlaceholder()
		time.Sleep(2 * followUpWindow)
		helm.expectPlaceholder()
	})
	inWorld(t, Config{FailsPlan: true}, func(_ *testing.T, w *world) {
		w.serve(reply(403, ""))
		helm := w.client(helm3)
		for range 3 {
			helm.expectPlaceholder()
		}
		helm.expectFailure(http.MethodGet, lookupOfApp+"%2Cstatus%3Ddeployed", "HTTP 403")
		helm.expectFailure(http.MethodGet, revision0, "HTTP 403")
	})
}

func TestHelmKeepsItsReleaseWithAWrongToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		private, ctx := &Private{Token: "right"}, withSession(t.Context())
		for _, want := range []string{"SecretList", "lacks this connection's token"} {
			req := httptest.NewRequestWithContext(ctx, http.MethodGet, "https://127.0.0.1"+lookupOfApp, nil)
			req.Header.Set("User-Agent", helm3)
			answer := httptest.NewRecorder()
			if private.serve(answer, req); !strings.Contains(answer.Body.String(), want) {
				t.Errorf("got %d %s, want %q", answer.Code, answer.Body, want)
			}
		}
	})
}

func TestHelmLookupIsRetried(t *testing.T) {
	for _, name := range []string{"403", "429", "504", "gateway 200", "a cut body", "no server"} {
		inWorld(t, Config{}, func(t *testing.T, w *world) {
			w.set(lookupFaults[name].change)
			time.AfterFunc(
				timeout/2,
				func() { w.set(func(s *state) { s.down, s.cluster = "", reply(200, realRecords) }) },
			)
			if w.client(helm3).expect(http.MethodGet, lookupOfApp, 200, realRecords); len(w.now().failures) > 0 {
				t.Errorf("%s: the failures are %v", name, w.now().failures)
			}
		})
	}
}

func TestNothingElseIsMadeUp(t *testing.T) {
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		w.serve(reply(500, "broken"))
		for _, agent := range []string{helm2, helmCLI, kubectl} {
			w.client(agent).expect(http.MethodGet, "/version", 500, "broken")
			w.client(agent).expect(http.MethodGet, lookupOfApp, 500, "broken")
		}
		// A chart is never rendered for a version that was made up.
		for _, path := range []string{"/version?timeout=32s", secrets, lookupOfApp + "&watch=true"} {
			w.client(helm3).expect(http.MethodGet, path, 500, "broken")
		}
		var list struct{ Kind string }
		answer := w.client(helm3).send(http.MethodGet, strings.Replace(lookupOfApp, "secrets", "configmaps", 1))
		if testkit.Must(t, json.Unmarshal(answer.Body.Bytes(), &list)); list.Kind != "ConfigMapList" {
			t.Errorf("the ConfigMap driver got %s", answer.Body)
		}
	})
}

// The API server compresses a large list, as the records of a release with a long history are.
func TestHelmLookupIsCheckedAfterDecompression(t *testing.T) {
	var compressed strings.Builder
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write([]byte(realRecords))
	testkit.Must(t, errors.Join(err, writer.Close()))
	for body, whole := range map[string]bool{
		compressed.String(): true, compressed.String()[:compressed.Len()-4]: false, "not gzip at all": false,
	} {
		inWorld(t, Config{}, func(_ *testing.T, w *world) {
			w.set(func(s *state) {
				s.cluster = func(w http.ResponseWriter, r *http.Request) {
					w.Header().Set("Content-Encoding", "gzip")
					reply(200, body)(w, r)
				}
			})
			if helm := w.client(helm3); whole {
				helm.expect(http.MethodGet, lookupOfApp, 200, realRecords)
			} else {
				helm.expectPlaceholder()
				helm.expectFailure(http.MethodGet, lookupOfApp, "is incomplete")
			}
		})
	}
}
