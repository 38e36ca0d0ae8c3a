package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// withBrokenAPI serves the given /apis. Its APIService was created at 10:00, and has been unavailable since changed.
func withBrokenAPI(apis, changed string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch path := parsePath(r.URL.Path); {
		case r.URL.Path == "/apis":
			fmt.Fprint(w, apis)
		case path.resource == "apiservices":
			fmt.Fprintf(w, `{"metadata":{"name":%q,"creationTimestamp":"2026-01-01T10:00:00Z"},"status":{"conditions":`+
				`[{"type":"Available","status":"False","lastTransitionTime":"2026-01-01T%s:00Z"}]}}`,
				path.name, changed)
		default:
			reply(503, "unavailable")(w, r)
		}
	}
}

func TestPartialDiscoveryFailsForTheKubectlProvider(t *testing.T) {
	for name, c := range map[string]struct {
		group, changed string
		status         int
	}{
		"an API that has worked":    {"projectcalico.org", "11:00", 502},
		"one that is being set up":  {"projectcalico.org", "10:00", 200},
		"one that holds no objects": {"external.metrics.k8s.io", "11:00", 200},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{}, func(_ *testing.T, w *world) {
				aggregated := fmt.Sprintf(
					`{"items":[{"metadata":{"name":%q},"versions":[{"version":"v3","freshness":"Stale"}]}]}`, c.group)
				w.serve(withBrokenAPI(aggregated, c.changed))
				provider := w.client(kubectlProvider)
				provider.expect(http.MethodGet, "/apis", c.status, c.group)
				w.expect(http.MethodGet, "/apis", 200, "Stale")

				// With the resources known, the provider goes on to the object itself.
				w.serve(withBrokenAPI(strings.Replace(aggregated, `"v3",`, `"v3","resources":[{}],`, 1), c.changed))
				provider.expect(http.MethodGet, "/apis", 200, `"freshness":"Current"`)

				w.serve(withBrokenAPI(`{"groups":["`+c.group+`"]}`, c.changed))
				provider.expect(http.MethodGet, "/apis", 200, c.group)
				provider.expect(http.MethodGet, "/apis/"+c.group+"/v3", 503, "")
				provider.expect(http.MethodGet, "/apis", c.status, c.group)
				w.client(kubectlProvider).expect(http.MethodGet, "/apis", 200, c.group)
				time.Sleep(2 * followUpWindow)
				provider.expect(http.MethodGet, "/apis", 200, c.group)
			})
		})
	}
}
