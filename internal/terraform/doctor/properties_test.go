package doctor_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// TestEveryFixKeepsTheOrderAndPlansWithoutNewSecrets runs what --fix makes of each archive in testdata/faults.
// An archive's comment may have "plan ARGUMENT..." for its variables, or "noplan REASON" if it cannot be run.
// The identity can only be seen by a cluster, so TestTerraformAndOpenTofuApplyEachFix checks that.
func TestEveryFixKeepsTheOrderAndPlansWithoutNewSecrets(t *testing.T) {
	t.Parallel()
	c := startScene(t)
	eachExample(t, "faults/*", asItIs, func(e *example) {
		before := e.files()
		e.doctor("--fix")
		after := e.files()
		if maps.Equal(before, after) {
			return
		} else if e.noPlan != "" {
			e.t.Skip(e.noPlan)
		}
		old, fixed := c.runnable(e, before), c.runnable(e, after)
		was, is := order(e.t, old), order(e.t, fixed)
		for user, awaited := range was {
			for resource := range awaited {
				if !is[user][resource] {
					e.t.Errorf("%s no longer waits for %s", user, resource)
				}
			}
		}
		for _, program := range []string{"tofu", "terraform"} {
			fixed.Terraform(program, folder, "plan", append(e.planArgs, "-out=plan")...).OK()
		}
		if text := testkit.JSON(after); strings.Contains(text, "kubetoken_cluster") &&
			(strings.Contains(text, secretMark) || strings.Contains(text, "variable")) {
			var plan struct {
				Values json.RawMessage `json:"planned_values"`
			}
			testkit.Must(e.t, json.Unmarshal([]byte(fixed.Terraform("terraform", folder, "show", "-json", "plan").
				OK().Stdout), &plan))
			if len(plan.Values) == 0 || strings.Contains(string(plan.Values), secretMark) {
				e.t.Errorf("the planned state is missing, or holds a secret: %s", plan.Values)
			}
		}
	})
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
			!slices.Contains([]string{"kubernetes", "helm", "kubectl"}, match[2]) {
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

// runnable copies a configuration into a new sandbox, in which it reaches only the scene.
func (c *scene) runnable(e *example, files map[string]string) *testkit.Sandbox {
	all := testkit.JSON(files)
	lists := []string{"kubectl"}
	if strings.Contains(all, "  kubernetes {") {
		lists = append(lists, "helm2")
	}
	s := c.newSandbox(e.t, true, lists...)
	for _, name := range []string{"east", "west", "garden"} {
		s.Write(".kube/"+name, c.kubeconfig())
	}
	testkit.Must(e.t, os.CopyFS(s.Path("modules"), os.DirFS("testdata/modules")))
	for name, text := range files {
		if strings.HasPrefix(name, ".terraform") {
			continue
		}
		text = c.pointAtAzure(strings.ReplaceAll(text, "https://example.test", c.URL))
		if strings.HasSuffix(name, ".tf") {
			text = complete(e.t, s, text, filepath.Dir(name) == ".")
		}
		s.Write(filepath.Join(folder, name), text)
	}
	if strings.Contains(all, "module ") {
		s.Terraform("tofu", folder, "get").OK()
	}
	return s
}

// complete adds the arguments that the archives leave out, and removes what would need the network.
// A variable without a default gets a value. If it is sensitive, or named like a secret, that is a marked secret.
func complete(t *testing.T, s *testkit.Sandbox, text string, isRoot bool) string {
	file, diags := hclwrite.ParseConfig([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	for _, block := range file.Body().Blocks() {
		body, labels := block.Body(), append(block.Labels(), "", "")
		set := func(name, value string) {
			if body.GetAttribute(name) == nil {
				body.SetAttributeValue(name, cty.StringVal(value))
			}
		}
		if !strings.Contains(string(body.BuildTokens(nil).Bytes()), "\n") {
			tokens := body.BuildTokens(nil)
			body.Clear()
			body.AppendNewline()
			body.AppendUnstructuredTokens(tokens)
			body.AppendNewline()
		}
		switch kind := block.Type() + " " + labels[0]; {
		case block.Type() == "terraform":
			body.RemoveAttribute("required_version")
		case block.Type() == "variable" && isRoot && body.GetAttribute("default") == nil:
			s.Env["TF_VAR_"+labels[0]] = "prod"
			if regexp.MustCompile(`sensitive|token|secret|key`).Match(block.BuildTokens(nil).Bytes()) {
				s.Env["TF_VAR_"+labels[0]] = secretMark + "-variable"
			}
		case block.Type() == "module" && body.GetAttribute("source") != nil:
			source := string(body.GetAttribute("source").Expr().BuildTokens(nil).Bytes())
			for _, name := range []string{"auth", "engine", "eks"} {
				if strings.Contains(source, "-modules/") && strings.Contains(source, name) {
					body.SetAttributeValue("source", cty.StringVal("../modules/"+name))
					body.RemoveAttribute("version")
					break
				}
			}
		case strings.HasPrefix(kind, "resource kubernetes_") && body.FirstMatchingBlock("metadata", nil) == nil:
			body.AppendNewBlock("metadata", nil).Body().SetAttributeValue("name", cty.StringVal("app"))
		case kind == "provider helm":
			// The provider would log in to these.
			body.RemoveAttribute("registries")
			body.RemoveBlock(body.FirstMatchingBlock("registry", nil))
		case kind == "resource helm_release":
			set("name", "app")
			set("chart", s.Path("chart"))
		case kind == "resource kubectl_manifest":
			set("yaml_body", "{apiVersion: v1, kind: Namespace, metadata: {name: app}}")
		}
	}
	return string(file.Bytes())
}
