package doctor_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/terraform/doctor"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

const staleToken = `data "aws_eks_cluster_auth" "this" { name = "prod" }
provider "kubernetes" {
  host  = "https://example.test"
  token = data.aws_eks_cluster_auth.this.token
}
resource "kubernetes_namespace_v1" "app" {}
`

func TestFixChangesAllFilesOrNone(t *testing.T) {
	eachExample(t, "faults/provider-keeps-comments", asItIs, func(e *example) {
		before := e.files()
		testkit.Must(e.t, os.Chmod(e.Path(folder+"/versions.tf"), 0o400))
		e.doctor("--fix").Exit(16, "no file was changed", "versions.tf", "read-only")
		// This one fails only when it is written, after main.tf was.
		testkit.Must(e.t, os.Chmod(e.Path(folder+"/versions.tf"), 0o600))
		obstacle := ".versions.tf.kubetoken-tmp/file"
		e.Write(folder+"/"+obstacle, "")
		e.doctor("--fix").Exit(16, "no file was changed", "versions.tf")
		if before[obstacle] = ""; !maps.Equal(before, e.files()) {
			e.t.Fatalf("files changed: %q", e.files())
		}
	})
}

func TestFixKeepsTheModeAndLeavesALinkedFileAlone(t *testing.T) {
	s := newSandbox(t)
	target := s.Write("common/providers.tf", strings.TrimSuffix(staleToken, "\n"))
	s.Write(folder+"/main.tf", "")
	testkit.Must(t, os.Chmod(target, 0o640))
	testkit.Must(t, os.Symlink(target, s.Path(folder+"/providers.tf")))
	s.Kubetoken("doctor", folder, "--fix").Exit(1, "symbolic link", "nothing was changed")

	s.Kubetoken("doctor", "common", "--fix").Exit(0, "Fixed 1 fault, and changed 1 file. No fault is left.")
	info, err := os.Stat(target)
	testkit.Must(t, err)
	if info.Mode().Perm() != 0o640 || !strings.Contains(s.Read("common/providers.tf"), "exec {") {
		t.Fatalf("mode %v, content:\n%s", info.Mode(), s.Read("common/providers.tf"))
	}
}

func TestFixLeavesInstalledModulesAlone(t *testing.T) {
	s := newSandbox(t)
	s.Write("main.tf", `module "app" { source = "example/app/aws" }`)
	s.Write(".terraform/modules/modules.json", `{"Modules": [{"Key": "app", "Dir": ".terraform/modules/app"}]}`)
	s.Write(".terraform/modules/app/main.tf", staleToken)
	s.Kubetoken("doctor", "--fix").Exit(1, "static-token", "downloaded module", "nothing was changed")
	if s.Read(".terraform/modules/app/main.tf") != staleToken {
		t.Fatal("the installed module changed")
	}
}

func TestFixShowsItsDiffAndEditsWithoutHiddenValues(t *testing.T) {
	s := newSandbox(t)
	// hclwrite aligns the proxy's line anew once the longer name is gone, so an edit would have to print that line.
	s.Write("main.tf", strings.Replace(staleToken, "  token =", `  load_config_file = false
  proxy_url        = "https://me:hunter2@proxy.test"
  token            =`, 1)+`terraform {
  required_providers { kubernetes = { version = "~> 2.0" } }
}`)
	if f := decode(t, s.Kubetoken("doctor", "-o", "json").Hides(secretMark)).Findings[0].Fix; f.Complete ||
		f.Edits != nil {
		t.Errorf("a program cannot apply edits that lack the value: %+v", f)
	}
	fixed := decode(t, s.Kubetoken("doctor", "--fix", "-o", "json").Hides(secretMark)).Fixed
	for _, line := range []string{
		`@@ provider "kubernetes", line 2 @@`, "-  load_config_file = false", "   proxy_url = [redacted]", "+  exec {",
	} {
		if !strings.Contains(fixed.Diff, "\n"+line+"\n") {
			t.Errorf("no line %q in\n%s", line, fixed.Diff)
		}
	}
	if now := s.Read("main.tf"); !strings.Contains(now, `proxy_url = "https://me:hunter2@proxy.test"`) {
		t.Errorf("the hidden value was not kept:\n%s", now)
	}
}

func TestRecursiveExaminesAndFixesEachRoot(t *testing.T) {
	s := newSandbox(t)
	const caller = `resource "aws_eks_cluster" "this" { name = "NAME" }
module "apps" {
  source = "../../modules/apps"
  host   = aws_eks_cluster.this.endpoint
}
`
	for name, text := range map[string]string{
		"envs/dev/main.tf":  strings.ReplaceAll(caller, "NAME", "dev"),
		"envs/prod/main.tf": strings.ReplaceAll(caller, "NAME", "prod"),
		"modules/apps/main.tf": "variable \"host\" {}\nprovider \"helm\" {\n" +
			"  kubernetes = { host = var.host }\n}\n",
		"modules/apps/app.tf":                `resource "helm_release" "app" {}`,
		"network/main.tf":                    `resource "aws_vpc" "this" {}`,
		"tools/main.tf":                      staleToken,
		"tools/.terraform/modules/x/main.tf": staleToken,
	} {
		s.Write("repo/"+name, text)
	}
	s.Kubetoken("doctor", "repo").Exit(0, "No configuration found", "--recursive").Hides("No fault found")
	s.Kubetoken("doctor", "repo", "--recursive").
		Exit(1, "repo/network    no fault", "repo/tools      1 fault", "2 faults in 4 root modules")

	// Neither cluster's name may go into the module that both call.
	shared := s.Read("repo/modules/apps/main.tf")
	report := decode(t, s.Kubetoken("doctor", "repo", "--recursive", "--fix", "-o", "json"))
	want := []doctor.Root{
		{Dir: "repo/envs/dev", Faults: 1}, {Dir: "repo/envs/prod", Faults: 1}, {Dir: "repo/network"},
		{Dir: "repo/tools", Fixed: 1},
	}
	if !slices.Equal(report.Roots, want) || s.Read("repo/modules/apps/main.tf") != shared {
		t.Fatalf("got %+v\n%s", report.Roots, s.Read("repo/modules/apps/main.tf"))
	}

	s.Write("repo/big/main.tf", strings.Repeat(",", 2_000_001))
	s.Kubetoken("doctor", "repo", "--recursive").Exit(16, "Not checked: repo/big/main.tf", "repo/network")
}

func TestRecursiveExaminesTerragruntUnitsAndNotTheirModules(t *testing.T) {
	s := newSandbox(t)
	const generate = `generate "kubernetes" { path = "provider.tf" }`
	const module = "provider \"aws\" {}\nresource \"helm_release\" \"app\" {}\n"
	for name, text := range map[string]string{
		"live/terragrunt.hcl":                                              generate,
		"live/dev/terragrunt.hcl":                                          "",
		"live/prod/terragrunt.hcl":                                         "",
		"live/prod/.terragrunt-cache/a/b/apps/terragrunt.hcl":              "",
		"live/prod/.terragrunt-cache/a/b/apps/.terragrunt-module-manifest": "",
		"live/prod/.terragrunt-cache/a/b/apps/provider.tf":                 staleToken,
		"stacks/apps/main.tf":                                              module,
	} {
		s.Write("repo/"+name, text)
	}
	s.Write("repo/.git", "")
	before := snapshot(t, s.Path("repo"))
	s.Kubetoken("doctor", "repo", "--recursive", "--fix").Hides("no-provider", "~/.kube/config").
		Exit(1, "static-token", "repo/live/terragrunt.hcl:1",
			"unit (repo/live/dev/terragrunt.hcl)", "no fault (not everything was checked)", "1 fault in 3 root modules")
	s.Kubetoken("doctor", "repo/live/prod/.terragrunt-cache/a/b/apps", "--fix").Exit(1, "live/terragrunt.hcl:1")
	s.Kubetoken("doctor", "repo/live/dev").Exit(0, "terragrunt init", "Not checked").Hides("No fault found")
	if !maps.Equal(before, snapshot(t, s.Path("repo"))) {
		t.Error("--fix changed a file that Terragrunt writes")
	}
}

func TestAFileThatCannotBeReadIsNamedAndTheOtherChecksRun(t *testing.T) {
	for name, c := range map[string]struct {
		content, text string
		code          int
	}{
		"terraform.tfvars": {"\x00GITCRYPT\x00hunter2", "encrypted", 1},
		"secrets.tf":       {"\x00GITCRYPT\x00hunter2", "another file cannot be read", 1},
		"a.auto.tfvars":    {strings.Repeat("#", 16<<20+1), "larger than the limit", 16},
	} {
		s := newSandbox(t)
		s.Write("main.tf", staleToken)
		s.Write(name, c.content)
		s.Kubetoken("doctor").Exit(c.code, "static-token", "Not checked: "+name, c.text).Hides(secretMark)
	}
}

func TestPrintedFixOfAModuleThatIsCalledTwiceSuitsBothCallers(t *testing.T) {
	s := newSandbox(t)
	s.Write("main.tf", "module \"a\" { source = \"./app\" }\nmodule \"b\" { source = \"./app\" }\n")
	s.Write("app/main.tf", staleToken)
	s.Kubetoken("doctor", "--fix").Exit(1, "several callers", "nothing was changed")
	s.Write("app/aws.tf", "variable \"profile\" { default = null }\nprovider \"aws\" { profile = var.profile }\n")
	s.Kubetoken("doctor", "--fix").Exit(1, `"--profile", try(coalesce(var.profile), "")`, "nothing was changed")
}

func TestFixKeepsWhatOtherFilesMayUse(t *testing.T) {
	s := newSandbox(t)
	testkit.Must(t, os.Symlink(s.Write("repo/a/main.tf", staleToken), s.Path("link.tf")))
	s.Write("repo/b/outputs.tf", `output "token" { value = data.aws_eks_cluster_auth.this.token }`)
	testkit.Must(t, os.Rename(s.Path("link.tf"), s.Path("repo/b/main.tf")))
	s.Kubetoken("doctor", "repo", "--recursive", "--fix").Exit(1, "nothing was changed")

	s.Write("tested/main.tf", staleToken)
	s.Write("tested/tests/main.tftest.hcl", "")
	s.Kubetoken("doctor", "tested", "--fix").Exit(0, "exec {")
	if now := s.Read("tested/main.tf"); !strings.HasPrefix(now, `data "aws_eks_cluster_auth"`) {
		t.Errorf("a test file may use the data source:\n%s", now)
	}
}

func TestNoNameMakesASecretSafeToShow(t *testing.T) {
	for _, settings := range []string{
		"dynamic \"registry\" {\nfor_each = [{ password = \"hunter2\" }]\n}",
		`kubeconfig = yamlencode({ token = "hunter2" })`, `context = base64decode("hunter2")`,
		`context = templatefile("a", { bearer = "hunter2" })`,
		`extra = { SESSION_ID = "hunter2", OP_SESSION_my_account = "hunter2", KUBE_CONFIG = "hunter2" }`,
		`extra = { WEBHOOK_URL = "https://example.test/hunter2", token_id = "hunter2" }`,
	} {
		s := newSandbox(t)
		s.Write("main.tf", withSettings(eksToken, byToken+"\n"+settings))
		s.Kubetoken("doctor").Exit(1, "KEEP_YOUR_VALUE").Hides(secretMark)
		s.Kubetoken("doctor", "--fix", "-o", "json").Hides(secretMark)
	}
}

func TestFixKeepsAnEmptySettingThatHidesAVariable(t *testing.T) {
	s := newSandbox(t)
	s.Write("main.tf", withSettings(eksToken, byToken+"\nconfig_path = \"\""))
	s.Kubetoken("doctor", "--fix").OK()
	if fixed := s.Read("main.tf"); !strings.Contains(fixed, `config_path = ""`) || !strings.Contains(fixed, "exec {") {
		t.Errorf("after the fix:\n%s", fixed)
	}
}

func TestFixNeverMakesTheAWSAuthConfigMapWaitForNodes(t *testing.T) {
	const cluster = `resource "aws_eks_cluster" "this" { name = "prod" }
data "aws_eks_cluster_auth" "this" { name = aws_eks_cluster.this.name }
provider "kubernetes" {
  host  = aws_eks_cluster.this.endpoint
  token = data.aws_eks_cluster_auth.this.token
}
resource "%s" "auth" {
  metadata { name = "aws-auth" }
}
resource "%s" "this" {
  cluster_name = aws_eks_cluster.this.name
  depends_on   = [%s]
}
`
	for _, c := range []struct {
		user, prerequisite, waitsFor string
		isManual                     bool
	}{
		{"kubernetes_config_map_v1", "aws_eks_node_group", "", true},
		{"kubernetes_config_map", "aws_eks_fargate_profile", "", true},
		{"kubernetes_config_map_v1", "aws_eks_node_group", "kubernetes_config_map_v1.auth", false},
		{"kubernetes_config_map_v1", "aws_eks_access_entry", "", false},
		{"kubernetes_config_map_v1_data", "aws_eks_node_group", "", false},
	} {
		s := newSandbox(t)
		s.Write("main.tf", fmt.Sprintf(cluster, c.user, c.prerequisite, c.waitsFor))
		if result := s.Kubetoken("doctor", "--fix"); c.isManual {
			result.Exit(1, "EKS creates aws-auth", "nothing was changed")
		} else {
			result.OK()
		}
	}
}

func TestFixReadsDoNotEditInAnyLetterCase(t *testing.T) {
	s := newSandbox(t)
	s.Write("main.tf", "# Generated file, do not edit\n"+withSettings(eksToken, byToken))
	s.Kubetoken("doctor", "--fix").Exit(1, "DO NOT EDIT", "nothing was changed")
}
