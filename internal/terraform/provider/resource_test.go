package provider

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// resourceServer calls kubetoken_cluster as Terraform does.
type resourceServer struct {
	tfprotov6.ProviderServer
	t    *testing.T
	kind tftypes.Type
}

func newResourceServer(t *testing.T) resourceServer {
	testkit.NewSandbox(t).Enter()
	return resourceServer{providerserver.NewProtocol6(New())(), t, clusterSchema().Type().TerraformType(t.Context())}
}

func said(diags []*tfprotov6.Diagnostic) (all string) {
	for _, d := range diags {
		all += fmt.Sprintln(d.Severity, d.Attribute, d.Summary, d.Detail)
	}
	return all
}

func (r resourceServer) open(value *tfprotov6.DynamicValue) object {
	raw, err := value.Unmarshal(r.kind)
	testkit.Must(r.t, err)
	return newObject(raw, new(diag.Diagnostics))
}

func (r resourceServer) plan(state *tfprotov6.DynamicValue, attributes string) *tfprotov6.PlanResourceChangeResponse {
	config := encode(r.t, r.kind, attributes)
	plan, err := r.PlanResourceChange(r.t.Context(), &tfprotov6.PlanResourceChangeRequest{
		TypeName: "kubetoken_cluster", PriorState: state, Config: config, ProposedNewState: config,
	})
	if err != nil || len(plan.RequiresReplace) > 0 || strings.Contains(said(plan.Diagnostics), "ERROR") {
		r.t.Fatalf("%s: %v, %s", attributes, err, said(plan.Diagnostics))
	}
	return plan
}

func TestResourceRefusesBadValues(t *testing.T) {
	r := newResourceServer(t)
	for attributes, want := range map[string]string{
		`eks = { cluster = "a", role_arns = [] }`:     `did you mean "role_arn"?`,
		`aks = { cluster = "a", client_secret = [] }`: "aks.client_secret must be a string",
		`host = "prod"`: "host needs token",
		`host = "http://prod", token = "s3cr3t-marker"`: "https://",
		`host = "a", client_key = "s3cr3t-marker"`:      "base64decode()",
		`host = "a", token = "s3cr3t-marker b"`:         "holds a space",
		`eks = { cluster = "" }, cluster_endpoint = ""`: "",
		``: "",
	} {
		resp, err := r.ValidateResourceConfig(t.Context(), &tfprotov6.ValidateResourceConfigRequest{
			TypeName: "kubetoken_cluster", Config: encode(t, r.kind, attributes),
		})
		testkit.Must(t, err)
		if got := said(resp.Diagnostics); !strings.Contains(got, want) || (got == "") != (want == "") ||
			strings.Contains(got, "s3cr3t") {
			t.Errorf("%s: got %q, want %q", attributes, got, want)
		}
	}
}

func TestWhatCountsAsAReplacement(t *testing.T) {
	r := newResourceServer(t)
	const prod, other = `eks = { cluster = "prod" }`, `eks = { cluster = "other" }`
	for _, c := range []struct {
		from, to string
		replaced bool
	}{
		{prod + `, cluster_endpoint = "a"`, prod + `, cluster_endpoint = "b"`, true},
		{prod + `, cluster_endpoint = "a"`, prod + `, cluster_endpoint = "https://A/"`, false},
		{prod + `, cluster_endpoint = "a", cluster_id = 1`, prod + `, cluster_endpoint = "a", cluster_id = 2`, true},
		{prod + `, cluster_id = 1`, prod + `, cluster_endpoint = "a"`, false},
		{prod, other, true},
		{prod, `eks = { cluster = "arn:aws:eks:eu-west-1:111122223333:cluster/prod" }`, false},
		{`host = "a", token = "first"`, `host = "a", token = "second"`, false},
		{`host = "a", token = "first"`, `host = "b", token = "first"`, true},
	} {
		state := encode(t, r.kind, c.from)
		_, err := r.ReadResource(t.Context(),
			&tfprotov6.ReadResourceRequest{TypeName: "kubetoken_cluster", CurrentState: state})
		testkit.Must(t, err)
		plan := r.plan(state, c.to)
		applied, err := r.ApplyResourceChange(t.Context(), &tfprotov6.ApplyResourceChangeRequest{
			TypeName: "kubetoken_cluster", PriorState: state, Config: encode(t, r.kind, c.to),
			PlannedState: plan.PlannedState,
		})
		testkit.Must(t, err)
		if warned := len(plan.Diagnostics) > 0; warned != c.replaced ||
			r.open(applied.NewState).given(replacedAttribute) != c.replaced {
			t.Errorf("from %s to %s: want replaced %t; %s", c.from, c.to, c.replaced, said(plan.Diagnostics))
		}
	}
}

// The golden files are kubetoken_cluster's attributes as Terraform stored them.
func TestStoredStateStillOpens(t *testing.T) {
	r := newResourceServer(t)
	const role = "arn:aws:iam::111122223333:role/a"
	const eks = `eks = { cluster = "prod", region = "eu-west-1", role_arn = ["` + role + `"] }`
	const eksJSON = `{"source":"eks","options":{"cluster":["prod"],"region":["eu-west-1"],"role_arn":["` + role + `"]},`
	for _, c := range []struct {
		version                  int64
		name, config, remembered string
	}{
		{1, "eks", eks, eksJSON + `"cluster_id":"1"}`},
		{
			2, "eks", eks + `, cluster_endpoint = "prod.example"`,
			eksJSON + `"cluster_endpoint":"prod.example","cluster_id":"1"}`,
		},
		{
			1, "host", `host = "https://prod.example", token = "not-a-real-token"`,
			`{"source":"kubeconfig","options":{"host":["https://prod.example"],"token":["not-a-real-token"]},` +
				`"cluster_id":"1"}`,
		},
		{
			1, "kubeconfig", "kubeconfig = " + quote(goldenKubeconfig),
			`{"source":"kubeconfig","options":{"kubeconfig":[` + testkit.JSON(goldenKubeconfig) + `]},` +
				`"cluster_id":"1"}`,
		},
	} {
		stored, err := os.ReadFile(fmt.Sprintf("testdata/state-v%d/%s.json", c.version, c.name))
		testkit.Must(t, err)
		upgraded, err := r.UpgradeResourceState(t.Context(), &tfprotov6.UpgradeResourceStateRequest{
			TypeName: "kubetoken_cluster", Version: c.version, RawState: &tfprotov6.RawState{JSON: stored},
		})
		if err != nil || len(upgraded.Diagnostics) > 0 {
			t.Fatalf("%s: %v, %s", c.name, err, said(upgraded.Diagnostics))
		}
		state := r.open(upgraded.UpgradedState)
		unchanged := r.plan(upgraded.UpgradedState, c.config+`, cluster_id = "1"`)
		for name, planned := range r.open(unchanged.PlannedState).values {
			if !planned.RawEquals(state.values[name]) {
				t.Errorf("%s: the plan changes %s from %#v to %#v", c.name, name, state.values[name], planned)
			}
		}
		replacement := r.plan(upgraded.UpgradedState, `cluster_id = unknown, kubeconfig = unknown`)
		if got := r.open(replacement.PlannedState).text(rememberedAttribute); got != c.remembered {
			t.Errorf("%s: a replacement remembers %s", c.name, got)
		}
	}
}

const goldenKubeconfig = `clusters: [{name: a, cluster: {server: "https://prod.example"}}]
users: [{name: a, user: {token: not-a-real-token}}]
`
