package aws_test

import (
	"encoding/base64"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

// world is a cloud and a sandbox that is pointed at it and has no credentials yet.
type world struct {
	*testkit.Sandbox
	cloud *standin.Cloud
	t     *testing.T
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{testkit.NewSandbox(t), standin.New(t), t}
	w.cloud.Connect(w.Sandbox)
	w.set("AWS_REGION", standin.Region)
	return w
}

func (w *world) set(pairs ...string) { w.Sandbox = w.With(pairs...) }

func (w *world) asUser(name string) { w.set(w.cloud.User(name).Env()...) }

// onInstance turns on the stand-in for instance metadata, with time for a loaded machine.
func (w *world) onInstance(instance standin.Instance) {
	w.cloud.SetInstance(instance)
	w.set("AWS_EC2_METADATA_DISABLED", "false", "AWS_METADATA_SERVICE_TIMEOUT", "20")
}

// eks runs the binary for the cluster "prod". Whatever happens, stderr must hold no secret.
func (w *world) eks(args ...string) testkit.Result {
	w.t.Helper()
	result := w.Kubetoken(append([]string{"eks", "--cluster", "prod"}, args...)...)
	for _, secret := range w.cloud.Secrets() {
		if strings.Contains(result.Stderr, secret) {
			w.t.Errorf("stderr holds a secret: %s", result.Stderr)
		}
	}
	return result
}

// signsAs requires that "prod" accepts the result's token as path, and that stderr is empty.
func (w *world) signsAs(path string, result testkit.Result) standin.Identity {
	w.t.Helper()
	identity, err := w.cloud.Verify("aws", "prod", result.Credential().Token)
	testkit.Must(w.t, err)
	if identity.Path != path || result.Stderr != "" {
		w.t.Fatalf("signed as %s, want %s; stderr: %s", identity.Path, path, result.Stderr)
	}
	return identity
}

func (w *world) wantCalls(action string, want int) {
	w.t.Helper()
	if got := w.cloud.Calls(action); got != want {
		w.t.Fatalf("%d %s calls, want %d", got, action, want)
	}
}

// runConcurrently runs 64 processes at once.
func (w *world) runConcurrently(path string, args ...string) {
	w.t.Helper()
	results := make([]testkit.Result, 64)
	var running sync.WaitGroup
	for i := range results {
		running.Go(func() { results[i] = w.eks(append([]string{"--timeout", "4m"}, args...)...) })
	}
	running.Wait()
	for _, result := range results {
		w.signsAs(path, result)
	}
}

// stored returns all that kubetoken has written.
func (w *world) stored() string {
	var all strings.Builder
	testkit.Must(w.t, filepath.WalkDir(w.Path(".kube"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		all.Write(data)
		return err
	}))
	return all.String()
}

// processJSON is what a credential_process prints.
func processJSON(keys standin.Keys) string {
	fields := map[string]any{"Version": 1, "AccessKeyId": keys.ID, "SecretAccessKey": keys.Secret}
	if keys.Token != "" {
		fields["SessionToken"], fields["Expiration"] = keys.Token, keys.Expiry.Format(time.RFC3339)
	}
	return testkit.JSON(fields)
}

func presignedURL(t *testing.T, token string) *url.URL {
	t.Helper()
	raw, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(token, "k8s-aws-v1."))
	testkit.Must(t, err)
	u, err := url.Parse(string(raw))
	testkit.Must(t, err)
	return u
}

func role(name string) string { return standin.RoleARN(name) }
