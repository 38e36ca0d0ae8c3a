// Package api holds listings of all that users may rely on, and fails when the code departs from them.
package api

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the listings")

// compare takes lines that each stand alone, so that an addition changes no other.
func compare(t *testing.T, file string, lines []string) {
	t.Helper()
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	if *update {
		testkit.Must(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	data, err := os.ReadFile(file)
	testkit.Must(t, err)
	listed := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range listed {
		if !slices.Contains(lines, line) {
			t.Errorf("gone or changed, which breaks its users: %s", line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(listed, line) {
			t.Errorf("new; run `make api` if it is to be kept for good: %s", line)
		}
	}
}

// goList returns the lines that `go list` prints at the top of the module.
func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = testkit.Root(), append(os.Environ(), "CGO_ENABLED=0"), t.Output()
	out, err := cmd.Output()
	testkit.Must(t, err)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}
