package doctor_test

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// TestEveryFixKeepsIdentityOrderAndSecretsAndStillPlans runs each archive in testdata/faults that --fix changes, before
// and after the fix. An archive's comment may have "plan ARGUMENT..." for its variables. Where those leave no resource
// to create, "apply ARGUMENT..." overrides them for the identity.
func TestEveryFixKeepsIdentityOrderAndSecretsAndStillPlans(t *testing.T) {
	t.Parallel()
	c := startScene(t)
	t.Run("the shells differ", c.checkShellsDiffer)
	eachExample(t, "faults/*", asItIs, func(e *example) {
		before := e.files()
		e.doctor("--fix")
		after := e.files()
		if maps.Equal(before, after) {
			return
		}
		c.checkPlans(e, before, after)

		pin := strings.Contains(testkit.JSON(before), `provider \"kubetoken\"`)
		old, fixed := c.probed(e, before, pin), c.probed(e, after, pin)
		checkOrder(e.t, old, fixed)
		args, edited := slices.Concat(e.planArgs, e.applyArgs), e.editedProviders(before, after)
		for _, s := range []*testkit.Sandbox{old, fixed} {
			s.Terraform("terraform", folder, "apply", append(args, "-auto-approve")...).OK()
		}
		for shell, variables := range c.shells() {
			was, is := c.observe(e.t, old.With(variables...), args), c.observe(e.t, fixed.With(variables...), args)
			checkIdentity(e.t, shell, was, is, edited)
			c.checkSecrets(e.t, was.state, is.state)
		}
	})
}

// checkPlans validates and plans with the real kubernetes, helm and kubectl providers.
// The fixed configuration may have only those errors that the same command reports for the old one.
func (c *scene) checkPlans(e *example, before, after map[string]string) {
	fixed := c.runnable(e, after, cloudProviders())
	for _, program := range []string{"tofu", "terraform"} {
		for subcommand, args := range map[string][]string{"validate": nil, "plan": e.planArgs} {
			left := errorsOf(e.t, fixed, program, subcommand, args)
			if len(left) == 0 {
				continue
			}
			had := errorsOf(e.t, c.runnable(e, before, cloudProviders()), program, subcommand, args)
			e.t.Logf("%s %s had the errors %q", program, subcommand, had)
			for _, message := range left {
				if i := slices.Index(had, message); i >= 0 {
					had = slices.Delete(had, i, i+1)
				} else {
					e.t.Errorf("%s %s has a new error: %s", program, subcommand, message)
				}
			}
		}
	}
}

// errorsOf returns each error's block and text. It leaves out the line, which a fix may change.
func errorsOf(t *testing.T, s *testkit.Sandbox, program, subcommand string, args []string) (messages []string) {
	type diagnostic struct {
		Severity, Summary, Detail string
		Snippet                   struct{ Context string }
	}
	result := s.Terraform(program, folder, subcommand, append([]string{"-json"}, args...)...)
	for decoder := json.NewDecoder(strings.NewReader(result.Stdout)); decoder.More(); {
		// validate prints one object with a list, and plan prints an object for each.
		var output struct {
			Diagnostics []diagnostic
			Diagnostic  diagnostic
		}
		if err := decoder.Decode(&output); err != nil {
			t.Fatalf("%s %s: %v\n%s", program, subcommand, err, result.Stdout)
		}
		for _, d := range append(output.Diagnostics, output.Diagnostic) {
			if d.Severity == "error" {
				messages = append(messages, d.Snippet.Context+": "+d.Summary+": "+d.Detail)
			}
		}
	}
	if len(messages) == 0 {
		result.OK()
	}
	return messages
}

// checkSecrets looks for the secrets of the files and the variables.
func (c *scene) checkSecrets(t *testing.T, oldState, fixedState string) {
	marked := regexp.MustCompile(secretMark+`[\w-]*`).FindAllString(fixedState, -1)
	for _, secret := range append(marked, c.aws.User("keys").Secret, c.aws.User("ops").Secret) {
		if strings.Contains(fixedState, secret) && !strings.Contains(oldState, secret) {
			t.Errorf("the state now holds the secret %s", secret)
		}
	}
}

func checkOrder(t *testing.T, old, fixed *testkit.Sandbox) {
	is := order(t, fixed)
	for user, awaited := range order(t, old) {
		for resource := range awaited {
			if !is[user][resource] {
				t.Errorf("%s no longer waits for %s", user, resource)
			}
		}
	}
}

// order returns, for each Kubernetes resource, the other managed resources that OpenTofu's graph puts before it.
// A destroy uses the same edges in reverse.
func order(t *testing.T, s *testkit.Sandbox) map[string]map[string]bool {
	edges := map[string][]string{}
	for _, edge := range regexp.MustCompile(`"\[root\] (.*)" -> "\[root\] (.*)"`).
		FindAllStringSubmatch(s.Terraform("tofu", folder, "graph").OK().Stdout, -1) {
		edges[edge[1]] = append(edges[edge[1]], edge[2])
	}
	resource := regexp.MustCompile(`^(module\.[\w-]+\.)*([a-z]+)_\w+\.[\w-]+ \(expand\)$`)
	awaited := map[string]map[string]bool{}
	for user := range edges {
		if match := resource.FindStringSubmatch(user); match == nil ||
			!slices.Contains(append(clientProviders(), "flux", "argocd"), match[2]) {
			continue
		}
		seen := map[string]bool{}
		for pending := slices.Clone(edges[user]); len(pending) > 0; pending = pending[1:] {
			if !seen[pending[0]] {
				seen[pending[0]], pending = true, append(pending, edges[pending[0]]...)
			}
		}
		maps.DeleteFunc(seen, func(name string, _ bool) bool { return !resource.MatchString(name) })
		awaited[user] = seen
	}
	if len(awaited) == 0 {
		t.Fatal("the graph has no Kubernetes resource")
	}
	return awaited
}
