package proxy

import (
	"net/http"
	"strings"
	"testing"
)

const (
	deployment = "/apis/apps/v1/namespaces/shop/deployments/web"
	notFound   = `{"kind":"Status","code":404}`
)

// apiServer answers discovery, and leaves objects to the given handler.
func apiServer(objects http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/api" || r.URL.Path == "/apis/apps/v1":
			reply(200, `{"kind":"APIVersions"}`)(w, r)
		case strings.HasPrefix(r.URL.Path, "/apis/removed.example/"):
			http.NotFound(w, r)
		default:
			objects(w, r)
		}
	}
}

func TestGatewaysOwnAnswerIsAnError(t *testing.T) {
	for name, own := range map[string]http.HandlerFunc{
		"404": http.NotFound, "410": reply(410, "gone"), "its JSON": reply(200, `{"status":"maintenance"}`),
		"its page": reply(200, "<html>"), "no content": reply(204, ""), "a redirect": reply(302, ""),
	} {
		for extent, cluster := range map[string]http.HandlerFunc{
			"to everything":              unaudited(own),
			"to one request":             apiServer(unaudited(own)),
			"where no answer has the ID": unaudited(apiServer(own)),
		} {
			t.Run(name+" "+extent, func(t *testing.T) {
				inWorld(t, Config{EmptyIfMissing: true}, func(t *testing.T, w *world) {
					w.serve(cluster)
					for _, method := range []string{http.MethodGet, http.MethodDelete, http.MethodPost} {
						w.expect(method, deployment, 503, "is not the API server")
					}
					if w.Wrote() || w.Served() {
						t.Error("the gateway's answer counts as the cluster's")
					}
				})
			})
		}
	}
}

func TestAPIServersAnswerPassesAGatewayThatStripsHeaders(t *testing.T) {
	inWorld(t, Config{}, func(_ *testing.T, w *world) {
		for status, body := range map[int]string{200: `{"kind":"Deployment"}`, 404: notFound} {
			w.serve(unaudited(apiServer(reply(status, body))))
			w.expect(http.MethodGet, deployment, status, body)
			w.expect(http.MethodDelete, deployment, status, body)
		}
		w.expect(http.MethodGet, "/apis/removed.example/v1/widgets/a", 404, "page not found")
		w.serve(unaudited(apiServer(reply(200, "a line"))))
		w.expect(http.MethodGet, "/api/v1/namespaces/shop/pods/web/log", 200, "a line")

		// A gateway that speaks for the API server must have one behind it.
		w.serve(unaudited(reply(404, notFound)))
		w.expect(http.MethodDelete, deployment, 503, "is not the API server")
	})
}
