package e2e

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/file"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gardener"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/secret"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// clouds has a stand-in for each source. A line here puts a source through every shared suite.
var clouds = map[string]func(testing.TB) testkit.Cloud{
	"eks":      func(t testing.TB) testkit.Cloud { return aws.New(t) },
	"aks":      func(t testing.TB) testkit.Cloud { return azure.New(t) },
	"gke":      func(t testing.TB) testkit.Cloud { return gcp.New(t) },
	"gardener": func(t testing.TB) testkit.Cloud { return gardener.New(t) },
	"secret":   func(t testing.TB) testkit.Cloud { return secret.New(t) },
	"file":     func(t testing.TB) testkit.Cloud { return file.New(t) },
}

const (
	clusterName = "prod"
	// Nothing listens here. It is the address of a cluster that a test never dials.
	nowhere = "https://127.0.0.1:1"
)

// scene is alice, logged in to one source's cloud, in a sandbox with a broker port of its own.
type scene struct {
	*testkit.Sandbox
	t      testing.TB
	source string
	cloud  testkit.Cloud
	user   string
	args   []string
}

func newScene(t testing.TB, source string) *scene {
	s := &scene{Sandbox: testkit.NewSandbox(t), t: t, source: source, cloud: clouds[source](t), user: "alice"}
	s.args = s.cloud.Login(s.Sandbox, s.user, clusterName)
	s.Env["KUBETOKEN_BROKER_ADDR"] = "127.0.0.1:" + testkit.FreePort(t)
	t.Cleanup(func() { s.Kubetoken("broker", "stop", "--now") })
	return s
}

// eachSource runs test with a cluster that exists and is never dialled.
func eachSource(t *testing.T, test func(*testing.T, *scene)) {
	t.Parallel()
	for source := range clouds {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, source)
			s.cloud.Publish(clusterName, nowhere, testkit.NewCA())
			test(t, s)
		})
	}
}

// with returns the scene with more variables set.
func (s *scene) with(pairs ...string) *scene {
	clone := *s
	clone.Sandbox = s.With(pairs...)
	return &clone
}

// as returns the scene for another user and cluster, with the same HOME.
func (s *scene) as(user, cluster string) *scene {
	clone := s.with()
	clone.user, clone.args = user, s.cloud.Login(clone.Sandbox, user, cluster)
	return clone
}

func (s *scene) argsWith(flags ...string) []string { return slices.Concat(s.args, flags) }

// plugin runs the source's own command.
func (s *scene) plugin(flags ...string) testkit.Result {
	s.t.Helper()
	return s.Kubetoken(s.argsWith(flags...)...)
}

// tool runs a command that takes a source, such as wait.
func (s *scene) tool(name string, flags ...string) testkit.Result {
	s.t.Helper()
	return s.Kubetoken(append([]string{name}, s.argsWith(flags...)...)...)
}

// accepted requires a quiet success, and a credential that the cluster would take for this user's.
func (s *scene) accepted(result testkit.Result) credential.Credential {
	s.t.Helper()
	cred := result.Credential()
	if user, err := s.cloud.Identify(clusterName, cred); err != nil || !strings.Contains(user, s.user) ||
		result.Stderr != "" {
		s.t.Fatalf("identified as %q, want %s: %v\nstderr: %s", user, s.user, err, result.Stderr)
	}
	return cred
}

// requestsDuring counts what action asks of the cloud.
func (s *scene) requestsDuring(action func()) int {
	before := testkit.RequestCount(s.cloud)
	action()
	return testkit.RequestCount(s.cloud) - before
}

// caches is false for the sources that read anew on every call.
func (s *scene) caches() bool { return s.source != "secret" && s.source != "file" }

// startCluster publishes a real API server.
func (s *scene) startCluster(name string) *testkit.Cluster {
	cluster := testkit.StartCluster(s.t, s.cloud.ClusterOptions(name))
	s.cloud.Publish(name, cluster.URL, cluster.CA)
	return cluster
}

// concurrently runs n calls at once.
func concurrently(n int, call func() testkit.Result) []testkit.Result {
	results := make([]testkit.Result, n)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i] = call() })
	}
	group.Wait()
	return results
}
