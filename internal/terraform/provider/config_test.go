package provider

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/msgpack"

	"github.com/kubetoken/kubetoken/internal/host"
	_ "github.com/kubetoken/kubetoken/internal/sourcetable"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubeapi"
)

// encode evaluates a block's attributes as Terraform does. `unknown` is an unknown string, and `anything` is
// an unknown value of unknown type.
func encode(t *testing.T, kind tftypes.Type, attributes string) *tfprotov6.DynamicValue {
	t.Helper()
	expr, problems := hclsyntax.ParseExpression([]byte("{"+attributes+"}"), "", hcl.InitialPos)
	if problems.HasErrors() {
		t.Fatal(problems)
	}
	written, problems := expr.Value(&hcl.EvalContext{Variables: map[string]cty.Value{
		"unknown": cty.UnknownVal(cty.String), "anything": cty.DynamicVal,
	}})
	if problems.HasErrors() {
		t.Fatal(problems)
	}
	var want cty.Type
	testkit.Must(t, json.Unmarshal([]byte(testkit.JSON(kind)), &want))
	values := map[string]cty.Value{}
	for name, attributeType := range want.AttributeTypes() {
		if values[name] = cty.NullVal(attributeType); written.Type().HasAttribute(name) {
			var err error
			values[name], err = convert.Convert(written.GetAttr(name), attributeType)
			testkit.Must(t, err)
		}
	}
	encoded, err := msgpack.Marshal(cty.ObjectVal(values), want)
	testkit.Must(t, err)
	return &tfprotov6.DynamicValue{MsgPack: encoded}
}

func read(t *testing.T, attributes string) (*settings, diag.Diagnostics) {
	t.Helper()
	kind := providerSchema().Type().TerraformType(t.Context())
	raw, err := encode(t, kind, attributes).Unmarshal(kind)
	testkit.Must(t, err)
	var diags diag.Diagnostics
	return readSettings(newObject(raw, &diags), host.ProcessEnvironment()), diags
}

func quote(text string) string { return string(block.String(text)) }

func kubeconfigWith(user string) string {
	return kubeapi.Kubeconfig("prod", "https://127.0.0.1:1", testkit.WebCA().PEM, user)
}

func TestBadValueIsReportedAtItsAttribute(t *testing.T) {
	testkit.NewSandbox(t).Enter()
	const marker = "s3cr3t-marker"
	text := kubeconfigWith("{token: " + marker + "}")
	inline := func(text string) string { return "kubeconfig = " + quote(text) }
	for _, c := range []struct{ block, at, says string }{
		{`eks = {}, gke = {}`, "gke", "gke conflicts with eks"},
		{`eks = { cluster = unknown }, kubeconfig = "s3cr3t-marker"`, "kubeconfig", "conflicts with eks"},
		{`kubeconfig = "s3cr3t-marker", cluster = {}`, "cluster", "conflicts with kubeconfig"},
		{`cluster = { kubeconfig = "a", token = "s3cr3t-marker" }`, "cluster.token", "conflicts"},

		{`eks = { cluster = "prod", role_arns = ["s3cr3t-marker"] }`, "eks.role_arns", `did you mean "role_arn"?`},
		{`eks = { cluster = "prod", assume_role_arn = unknown }`, "eks.assume_role_arn", `"role_arn"?`},
		{`eks = { cluster = "prod", Role-ARN = null }`, "eks.Role-ARN", `"role_arn"?`},
		{`eks = { cluster_name = "prod" }`, "eks.cluster_name", `did you mean "cluster"?`},
		{`eks = { cluster = "prod", colour = "red" }`, "eks.colour", "use one of cluster, "},
		{`aks = { cluster = "", resource_group_name = "a" }`, "aks.resource_group_name", `"resource_group"?`},
		{`aks = { cluster = "a", subscription_id = "a" }`, "aks.subscription_id", `"subscription"?`},
		{`cluster = { gke = { cluster = "a", projet = "b" } }`, "cluster.gke.projet", `"project"?`},
		{`eks = "s3cr3t-marker"`, "eks", "must be an object, not a string"},
		{`cluster = "prod"`, "cluster", "kubetoken_cluster.NAME"},
		{`eks = { cluster = ["s3cr3t-marker"] }`, "eks.cluster", "eks.cluster must be a string"},
		{`eks = { cluster = "a", role_arn = [{ a = 1 }] }`, "eks.role_arn", "string or list of strings"},
		{`aks = { cluster = "a", admin = "s3cr3t-marker" }`, "aks.admin", "must be a bool"},

		{`eks = { cluster = unknown, duration = "s3cr3t-marker" }`, "eks.duration", "eks.duration must be a duration"},
		{`eks = { region = "eu-west-1" }`, "eks", "eks.cluster is required"},
		{`eks = { cluster_id = "signed-only" }`, "eks", "eks.cluster is required"},
		{`gardener = { project = "a" }`, "gardener", "gardener.shoot is required"},
		{`secret = {}`, "secret", "secret.name is required"},
		{`file = {}`, "file", "file.path is required"},
		{`cluster = { aks = {} }`, "cluster.aks", "aks.cluster is required"},
		{`secret = { name = "a", kubeconfig = ` + quote(text) + ` }`, "secret.kubeconfig", "not a path"},
		{`timeout = "s3cr3t-marker"`, "timeout", "timeout must be a duration"},
		{`timeout = "0s"`, "timeout", "above zero"},
		{`cluster_proxy = "ftp://user:s3cr3t-marker@proxy"`, "cluster_proxy", "socks5"},
		{`eks = { cluster = "a" }, cluster_endpoint = ""`, "cluster_endpoint", "must be a host name"},
		{`cluster = { eks = { cluster = "a" } }, cluster_endpoint = "http://a"`, "cluster_endpoint", "https://"},
		{`env = { "A=s3cr3t-marker" = "" }`, "env", `"="`},
		{`env = { KUBETOKEN_IF_MISSING = "yes" }`, "", "KUBETOKEN_IF_MISSING must be"},
		{inline("~/.kube/config"), "kubeconfig", "file = {"},
		{inline(base64.StdEncoding.EncodeToString([]byte(text))), "kubeconfig", "base64decode()"},
		{inline(text[:len(text)-4]), "kubeconfig", "cannot be used"},
		{inline(kubeconfigWith("{exec: {command: " + marker + "}}")), "kubeconfig", "exec"},
		{inline(kubeconfigWith("{tokenFile: /" + marker + "}")), "kubeconfig", "tokenFile"},
	} {
		_, diags := read(t, c.block)
		if len(diags) != 1 {
			t.Errorf("%s: got %v, want one diagnostic", c.block, diags)
			continue
		}
		at, said := diags[0].(diag.DiagnosticWithPath).Path().String(), diags[0].Summary()+" "+diags[0].Detail()
		if at != c.at || !strings.HasPrefix(said, "kubetoken: ") || !strings.Contains(said, c.says) ||
			strings.Contains(said, " --") || strings.Contains(said, marker) {
			t.Errorf("%s: at %q: %s\nwant %q at %q", c.block, at, said, c.says, c.at)
		}
	}
}

func TestValuesAreConvertedAsTerraformDoes(t *testing.T) {
	testkit.NewSandbox(t).Enter()
	for attributes, want := range map[string]map[string][]string{
		`role_arn = "a"`:                       {"role_arn": {"a"}},
		`role_arn = ["a", "", null, "b"]`:      {"role_arn": {"a", "b"}},
		`role_arn = [], region = null`:         {},
		`account = 111122223333, profile = ""`: {"account": {"111122223333"}},
		`forward_session_name = "true"`:        {"forward_session_name": {"true"}},
	} {
		want["cluster"] = []string{"prod"}
		s, diags := read(t, `eks = { cluster = "prod", `+attributes+` }`)
		if len(diags) > 0 || !reflect.DeepEqual(s.Options, want) {
			t.Errorf("%s: got %v, %v", attributes, s.Options, diags)
		}
	}
}

func TestKubeconfigAsPeopleSaveIt(t *testing.T) {
	text := kubeconfigWith("{token: abcdefgh}")
	pair := testkit.WebCA().Client("admin", time.Now().Add(-time.Hour))
	for name, variant := range map[string]string{
		"BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "padded": "\n" + text + "\n\n",
		// Else the plan that renews it could not be made.
		"expired": kubeconfigWith(fmt.Sprintf("{client-certificate-data: %s, client-key-data: %s}",
			testkit.JSON(pair.Cert), testkit.JSON(pair.Key))),
	} {
		s, diags := read(t, "kubeconfig = "+quote(variant))
		if len(diags) > 0 || s.label != "kubeconfig for 127.0.0.1:1" {
			t.Errorf("%s: %v", name, diags)
		}
	}
}

func TestEnvWinsOverTheShell(t *testing.T) {
	testkit.NewSandbox(t).Enter()
	for _, c := range []struct{ source, env, hidden, kept string }{
		{"eks", "AWS_PROFILE", "AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_REGION"},
		{"eks", "AWS_DEFAULT_PROFILE", "AWS_PROFILE AWS_ACCESS_KEY_ID", "AWS_CONFIG_FILE"},
		{"eks", "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN AWS_SECURITY_TOKEN", "AWS_SECRET_ACCESS_KEY"},
		{"eks", "AWS_SHARED_CREDENTIALS_FILE", "AWS_ACCESS_KEY_ID", "AWS_PROFILE"},
		{"eks", "AWS_DEFAULT_REGION", "AWS_REGION", "AWS_ACCESS_KEY_ID"},
		{"aks", "ARM_USE_MSI", "ARM_CLIENT_SECRET ARM_CLIENT_CERTIFICATE_PATH ARM_USE_OIDC", "ARM_CLIENT_ID"},
		{"aks", "ARM_USE_OIDC", "ARM_CLIENT_SECRET", "ARM_OIDC_TOKEN ARM_OIDC_REQUEST_URL"},
		{"aks", "ARM_CLIENT_SECRET", "ARM_CLIENT_CERTIFICATE ARM_CLIENT_SECRET_FILE_PATH", "ARM_TENANT_ID"},
		{"aks", "AZURE_CLIENT_SECRET", "ARM_CLIENT_SECRET ARM_USE_CLI", "AZURE_CLIENT_ID"},
		{"aks", "AZURE_CONFIG_DIR", "ARM_CLIENT_SECRET AZURE_FEDERATED_TOKEN_FILE", "ARM_SUBSCRIPTION_ID"},
		{"gke", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_OAUTH_ACCESS_TOKEN GOOGLE_CREDENTIALS", "GOOGLE_PROJECT"},
		{"gke", "CLOUDSDK_CORE_PROJECT", "GOOGLE_PROJECT", "GOOGLE_CREDENTIALS"},
	} {
		var shell host.Environment
		for _, name := range strings.Fields(c.hidden + " " + c.kept) {
			shell = shell.With(name + "=shell")
		}
		kind := providerSchema().Type().TerraformType(t.Context())
		raw, err := encode(t, kind, fmt.Sprintf(`%s = { cluster = "prod" }, env = { %s = true }`, c.source, c.env)).
			Unmarshal(kind)
		testkit.Must(t, err)
		env := readSettings(newObject(raw, new(diag.Diagnostics)), shell).request.Env()
		if want := shell.Without(strings.Fields(c.hidden)...).With(c.env + "=true"); !env.Equal(want) {
			t.Errorf("%s in env: got %v, want %v", c.env, env.List(), want.List())
		}
	}
}

func TestWhichClusterIsAsked(t *testing.T) {
	sandbox := testkit.NewSandbox(t)
	sandbox.Enter()
	one := kubeconfigWith("{token: abcdefgh}")
	single, several := quote(sandbox.Write("single", one)), quote(sandbox.Write("several",
		strings.Replace(one, "contexts:\n", "contexts:\n- {name: other, context: {cluster: prod, user: prod}}\n", 1)))
	const (
		eks          = `eks = { cluster = "new" }`
		noCluster    = "names no cluster"
		notKnown     = "this plan does not know"
		unidentified = "does not identify the cluster"
	)
	resource := func(attributes, endpoint string) string {
		old := inputs{Source: "eks", Options: map[string][]string{"cluster": {"old"}}, Endpoint: endpoint}
		return "cluster = { " + attributes + ", remembered = " + quote(old.json()) + " }"
	}
	// want is the cluster's label and the endpoint that it is checked against, or a part of every request's error.
	for _, c := range []struct{ block, want string }{
		{``, noCluster},
		{`cluster = null`, noCluster},
		{`kubeconfig = ""`, noCluster},
		{`eks = { cluster = "", region = unknown }, cluster_endpoint = ""`, noCluster},
		{resource(`eks = { cluster = null }`, "a"), "destroy -target"},
		{`cluster = { host = "", token = "" }`, noCluster},

		{eks, `account = "…"`},
		{`eks = { cluster = "new", region = "eu-west-1" }`, "cluster_endpoint = <"},
		{eks + `, cluster_endpoint = unknown`, unidentified},
		{eks + `, cluster_endpoint = "b", timeout = unknown`, "eks new at b"},
		{`eks = { cluster = "new", region = "eu-west-1", account = "111122223333" }`, "eks new at "},
		{`eks = { cluster = "arn:aws:eks:eu-west-1:111122223333:cluster/new" }`, "eks new at "},
		{`gke = { cluster = "new", location = "us-east1" }`, `project = "…"`},
		{`aks = { cluster = "new", resource_group = "a" }`, `subscription = "…"`},
		{`secret = { name = "new", namespace = "a" }`, `kubeconfig = "…"`},
		{`secret = { name = "new", kubeconfig = ` + single + ` }`, "secret new at "},
		{`secret = { name = "new", kubeconfig = ` + several + ` }`, `context = "…"`},
		{`gardener = { shoot = "new", project = "a", kubeconfig = ` + several + ` }`, `context = "…"`},
		{`file = { path = ` + several + ` }`, `context = "…"`},
		{`file = { context = "other", path = ` + several + ` }`, "file other at "},
		{`cluster = { host = "new", token = "abcdefgh" }`, "kubeconfig for new at "},

		{eks + `, env = { AWS_PROFILE = unknown }`, notKnown + " env"},
		{eks + `, cluster_proxy = unknown`, notKnown + " cluster_proxy"},
		{`eks = { cluster = "new", role_arn = [unknown] }`, notKnown + " eks.role_arn"},
		{`eks = anything`, notKnown + " eks"},
		{`cluster = anything`, "remembers nothing yet"},

		{resource(eks+`, cluster_endpoint = "b"`, "a"), "eks new at b"},
		{resource(eks+`, cluster_endpoint = unknown`, "a"), "eks old at a"},
		{resource(eks+`, cluster_endpoint = "b", cluster_id = unknown`, "a"), "eks old at a"},
		{resource(eks+`, cluster_endpoint = "b", cluster_proxy = unknown`, "a"), "eks old at b"},
		{resource(`eks = { cluster = unknown }, cluster_endpoint = "b"`, "a"), "eks old at b"},
		{resource(eks+`, cluster_id = unknown`, ""), unidentified},
		{resource(eks+`, cluster_id = unknown`, "") + `, cluster_endpoint = "c"`, "eks old at c"},
		{resource(eks, "a") + `, cluster_endpoint = unknown`, "eks old at a"},
		{`cluster = { cluster_endpoint = unknown, remembered = unknown, ` + eks + ` }`, "apply -target"},
	} {
		s, diags := read(t, c.block)
		got := s.label + " at " + s.Endpoint
		if err := s.unusable(); err != nil {
			if got = summary(err) + detail(err); strings.Contains(got, c.want) {
				got = c.want
			}
		}
		if len(diags) > 0 || got != c.want || s.request.EmptyIfMissing() {
			t.Errorf("%s: got %q, want %q; empty %t, %v", c.block, got, c.want, s.request.EmptyIfMissing(), diags)
		}
	}
}
