package testkit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// CommandLimit ends a hung program. Only a test that runs alone may raise it.
var CommandLimit = 5 * time.Minute

// Sandbox is a scratch HOME and a clean environment for running programs.
//
// Nothing is inherited. Metadata services are turned off or pointed at a
// tripwire, which is also the proxy for every host but loopback, and any request
// that reaches it fails the test. kubetoken itself is built to panic on any other dial.
type Sandbox struct {
	// Home is HOME and the working directory.
	Home string
	// Env is the whole environment. Tests change it freely between commands.
	Env map[string]string

	t testing.TB
}

// NewSandbox puts kubetoken first on PATH, after Home's own bin folder.
func NewSandbox(t testing.TB) *Sandbox {
	t.Helper()
	tripwire := NewPlainServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a request tried to leave the sandbox: %s %s%s", r.Method, r.Host, r.URL.Path)
		http.Error(w, "tests reach loopback only", http.StatusForbidden)
	}))
	s := &Sandbox{Home: must(filepath.EvalSymlinks(t.TempDir())), t: t}
	roots := s.Write(".roots/ca.pem", string(WebCA().PEM))
	s.Env = map[string]string{
		"HOME":   s.Home,
		"PATH":   strings.Join([]string{s.Path("bin"), filepath.Dir(Binary(t)), "/usr/bin", "/bin"}, ":"),
		"LC_ALL": "C.UTF-8",

		"SSL_CERT_FILE": roots, "SSL_CERT_DIR": filepath.Dir(roots),
		"HTTP_PROXY": tripwire.URL, "HTTPS_PROXY": tripwire.URL, "NO_PROXY": "127.0.0.1,localhost,::1",

		"AWS_EC2_METADATA_DISABLED": "true", "AWS_EC2_METADATA_SERVICE_ENDPOINT": tripwire.URL,
		"BOTO_CONFIG":        s.Path(".boto"),
		"CHECKPOINT_DISABLE": "1",
	}
	if coverDir != "" {
		s.Env["GOCOVERDIR"] = coverDir
	}
	// Google's libraries read the first, and gcloud the others.
	for _, name := range []string{"GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"} {
		s.Env[name] = strings.TrimPrefix(tripwire.URL, "http://")
	}
	if runtime.GOOS != "linux" {
		s.Env["GODEBUG"] = "x509usefallbackroots=1"
	}
	if runtime.GOOS == "windows" {
		system := os.Getenv("SystemRoot")
		maps.Copy(s.Env, map[string]string{
			"PATH":        strings.Join([]string{s.Path("bin"), filepath.Dir(Binary(t)), system + `\System32`}, ";"),
			"USERPROFILE": s.Home, "APPDATA": s.Path("AppData"), "TEMP": t.TempDir(), "SystemRoot": system,
		})
	}
	// The machine's own cloud programs could read its credentials or reach out, so they are shadowed.
	for _, name := range []string{"aws", "az", "azd", "gcloud", "gke-gcloud-auth-plugin", "xdg-open", "open"} {
		if _, err := os.Stat(filepath.Join("/usr/bin", name)); err == nil {
			s.Program(name, "echo '"+name+": not installed in the sandbox' >&2; exit 127")
		}
	}
	return s
}

// With returns a sandbox with the same HOME and these NAME, VALUE pairs set.
func (s *Sandbox) With(pairs ...string) *Sandbox {
	clone := &Sandbox{Home: s.Home, Env: maps.Clone(s.Env), t: s.t}
	for pair := range slices.Chunk(pairs, 2) {
		clone.Env[pair[0]] = pair[1]
	}
	return clone
}

// For returns the same sandbox, reporting to a subtest.
func (s *Sandbox) For(t testing.TB) *Sandbox { return &Sandbox{Home: s.Home, Env: s.Env, t: t} }

// Path returns a path under Home.
func (s *Sandbox) Path(name string) string { return filepath.Join(s.Home, name) }

// Write creates a file under Home and returns its path.
func (s *Sandbox) Write(name, content string) string {
	s.t.Helper()
	path := s.Path(name)
	Must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Read returns a file under Home.
func (s *Sandbox) Read(name string) string {
	s.t.Helper()
	data, err := os.ReadFile(s.Path(name))
	Must(s.t, err)
	return string(data)
}

// Program puts a shell script on PATH and returns its path.
func (s *Sandbox) Program(name, script string) string {
	s.t.Helper()
	// A fork by a parallel test could hold the file open for writing, which fails its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path := s.Write(filepath.Join("bin", name), "#!/bin/sh\n"+script+"\n")
	Must(s.t, os.Chmod(path, 0o700))
	return path
}

// Environ returns Env as os.Environ would.
func (s *Sandbox) Environ() []string {
	var environ []string
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		environ = append(environ, name+"="+s.Env[name])
	}
	return environ
}

// Enter gives this process the sandbox's environment, for tests that call a
// provider's Go API. Such a test cannot be parallel.
func (s *Sandbox) Enter() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name != "CI" && name != "KUBETOKEN_TEST_SKIPS" {
			s.t.Setenv(name, "")
			Must(s.t, os.Unsetenv(name))
		}
	}
	for name, value := range s.Env {
		s.t.Setenv(name, value)
	}
}

// Command prepares "kubetoken", a Tool's name, or an absolute path. It is killed when the test ends.
func (s *Sandbox) Command(name string, args ...string) *exec.Cmd {
	s.t.Helper()
	switch {
	case name == "kubetoken":
		name = Binary(s.t)
	case !filepath.IsAbs(name):
		name = Tool(s.t, name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), CommandLimit)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.Home, s.Environ(), 10*time.Second
	return cmd
}

// Run runs a Command to its end. It may be called from many goroutines.
func (s *Sandbox) Run(name string, args ...string) Result {
	s.t.Helper()
	return s.Finish(s.Command(name, args...))
}

// Kubetoken runs the binary under test.
func (s *Sandbox) Kubetoken(args ...string) Result {
	s.t.Helper()
	return s.Run("kubetoken", args...)
}

// Finish runs a prepared command and collects its output.
func (s *Sandbox) Finish(cmd *exec.Cmd) Result {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	return s.result(cmd, err, stdout.String(), stderr.String())
}

func (s *Sandbox) result(cmd *exec.Cmd, err error, stdout, stderr string) Result {
	s.t.Helper()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		s.t.Errorf("%s: %v", cmd, err)
	}
	if strings.Contains(stderr, "dial guard:") {
		s.t.Errorf("%s dialled beyond loopback:\n%s", cmd, stderr)
	}
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout, Stderr: stderr, t: s.t, command: cmd.String()}
}

// Result is a finished command.
type Result struct {
	Code           int
	Stdout, Stderr string

	t       testing.TB
	command string
}

// OK fails the test unless the command succeeded.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exit(0)
}

// Exit fails the test unless the command ended with code and printed each text, on either stream.
func (r Result) Exit(code int, texts ...string) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("%s: exit %d, want %d\nstdout: %s\nstderr: %s", r.command, r.Code, code, r.Stdout, r.Stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			r.t.Fatalf("%s: output lacks %q\nstdout: %s\nstderr: %s", r.command, text, r.Stdout, r.Stderr)
		}
	}
	return r
}

// Hides fails the test if either stream holds one of the texts.
func (r Result) Hides(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout+r.Stderr, text) {
			r.t.Fatalf("%s: output holds %q\nstdout: %s\nstderr: %s", r.command, text, r.Stdout, r.Stderr)
		}
	}
	return r
}

// Credential requires success and returns the ExecCredential, with its reported expiry.
func (r Result) Credential() credential.Credential {
	r.t.Helper()
	var answer clientauth.ExecCredential
	Must(r.t, json.Unmarshal([]byte(r.OK().Stdout), &answer))
	if answer.Kind != "ExecCredential" || answer.Status == nil || answer.Status.ExpirationTimestamp == nil {
		r.t.Fatalf("%s: not an ExecCredential with an expiry: %s", r.command, r.Stdout)
	}
	cred := credential.Credential{Token: answer.Status.Token, Expiry: answer.Status.ExpirationTimestamp.UTC()}
	if certificate, key := answer.Status.ClientCertificateData, answer.Status.ClientKeyData; certificate+key != "" {
		cred.ClientCertificate, cred.ClientKey = []byte(certificate), []byte(key)
	}
	return cred
}

// JSON encodes a test's own value. The result is also YAML, and a string is also HCL.
func JSON[T any](value T) string { return string(must(json.Marshal(value))) }
