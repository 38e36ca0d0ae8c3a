//go:build cloudproviders && linux

package cloudproviders

import (
	"encoding/json"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const savedPlan = "saved"

// stack is a copy of an example, with a cloud of its own. A test changes only its environment and its variables.
type stack struct {
	*testkit.Sandbox
	t            *testing.T
	cloud        *cloud
	program, dir string
}

func newStack(t *testing.T, program string, e example) *stack {
	s := &stack{Sandbox: testkit.NewSandbox(t), t: t, cloud: newCloud(t), program: program, dir: e.name}
	for _, dir := range s.folders() {
		testkit.Must(t, os.CopyFS(s.Path(dir), exampleFolder(dir)))
	}
	s.OfferProvider("clouds")
	// Each command starts a large provider several times, which then spends much of its life collecting garbage.
	s.Env["GOGC"] = "400"
	s.setTimeout("2m")
	e.setUp(s)
	s.run("get").OK()
	return s
}

// folders returns the root module and the module that it calls.
func (s *stack) folders() []string { return []string{s.dir, "app"} }

func exampleFolder(dir string) fs.FS { return os.DirFS(filepath.Join(testkit.Root(), "examples", dir)) }

// requireUnchanged requires that the copy has the example's files byte for byte, and no other, such as an override.
func (s *stack) requireUnchanged() {
	s.t.Helper()
	for _, dir := range s.folders() {
		got, want := s.inputFiles(os.DirFS(s.Path(dir))), s.inputFiles(exampleFolder(dir))
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
			if got[name] != want[name] {
				s.t.Fatalf("the copy of examples/%s differs from the example in %s", dir, name)
			}
		}
	}
}

// inputFiles returns the content of each file by its path, except for the files that Terraform writes.
func (s *stack) inputFiles(folder fs.FS) map[string]string {
	s.t.Helper()
	files := map[string]string{}
	testkit.Must(s.t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == savedPlan ||
			strings.HasPrefix(name, ".terraform") || strings.HasPrefix(name, "terraform.tfstate") {
			return err
		}
		content, err := fs.ReadFile(folder, name)
		files[name] = string(content)
		return err
	}))
	return files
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
	s.requireUnchanged()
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
