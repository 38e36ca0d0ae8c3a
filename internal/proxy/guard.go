package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/web"
)

// Guard returns the bearer token of a request that may go on. It answers any other itself.
func Guard(w http.ResponseWriter, r *http.Request) (token string, ok bool) {
	if code, reason := screen(r); code != 0 {
		writeStatus(w, code, reason)
		return "", false
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token, true
	}
	return "", true
}

// Unauthorized answers a request whose token is not valid. The helm provider would take a plain 401
// for a missing release, so it is refused as it would be by the cluster.
func Unauthorized(w http.ResponseWriter, r *http.Request, reason string) {
	if !ignoresErrors(r) {
		writeStatus(w, http.StatusUnauthorized, reason)
		return
	}
	p := New(r.Context(), Config{Backend: Failing{Err: fmt.Errorf("%w: %s", kube.ErrRejected, reason)}})
	defer p.Close()
	p.ServeHTTP(w, r)
}

// screen refuses what a web page could send, and what could steer a request elsewhere.
func screen(r *http.Request) (code int, reason string) {
	origin := r.Header["Origin"]
	switch {
	case !web.IsLoopback((&url.URL{Host: r.Host}).Hostname()):
		return http.StatusForbidden, "the proxy serves loopback host names only"
	case len(origin) > 0 && !slices.Equal(origin, []string{"https://" + r.Host}):
		return http.StatusForbidden, "the proxy refuses requests from other origins"
	case r.Method == http.MethodConnect || r.Method == http.MethodTrace:
		return http.StatusMethodNotAllowed, "the proxy does not pass on " + r.Method
	// Behind a server with a path, such as Rancher's, ".." would lead to another cluster.
	case !strings.HasPrefix(r.URL.Path, "/") || strings.Contains(r.URL.Path+"/", "/../"):
		return http.StatusBadRequest, `the path must start with "/" and hold no ".."`
	}
	return 0, ""
}
