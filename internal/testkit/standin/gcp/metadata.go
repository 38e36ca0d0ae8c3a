package gcp

import (
	"net/http"
	"strings"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const defaultAccount = "/computeMetadata/v1/instance/service-accounts/default/"

// Metadata puts the sandbox on a machine that runs as user, or with no service account if that is "".
func (c *Cloud) Metadata(s *testkit.Sandbox, user string) *testkit.Server {
	server := testkit.NewPlainServer(c.t, c.locked(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Metadata-Flavor", "Google")
		switch {
		case r.URL.Path == "/":
			_, _ = w.Write([]byte("computeMetadata/\n"))
		case r.Header.Get("Metadata-Flavor") != "Google" || c.refused[Email(user)]:
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == defaultAccount+"email" && user != "":
			_, _ = w.Write([]byte(Email(user)))
		case r.URL.Path != defaultAccount+"token" || user == "":
			http.NotFound(w, r)
		default:
			c.grantScopes(w, Email(user), strings.Split(r.FormValue("scopes"), ","))
		}
	}))
	s.Env["GCE_METADATA_HOST"] = strings.TrimPrefix(server.URL, "http://")
	return server
}
