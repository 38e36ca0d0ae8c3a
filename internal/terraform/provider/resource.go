package provider

import (
	"context"
	"encoding/json"
	"os"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// clusterResource is resource "kubetoken_cluster". It creates nothing. Its `remembered`
// is planned from the state alone, so it stays known when the inputs do not. For that it
// is always updated in place: a replacement is planned without the old state.
type clusterResource struct{}

func (clusterResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "kubetoken_cluster"
}

func (clusterResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = clusterSchema()
}

func (clusterResource) ValidateConfig(
	_ context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	o := newObject(req.Config.Raw, &resp.Diagnostics)
	if in := o.readInputs(); !resp.Diagnostics.HasError() {
		o.check(in)
	}
}

const replacementRecipes = `A new cluster starts empty, and this plan was made before it exists. ` +
	`Choose how to fill it:

  - In one apply: give each resource in the cluster
      lifecycle { replace_triggered_by = [kubetoken_cluster.NAME.cluster_endpoint] }
    (or cluster_id, if that is what you set). Nothing is deleted from the old cluster first.
  - If load balancers or volumes must be cleaned up: first run
      destroy -target=kubetoken_cluster.NAME
    which deletes the contents from the old cluster. Then apply.

With neither, the apply replaces the cluster and then fails, and a second apply fills it.`

func (clusterResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	if req.State.Raw.IsNull() || req.Plan.Raw.IsNull() {
		return
	}
	diags := &resp.Diagnostics
	old, planned := storedInputs(req.State), newObject(req.Plan.Raw, diags).readInputs()
	replaced := types.StringNull()
	if old.named() && planned.named() {
		switch {
		case planned.pending:
			diags.AddWarning("kubetoken: this plan may replace the cluster "+old.label(),
				"cluster_endpoint or cluster_id is not known yet. If the plan does not replace or rename the "+
					"cluster, ignore this warning.\n\n"+replacementRecipes)
			replaced = types.StringUnknown()
		case planned.replaces(old):
			diags.AddWarning("kubetoken: the cluster "+old.label()+" is replaced by another cluster",
				"The new cluster may be empty. Terraform no longer manages what it created in the old cluster. "+
					"If you did not expect this, check the account, region and cluster name.")
			replaced = types.StringUnknown()
		case len(planned.unknown) > 0:
			replaced = types.StringUnknown()
		}
	}
	diags.Append(resp.Plan.SetAttribute(ctx, path.Root(rememberedAttribute), old.json())...)
	diags.Append(resp.Plan.SetAttribute(ctx, path.Root(replacedAttribute), replaced)...)
}

func (clusterResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	resp.State.Raw = req.Plan.Raw
	remember(ctx, &resp.State, &resp.Diagnostics)
}

// Read drops the inputs before the last change, which an update must keep because they were planned.
func (clusterResource) Read(ctx context.Context, _ resource.ReadRequest, resp *resource.ReadResponse) {
	remember(ctx, &resp.State, &resp.Diagnostics)
}

func (clusterResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
	replaced := types.StringNull()
	if storedInputs(resp.State).replaces(storedInputs(req.State)) {
		replaced = types.StringValue(thisRun())
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(replacedAttribute), replaced)...)
}

func (clusterResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

// thisRun is the same in all provider processes of one Terraform command. The state keeps replaced_in_run until the
// next refresh, and a later command that does not refresh, such as import, must not take it for its own.
func thisRun() string { return strconv.Itoa(os.Getppid()) }

func remember(ctx context.Context, state *tfsdk.State, diags *diag.Diagnostics) {
	diags.Append(state.SetAttribute(ctx, path.Root(rememberedAttribute), storedInputs(*state).json())...)
	diags.Append(state.SetAttribute(ctx, path.Root(replacedAttribute), types.StringNull())...)
}

// storedInputs reports no errors: a state that an older release accepted must not stop the plan that corrects it.
func storedInputs(state tfsdk.State) inputs {
	return newObject(state.Raw, new(diag.Diagnostics)).readInputs()
}

func (in inputs) json() string {
	text, _ := json.Marshal(in)
	return string(text)
}
