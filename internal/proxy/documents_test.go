package proxy

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const schemaPath = "/openapi/v3/api/v1?hash=A1"

// publisher serves one document at every path, as an API server does: with an ETag, and with 304 when that matches.
type publisher struct {
	*world
	// These are under the world's lock.
	content          string
	asked, downloads int
}

func withPublisher(t *testing.T, test func(*testing.T, *publisher)) {
	// Another test's timers must not be stopped from this test's bubble.
	documents = documentStore{}
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		p := &publisher{world: w, content: `{"kind":"old"}`}
		w.serve(p.answer)
		test(t, p)
		time.Sleep(documentLife)
		if synctest.Wait(); documents.size != 0 || len(documents.kept)+len(documents.downloads) != 0 {
			t.Errorf("%d bytes in %d documents outlive their time", documents.size, len(documents.kept))
		}
	})
}

// answer decides at once, and takes a second to arrive.
func (p *publisher) answer(w http.ResponseWriter, r *http.Request) {
	defer time.Sleep(time.Second)
	p.set(func(*state) {
		p.asked++
		w.Header().Set("Etag", fmt.Sprintf(`"%X"`, sha256.Sum256([]byte(p.content))))
		if r.Header.Get("If-None-Match") == w.Header().Get("Etag") {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		p.downloads++
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, p.content)
	})
}

func (p *publisher) publish(content string) { p.set(func(*state) { p.content = content }) }

// read takes pairs of header names and values. As in a server, the request's context ends with the request.
func (p *publisher) read(path string, headers ...string) *httptest.ResponseRecorder {
	ctx, cancel := context.WithCancel(withSession(p.t.Context()))
	defer cancel()
	req, answer := httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	p.ServeHTTP(answer, req)
	return answer
}

func (p *publisher) expectRead(path, want string, headers ...string) {
	p.t.Helper()
	if answer := p.read(path, headers...); answer.Code != http.StatusOK || answer.Body.String() != want ||
		answer.Header().Get("Content-Type") != "application/json" {
		p.t.Errorf("%s: got %d %v %.80s, want %.80s", path, answer.Code, answer.Header(), answer.Body, want)
	}
}

func (p *publisher) expectTraffic(asked, downloads int) {
	p.t.Helper()
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.asked != asked || p.downloads != downloads {
		p.t.Errorf("%d requests and %d downloads, want %d and %d", p.asked, p.downloads, asked, downloads)
	}
}

func TestADocumentIsDownloadedOncePerVersionAndAskedForEveryTime(t *testing.T) {
	for _, path := range []string{"/api?", "/apis?", "/apis/apps/v1?", "/openapi/v2?", schemaPath + "&"} {
		withPublisher(t, func(_ *testing.T, p *publisher) {
			for _, content := range []string{`{"kind":"old"}`, `{"kind":"new"}`} {
				p.publish(content)
				p.expectRead(path+"timeout=32s", content, "User-Agent", helm3)
				p.expectRead(path+"timeout=30s", content, "User-Agent", manifestResource)
				p.expectRead(path, content, "User-Agent", kubectlProvider)
			}
			p.expectTraffic(6, 2)
		})
	}
}

func TestAnObjectIsNeverKept(t *testing.T) {
	for _, path := range []string{
		"/api/v1/secrets", "/api/v1/namespaces/default/secrets/a", "/apis/example.com/v1/widgets/openapi/v2",
		"/api/v1/namespaces/default/services/a/proxy/openapi/v2", "/logs/openapi/v2",
	} {
		withPublisher(t, func(_ *testing.T, p *publisher) {
			p.expectRead(path, p.content)
			p.expectRead(path, p.content)
			p.expectTraffic(2, 2)
		})
	}
}

func TestSimultaneousRequestsShareADownload(t *testing.T) {
	withPublisher(t, func(_ *testing.T, p *publisher) {
		var group sync.WaitGroup
		for range 10 {
			group.Go(func() { p.expectRead(schemaPath, `{"kind":"old"}`) })
		}
		group.Wait()
		p.expectTraffic(10, 1)
	})
}

func TestADownloadThatBeganEarlierDoesNotHideAChange(t *testing.T) {
	withPublisher(t, func(_ *testing.T, p *publisher) {
		var group sync.WaitGroup
		group.Go(func() { p.expectRead("/openapi/v2", `{"kind":"old"}`) })
		time.Sleep(time.Second / 2)
		p.publish(`{"kind":"new"}`)
		p.expectRead("/openapi/v2", `{"kind":"new"}`)
		group.Wait()
	})
}

func TestAStalledDownloadHoldsOthersUpOnlyBriefly(t *testing.T) {
	withPublisher(t, func(t *testing.T, p *publisher) {
		p.serve(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
		var group sync.WaitGroup
		group.Go(func() { p.read(schemaPath) })
		time.Sleep(time.Second)
		p.serve(p.answer)
		began := time.Now()
		if p.expectRead(schemaPath, p.content); time.Since(began) > downloadWait+2*time.Second {
			t.Errorf("waited %s", time.Since(began))
		}
		group.Wait()
	})
}

func TestADocumentIsNotSharedBetweenIdentitiesOrFormats(t *testing.T) {
	withPublisher(t, func(_ *testing.T, p *publisher) {
		p.expectRead(schemaPath, p.content)
		for _, header := range []string{"Impersonate-User", "Impersonate-Group", "Accept", "Accept-Encoding"} {
			p.expectRead(schemaPath, p.content, header, "other")
		}
		p.expectTraffic(5, 5)
		// Another token, then the same token with another client certificate, and then at another cluster.
		cred := credential.Credential{Token: "77", Expiry: time.Now().Add(time.Hour)}
		certified := cred
		certified.ClientCertificate = []byte("certificate")
		for _, found := range []Findings{
			{Credential: &cred},
			{Credential: &certified},
			{Credential: &certified, Target: &kube.Target{Cluster: credential.Cluster{Server: "second"}}},
		} {
			p.Renew(found)
			p.expectRead(schemaPath, p.content)
		}
		p.expectTraffic(8, 8)
	})
}

func TestAKeptDocumentDoesNotHideAFailure(t *testing.T) {
	for want, cluster := range map[int]http.HandlerFunc{
		http.StatusForbidden:           reply(http.StatusForbidden, "no"),
		http.StatusNotFound:            reply(http.StatusNotFound, "no"),
		http.StatusInternalServerError: reply(http.StatusInternalServerError, "no"),
		http.StatusServiceUnavailable:  unaudited(reply(http.StatusNotModified, "")),
	} {
		withPublisher(t, func(t *testing.T, p *publisher) {
			p.expectRead(schemaPath, p.content)
			p.serve(cluster)
			if answer := p.read(schemaPath); answer.Code != want {
				t.Errorf("got %d %s, want %d", answer.Code, answer.Body, want)
			}
		})
	}
}

func TestAClientWithItsOwnCacheGetsThe304(t *testing.T) {
	withPublisher(t, func(t *testing.T, p *publisher) {
		etag := p.read("/apis").Header().Get("Etag")
		if code := p.read("/apis", "If-None-Match", etag).Code; code != http.StatusNotModified {
			t.Errorf("got %d", code)
		}
		p.expectRead("/apis", p.content, "If-None-Match", `"older"`)
	})
}

func TestOnlyAWholeDocumentIsKept(t *testing.T) {
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	fmt.Fprint(writer, "a schema in protobuf")
	_ = writer.Close()
	for encoding, whole := range map[string]string{"": `{"kind":"whole"}`, "gzip": zipped.String()} {
		for length := range len(whole) {
			withPublisher(t, func(t *testing.T, p *publisher) {
				body := whole[:length]
				p.serve(func(w http.ResponseWriter, r *http.Request) {
					if w.Header().Set("Etag", `"1"`); r.Header.Get("If-None-Match") != "" {
						w.WriteHeader(http.StatusNotModified)
						return
					}
					w.Header().Set("Content-Type", "application/json")
					w.Header().Set("Content-Encoding", encoding)
					fmt.Fprint(w, body)
				})
				p.read(schemaPath)
				body = whole
				p.expectRead(schemaPath, whole)
				body = "not from the kept document"
				p.expectRead(schemaPath, whole)
				if got := p.read(schemaPath).Header().Get("Content-Encoding"); got != encoding {
					t.Errorf("the encoding is %q, want %q", got, encoding)
				}
			})
		}
	}
}

func TestDocumentsStayWithinTheBudget(t *testing.T) {
	withPublisher(t, func(t *testing.T, p *publisher) {
		p.publish(strconv.Quote(strings.Repeat("x", largestDocument)))
		p.expectRead(schemaPath, p.content)
		p.expectRead(schemaPath, p.content)
		p.expectTraffic(2, 2)

		// Each address is another upstream, as each of a broker's proxies has.
		p.publish(strconv.Quote(strings.Repeat("x", 3e6)))
		const clusters = 12
		for i := range clusters {
			p.Renew(Findings{Target: &kube.Target{Cluster: credential.Cluster{Server: fmt.Sprint("cluster", i)}}})
			p.expectRead(schemaPath, p.content)
			synctest.Wait()
		}
		p.expectRead(schemaPath, p.content)
		p.expectTraffic(2+clusters+1, 2+clusters)
		synctest.Wait()
		held := 0
		for _, d := range documents.kept {
			held += cap(d.body)
		}
		if held > documentBudget || held < documentBudget/2 {
			t.Errorf("%d bytes are kept", held)
		}

		// Requests that have not ended hold the whole budget. One more is still answered.
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for range documentBudget / largestDocument {
			documents.reserve(ctx)
		}
		if p.expectRead("/openapi/v2", p.content); documents.size > documentBudget || len(documents.kept) > 0 {
			t.Errorf("%d bytes are in use, with %d kept documents", documents.size, len(documents.kept))
		}
	})
}
