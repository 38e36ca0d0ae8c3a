package gcp_test

import (
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	google "github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
)

const (
	adcFile   = ".config/gcloud/application_default_credentials.json"
	gcloudDir = ".config/gcloud"
)

type object = google.Object

// scene is a sandbox with no credentials, beside a cloud of its own.
type scene struct {
	*testkit.Sandbox
	cloud *google.Cloud
	t     *testing.T
}

func newScene(t *testing.T) scene {
	t.Parallel()
	s := scene{testkit.NewSandbox(t), google.New(t), t}
	s.cloud.Point(s.Sandbox)
	return s
}

func (s scene) with(pairs ...string) scene {
	s.Sandbox = s.With(pairs...)
	return s
}

// using gives the scene these credentials through GOOGLE_APPLICATION_CREDENTIALS.
func (s scene) using(credentials object) scene {
	return s.with("GOOGLE_APPLICATION_CREDENTIALS", s.Write("credentials.json", credentials.String()))
}

func (s scene) gke(args ...string) testkit.Result {
	s.t.Helper()
	return s.Kubetoken(append([]string{"gke"}, args...)...)
}

// is requires a quiet success that clusters see as user, and returns the token.
func (s scene) is(user string, args ...string) string {
	s.t.Helper()
	result := s.gke(args...)
	cred := result.Credential()
	if got, err := s.cloud.Identify("", cred); err != nil || got != google.Email(user) || result.Stderr != "" {
		s.t.Fatalf("gke %q is %q (%v), want %s; stderr: %s", args, got, err, google.Email(user), result.Stderr)
	}
	return cred.Token
}

// fails requires the exit code and texts, and that no secret is shown even under --debug.
func (s scene) fails(code int, texts []string, args ...string) testkit.Result {
	s.t.Helper()
	return s.gke(append(args, "--debug")...).Exit(code, texts...).Hides(s.cloud.Secrets()...)
}

// requests leaves out those for the machine's account, which every call with the metadata server makes.
func (s scene) requests(others ...*testkit.Server) int {
	count := 0
	for _, server := range append(others, s.cloud.OAuth, s.cloud.STS, s.cloud.IAM, s.cloud.Container) {
		for _, request := range server.Requests() {
			if !strings.HasSuffix(request, "/default/email") {
				count++
			}
		}
	}
	return count
}

func saying(texts ...string) []string { return texts }

func edited(o object, field string, value any) object {
	if o[field] = value; value == nil {
		delete(o, field)
	}
	return o
}
