package gcp

import (
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// RealGcloud is Google's own program, behind a script on a sandbox's PATH that counts its runs.
//
// It is for people's logins alone: for a service account, gcloud also asks a host of Google's that cannot be changed.
type RealGcloud struct{ gcloudProgram }

// InstallRealGcloud gives it dir, under Home, as its folder, and this cloud as its token host.
func (c *Cloud) InstallRealGcloud(s *testkit.Sandbox, dir string) RealGcloud {
	// Some commands look for a metadata server whatever they are told, and by no proxy.
	noMetadata := strings.TrimPrefix(testkit.NewPlainServer(c.t, http.NotFoundHandler()).URL, "http://")
	maps.Copy(s.Env, map[string]string{
		"CLOUDSDK_CONFIG":                    s.Path(dir),
		"CLOUDSDK_AUTH_CLIENT_ID":            clientID,
		"CLOUDSDK_AUTH_CLIENT_SECRET":        clientSecret,
		"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE": s.Env["SSL_CERT_FILE"],

		"CLOUDSDK_CORE_CHECK_GCE_METADATA":                "false",
		"CLOUDSDK_CORE_DISABLE_USAGE_REPORTING":           "true",
		"CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
		"CLOUDSDK_SURVEY_DISABLE_PROMPTS":                 "true",

		"GCE_METADATA_ROOT": noMetadata,
		"GCE_METADATA_IP":   noMetadata,
	})
	script := fmt.Sprintf(`echo "$*" >> "$HOME/gcloud.log"; exec %q "$@"`, testkit.Tool(c.t, "gcloud"))
	return RealGcloud{c.installGcloud(s, script)}
}

// Login makes user the active account.
func (g RealGcloud) Login(user string) {
	g.sandbox.Run("gcloud", "auth", "activate-refresh-token", Email(user), g.cloud.proof("1//", user)).OK()
}

// revokeProgram runs the function behind `gcloud auth revoke`, without its request, which always goes to Google's host.
const revokeProgram = `import os, sys
lib = os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(sys.argv[1]))), "lib")
sys.path[:0] = [lib, os.path.join(lib, "third_party")]
from googlecloudsdk.core.credentials import store
store.RevokeCredentials = lambda credentials: None
store.Revoke(sys.argv[2])`

// Logout removes user's login with gcloud's own code.
func (g RealGcloud) Logout(user string) {
	t := g.cloud.t
	g.sandbox.Run(testkit.Tool(t, "python3"), "-I", "-c", revokeProgram, testkit.Tool(t, "gcloud"), Email(user)).OK()
}
