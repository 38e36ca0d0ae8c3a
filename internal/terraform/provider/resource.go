package provider

import (
	"context"
	"encoding/json"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/tunnel"
)

// clusterResource is resource "kubetoken_cluster". It creates nothing. Its `remembered`
// is planned from the state alone, so it stays known when the inputs do not. For that it
// is always updated in place: a replacement is planned without the old state.
type clusterResource struct {
	// refreshed tells a plan, which refreshes first, from an apply, which plans each change again.
	refreshed *atomic.Bool
}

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
		o.buildRequest(in, host.Environment{})
	}
}

func (r clusterResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	if req.State.Raw.IsNull() || req.Plan.Raw.IsNull() {
		return
	}
	diags := &resp.Diagnostics
	old, planned := storedInputs(req.State), newObject(req.Plan.Raw, diags).readInputs()
	replaced := types.StringNull()
	if old.named() && !planned.named() {
		// If there are contents, their refresh stops the plan. An error here would also stop a stack that has none.
		diags.AddWarning("kubetoken: this plan switches off the cluster "+old.label(), switchOffSteps)
	} else if old.named() && (planned.pending || len(planned.unknown) > 0 || planned.replaces(old)) {
		replaced = types.StringUnknown()
		if planned.pending {
			diags.AddWarning("kubetoken: this plan may replace the cluster "+old.label(),
				"cluster_endpoint or cluster_id is not known yet. Ignore this warning in a destroy, or if the "+
					"plan does not replace or rename the cluster.\n\n"+replacementRecipes)
		} else if planned.replaces(old) && r.refreshed.Load() {
			diags.AddWarning("kubetoken: the cluster "+old.label()+" has been replaced by another cluster",
				"This plan is made against the new cluster. If you did not expect this, do not apply it: check "+
					"the account, the region and the cluster's name.")
		}
	}
	diags.Append(resp.Plan.SetAttribute(ctx, path.Root(rememberedAttribute), old.json())...)
	diags.Append(resp.Plan.SetAttribute(ctx, path.Root(replacedAttribute), replaced)...)
}

func (clusterResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	resp.State.Raw = req.Plan.Raw
	in := storedInputs(resp.State)
	if tunnel.NamesInstance(in.Proxy) {
		in.CreatedAt = time.Now().Unix()
	}
	remember(ctx, in, &resp.State, &resp.Diagnostics)
}

// Read drops the inputs before the last change, which an update must keep because they were planned.
func (r clusterResource) Read(ctx context.Context, _ resource.ReadRequest, resp *resource.ReadResponse) {
	r.refreshed.Store(true)
	remember(ctx, storedInputs(resp.State), &resp.State, &resp.Diagnostics)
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

func remember(ctx context.Context, in inputs, state *tfsdk.State, diags *diag.Diagnostics) {
	diags.Append(state.SetAttribute(ctx, path.Root(rememberedAttribute), in.json())...)
	diags.Append(state.SetAttribute(ctx, path.Root(replacedAttribute), types.StringNull())...)
}

// storedInputs reports no errors: a state that an older release accepted must not stop the plan that corrects it.
func storedInputs(state tfsdk.State) inputs {
	o := newObject(state.Raw, new(diag.Diagnostics))
	var old inputs
	_ = json.Unmarshal([]byte(o.text(rememberedAttribute)), &old)
	in := o.readInputs()
	in.CreatedAt = old.CreatedAt
	return in
}

func (in inputs) json() string {
	text, _ := json.Marshal(in)
	return string(text)
}
