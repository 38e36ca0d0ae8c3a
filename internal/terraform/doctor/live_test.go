package doctor_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
)

// liveCase is an archive of testdata/live, for one program. In its files, a word such as @HOST stands for what
// unpack gives it, and @OBJECT and @RELEASE for the inside of a resource whose object is looked for afterwards.
// Each line of its comment starts with one of these words:
//
//	finds KIND...    the kinds of all the findings
//	env NAME=VALUE   a variable, and "then NAME=VALUE" one that a step of the fix asks for
//	later NAME=VALUE a variable that doctor does not see, and the apply does
//	fails TEXT       how an apply fails before the fix; not given where that would dial port 80, which no test owns
//	paste            --fix leaves the fixes to a person, who pastes what doctor prints
//	works            an apply succeeds before the fix, so the fix is adopted on a live state
//	replaces ADDRESS a plan that replaces this resource works after the fix
type liveCase struct {
	*testkit.Sandbox
	t             *testing.T
	program, name string
	says          map[string][]string
	objects       []string
	hasModules    bool
	words         *strings.Replacer
}

func (c *scene) unpack(t *testing.T, path, program string) *liveCase {
	archive, err := txtar.ParseFile(path)
	testkit.Must(t, err)
	l := &liveCase{
		t: t, program: program, name: strings.TrimSuffix(filepath.Base(path), ".txtar") + "-" + program,
		says: map[string][]string{},
	}
	for line := range strings.Lines(string(archive.Comment)) {
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		l.says[word] = append(l.says[word], rest)
	}
	s := c.newSandbox(t, l.says["works"] != nil)
	s.Env["PATH"] = filepath.Dir(testkit.Binary(t))
	c.azure.Login(s, "alice", "prod")
	c.offerProviders(s, cloudProviders())
	l.Sandbox = s
	ca := "file(" + testkit.JSON(s.Write("ca.crt", string(c.CA.PEM))) + ")"
	words := strings.NewReplacer(
		"@HOST", testkit.JSON(c.URL), "@CA", ca,
		"@ROLE", aws.RoleARN("deploy"),
		"@KUBECONFIG", s.Write("kubeconfig", c.TokenKubeconfig(c.AdminToken)), "@V1BETA1",
		"client.authentication.k8s.io/v1beta1",
		"@SUBSCRIPTION", azure.Subscription, "@GROUP", azure.ResourceGroup, "@LOCATION", gcp.Location,
		"@PROJECT", gcp.Project,
	)
	l.words = words
	for _, f := range archive.Files {
		l.hasModules = l.hasModules || strings.Contains(f.Name, "/")
		s.Write(filepath.Join(folder, f.Name), l.nameObjects(words.Replace(string(f.Data))))
	}
	l.setVariables("env")
	return l
}

func (l *liveCase) nameObjects(text string) string {
	for word, inside := range map[string]string{
		"@OBJECT": "metadata { name = %q }", "@RELEASE": "name = %q\nchart = " + testkit.JSON(l.Path("chart")),
	} {
		for strings.Contains(text, word) {
			l.objects = append(l.objects, fmt.Sprint(l.name, "-", len(l.objects)))
			text = strings.Replace(text, word, fmt.Sprintf(inside, l.objects[len(l.objects)-1]), 1)
		}
	}
	return text
}

func (l *liveCase) setVariables(word string) {
	for _, assignment := range l.says[word] {
		name, value, _ := strings.Cut(assignment, "=")
		l.Env[name] = l.words.Replace(value)
	}
}

func (l *liveCase) run(subcommand string, args ...string) testkit.Result {
	l.t.Helper()
	return l.Terraform(l.program, folder, subcommand, args...)
}

func (l *liveCase) doctor(args ...string) testkit.Result {
	l.t.Helper()
	return l.Kubetoken(append([]string{"doctor", folder}, args...)...)
}

func (c *scene) breakFixAndApply(l *liveCase) {
	var kinds []string
	for _, finding := range decode(l.t, l.doctor("-o", "json")).Findings {
		kinds = append(kinds, string(finding.Kind))
	}
	if slices.Sort(kinds); strings.Join(slices.Compact(kinds), " ") != l.says["finds"][0] {
		l.t.Fatalf("found %v, want %v", kinds, l.says["finds"])
	}
	if l.hasModules {
		l.run("get").OK()
	}
	// One program is enough to show that the configuration is broken.
	if l.says["fails"] != nil && l.program == "tofu" {
		result := l.run("apply", "-auto-approve").Exit(1)
		if text := strings.Join(strings.Fields(result.Stderr), " "); !strings.Contains(text, l.says["fails"][0]) {
			l.t.Fatalf("the apply does not fail with %q:\n%s", l.says["fails"][0], result.Stderr)
		}
	} else if l.says["works"] != nil {
		l.run("apply", "-auto-approve").OK()
	}

	fixed := l.doctor("--fix")
	for _, assignment := range l.says["then"] {
		name, _, _ := strings.Cut(assignment, "=")
		fixed.Exit(fixed.Code, name)
	}
	l.setVariables("then")
	if l.says["paste"] != nil {
		l.pastePrintedFixes()
	}
	l.doctor().OK()
	l.setVariables("later")
	l.Write(folder+"/main.tf", c.pointAtAzure(l.Read(folder+"/main.tf")))

	applied := l.run("apply", "-auto-approve").Exit(0, "0 changed, 0 destroyed")
	if l.says["works"] != nil {
		applied.Hides("kubernetes_config_map_v1.app: Creat", "helm_release.app: Creat")
	}
	for _, name := range l.objects {
		if status, body := c.Admin(http.MethodGet, "/api/v1/namespaces/default/configmaps/"+name,
			""); status != http.StatusOK {
			l.t.Errorf("%s was not created: %s", name, body)
		}
	}
	for _, address := range l.says["replaces"] {
		l.run("plan", "-replace="+address).Exit(0, "will be replaced, as requested").Hides(" has been deleted")
	}
}

func TestTerraformAndOpenTofuApplyEachFix(t *testing.T) {
	t.Parallel()
	c := startScene(t)
	paths, _ := filepath.Glob("testdata/live/*.txtar")
	for _, path := range paths {
		for _, program := range []string{"tofu", "terraform"} {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar")+"/"+program, func(t *testing.T) {
				t.Parallel()
				c.breakFixAndApply(c.unpack(t, path, program))
			})
		}
	}
}
