package block

import (
	"testing"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{
		"", "prod", "for", "null", `a"b\c`, "${file(\"x\")}", "%{ if true }", "$${x}", "$$${x}", "%%{x}", "$%{", "%${~",
		"$", "$$", "100%",
		"a\r\nb\tc\x00\x1b", "é\u202e\U000e0001😀", "9lives",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		source := "{" + Key(text) + " = " + string(String(text)) + "}"
		expr, diags := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
		if diags.HasErrors() {
			t.Fatalf("%s: %v", source, diags)
		}
		got, diags := expr.Value(nil)
		if want := cty.ObjectVal(map[string]cty.Value{text: cty.StringVal(text)}); diags.HasErrors() ||
			!got.RawEquals(want) {
			t.Fatalf("%s reads as %#v (%v), want %q", source, got, diags, text)
		}
	})
}

func TestBrokerBlock(t *testing.T) {
	got := Provider{
		Name: "kubernetes", Host: String("https://127.0.0.1:17443/clusters/prod"), CA: BrokerCA,
		Exec: Exec{
			Command: String("kubetoken"), Args: []Expr{`"eks"`, `"--cluster"`, "var.cluster_name", `"--broker"`},
		},
	}.String()
	want := `provider "kubernetes" {
  host                   = "https://127.0.0.1:17443/clusters/prod"
  cluster_ca_certificate = file(pathexpand("~/.kube/kubetoken/ca.crt"))
  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "kubetoken"
    args        = ["eks", "--cluster", var.cluster_name, "--broker"]
  }
}
`
	if got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTofuFmtChangesNothing(t *testing.T) {
	var text string
	for _, syntax := range []Syntax{Flat, Helm2, Helm3} {
		text += Provider{
			Name: "helm", Alias: "east", Syntax: syntax,
			Host: String("https://example.test"), CA: File("/ca.crt"), TLSServerName: String("api"), Insecure: "false",
			Settings:   Body{{Name: "debug", Value: "true"}},
			Connection: Body{{Name: "load_config_file", Value: "false"}},
			Exec: Exec{
				Command: String("kubetoken"), Args: Strings("eks", "${x}"),
				Env: map[string]Expr{"AWS_PROFILE": String("a"), "odd name é": String("b")},
			},
		}.String()
	}
	s := testkit.NewSandbox(t)
	s.Run("tofu", "fmt", "-check", "-diff", s.Write("main.tf", text)).OK()
}

func TestConnectionHasTheOneForm(t *testing.T) {
	got := Connection{
		Name: Identifier("1.prod"), Cluster: Source("eks", Body{{Name: Attribute("--role-arn"), Value: "var.role"}}),
		Endpoint: "module.eks.cluster_endpoint", DependsOn: List("module.eks"),
		Settings: Body{{Name: "timeout", Value: String("5m")}}, Env: map[string]Expr{"AWS_PROFILE": String("a")},
	}.String()
	want := `resource "kubetoken_cluster" "cluster_1_prod" {
  eks = {
    role_arn = var.role
  }
  cluster_endpoint = module.eks.cluster_endpoint
  depends_on       = [module.eks]
}

provider "kubetoken" {
  alias   = "cluster_1_prod"
  cluster = kubetoken_cluster.cluster_1_prod
  timeout = "5m"
  env = {
    AWS_PROFILE = "a"
  }
}

ephemeral "kubetoken_connection" "cluster_1_prod" { provider = kubetoken.cluster_1_prod }
`
	if got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}
