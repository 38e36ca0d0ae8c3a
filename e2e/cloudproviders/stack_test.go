//go:build cloudproviders && linux

package cloudproviders

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// stack is a copy of an example, with a cloud of its own.
type stack struct {
	*testkit.Sandbox
	t            *testing.T
	cloud        *cloud
	program, dir string
}

func newStack(t *testing.T, program string, e example) *stack {
	s := &stack{Sandbox: testkit.NewSandbox(t), t: t, cloud: newCloud(t), program: program, dir: e.name}
	for _, dir := range []string{e.name, "app"} {
		testkit.Must(t, os.CopyFS(s.Path(dir), os.DirFS(filepath.Join(testkit.Root(), "examples", dir))))
	}
	s.OfferProvider("clouds")
	// Each command starts a large provider several times, which then spends much of its life collecting garbage.
	s.Env["GOGC"] = "400"
	s.setTimeout("2m")
	e.setUp(s)
	s.run("get").OK()
	return s
}

func (s *stack) write(name, content string) { s.Write(filepath.Join(s.dir, name), content+"\n") }

func (s *stack) replace(name, old, replacement string) {
	s.t.Helper()
	content := s.Read(filepath.Join(s.dir, name))
	if !strings.Contains(content, old) {
		s.t.Fatalf("%s does not contain %q", name, old)
	}
	s.write(name, strings.Replace(content, old, replacement, 1))
}

// setVariables takes NAME, VALUE pairs.
func (s *stack) setVariables(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		s.Env["TF_VAR_"+pair[0]] = pair[1]
	}
}

func (s *stack) setTimeout(timeout string) {
	s.Env["KUBETOKEN_TIMEOUT"], s.Env["TF_VAR_access_timeout"] = timeout, timeout
}

// run joins the lines of the output, since Terraform wraps its messages.
func (s *stack) run(subcommand string, args ...string) testkit.Result {
	s.t.Helper()
	if subcommand == "apply" || subcommand == "destroy" {
		args = append([]string{"-auto-approve"}, args...)
	}
	start := time.Now()
	result := s.Terraform(s.program, s.dir, subcommand, args...)
	s.t.Logf(
		"%s %s: exit %d after %.0f s",
		subcommand,
		strings.Join(args, " "),
		result.Code,
		time.Since(start).Seconds(),
	)
	result.Stdout = strings.Join(strings.Fields(result.Stdout), " ")
	result.Stderr = strings.Join(strings.Fields(result.Stderr), " ")
	return result
}

// requireEvents requires that the events since the last call are these groups, one group after the other. The events
// within a group may come in any order.
func (s *stack) requireEvents(groups ...[]string) {
	s.t.Helper()
	defer s.cloud.lock()()
	events, want := s.cloud.events, []string{}
	s.cloud.events = nil
	got := slices.Clone(events)
	for _, group := range groups {
		start := len(want)
		if want = append(want, slices.Sorted(slices.Values(group))...); len(want) <= len(got) {
			slices.Sort(got[start:len(want)])
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the cloud and the cluster saw\n  %q\nwant\n  %q", events, groups)
	}
}

// requireContents asks the API server itself for the ConfigMap and for the release's ConfigMap.
func (s *stack) requireContents() {
	s.t.Helper()
	for _, name := range []string{"settings", "app"} {
		if status, body := s.cloud.server.Admin(
			http.MethodGet,
			defaultNamespace+"configmaps/"+name,
			"",
		); status != http.StatusOK {
			s.t.Fatalf("the cluster lacks the ConfigMap %s: %s", name, body)
		}
	}
}

// managedTypes returns the type of each managed resource in the state.
func (s *stack) managedTypes() (types []string) {
	s.t.Helper()
	var state struct {
		Resources []struct {
			Mode, Type string
			Instances  []json.RawMessage
		}
	}
	testkit.Must(s.t, json.Unmarshal([]byte(s.Read(s.dir+"/terraform.tfstate")), &state))
	for _, resource := range state.Resources {
		if resource.Mode == "managed" && len(resource.Instances) > 0 {
			types = append(types, resource.Type)
		}
	}
	return types
}
