// Package testkit runs the built binary and real Kubernetes programs in
// sandboxes that reach loopback only. It never ships in the binary.
package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/kubetoken/kubetoken/internal/web"
)

func init() { web.GuardDials() }

// Root returns the checkout's top folder.
func Root() string { return root }

// A test starts in its package's folder. The source's own path is of no use under -trimpath.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// ToolsPrefix is where `make tools` installs the programs pinned in scripts/tools.txt.
func ToolsPrefix() string { return filepath.Join(Root(), ".tools", "env") }

// ToolsPrefixOf is where `make tools` installs the programs pinned in scripts/tools-LIST.txt.
func ToolsPrefixOf(list string) string { return ToolsPrefix() + "-" + list }

// Tool returns the path of a real program: the one pinned in tools.txt, else in another list, else the one on PATH.
// Without it the test is skipped.
func Tool(t testing.TB, name string) string {
	t.Helper()
	SkipIfShort(t)
	others, _ := filepath.Glob(filepath.Join(ToolsPrefixOf("*"), "bin", name))
	pinned := append([]string{filepath.Join(ToolsPrefix(), "bin", name)}, others...)
	for _, candidate := range append(pinned, name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Skip(t, "needs "+name+", which `make tools` installs")
	return ""
}

// Skip skips the test, or fails it under CI=true. `make test` lists the reasons at its end.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("a skip is a failure in CI: %s", reason)
	}
	if path := os.Getenv("KUBETOKEN_TEST_SKIPS"); path != "" {
		if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
			fmt.Fprintf(f, "%s: %s\n", t.Name(), reason)
			_ = f.Close()
		}
	}
	t.Skip(reason)
}

// SkipIfShort leaves a test that is slow, or needs more than Go, out of `make test-short`.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("not a short test")
	}
}

// Binary returns kubetoken, built with the dial guard. An emulator has no Go, so KUBETOKEN_TEST_BINARY names it there.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := guardedBinary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var guardedBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("KUBETOKEN_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	return Build(filepath.Join("test", "kubetoken"), "./cmd/kubetoken", "-tags=dialguard")
})

// coverDir is set by `make cover`. The programs are then built to write their coverage there.
var coverDir = os.Getenv("KUBETOKEN_TEST_COVERDIR")

// Build compiles a main package to bin/name, linked as a release is, and without cgo unless the race detector needs it.
func Build(name, pkg string, flags ...string) (string, error) {
	path := filepath.Join(Root(), "bin", name)
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	// Packages are tested in parallel and share the one file.
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	build := []string{"build", "-buildvcs=false", "-ldflags=-s -w -funcalign=16", "-o", path}
	if coverDir != "" &&
		!slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "-overlay") }) {
		build = append(build, "-cover", "-covermode=atomic")
	}
	cmd := exec.Command("go", slices.Concat(build, flags, []string{pkg})...)
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	if slices.Contains(flags, "-race") {
		cmd.Env = append(cmd.Env, "CGO_ENABLED=1")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return path, nil
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// RaceBinary is Binary with the race detector, under `make test`. A race makes it exit with 66.
func RaceBinary(t testing.TB) string {
	t.Helper()
	if os.Getenv("KUBETOKEN_TEST_RACE") != "true" {
		return Binary(t)
	}
	path, err := Build(filepath.Join("race", "kubetoken"), "./cmd/kubetoken", "-tags=dialguard", "-race")
	Must(t, err)
	return path
}
