package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestProbeNamesAnIdentityThatHelmCannotUse(t *testing.T) {
	const roundTrip = time.Second
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		w.serve(func(w http.ResponseWriter, r *http.Request) {
			if time.Sleep(roundTrip); r.Method == http.MethodPost {
				if review, _ := io.ReadAll(r.Body); !strings.Contains(string(review), "unanswered") {
					fmt.Fprintf(w, `{"status":{"allowed":%t}}`, strings.Contains(string(review), "granted"))
				}
			}
		})
		for namespaces, refused := range map[string]bool{
			"": false, "granted": false, "granted shop": true, "unanswered": false, "shop": true, "shop bank": true,
		} {
			began := time.Now()
			err := w.Probe(t.Context(), strings.Fields(namespaces))
			if (err != nil) != refused || refused && !strings.Contains(err.Error(), "(alice) may not list Secrets") {
				t.Errorf("%q: got %v", namespaces, err)
			}
			if took := time.Since(began); took >= 2*roundTrip {
				t.Errorf("%q: took %s", namespaces, took)
			}
		}
	})
}
