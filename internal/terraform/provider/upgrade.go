package provider

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// stateVersion is that of a kubetoken_cluster's state. A new source or option
// needs no new version, since an attribute that a state lacks is read as null.
const stateVersion = 2

func (clusterResource) UpgradeState(context.Context) map[int64]resource.StateUpgrader {
	return map[int64]resource.StateUpgrader{1: {StateUpgrader: func(
		ctx context.Context, req resource.UpgradeStateRequest, resp *resource.UpgradeStateResponse,
	) {
		var err error
		if resp.State.Raw, err = fromVersion1(
			req.RawState.JSON,
			resp.State.Schema.Type().TerraformType(ctx),
		); err != nil {
			resp.Diagnostics.AddError("kubetoken: cannot read the state of this kubetoken_cluster",
				"Remove it with `state rm`; the next apply creates it again. The cause: "+err.Error())
			return
		}
		remember(ctx, storedInputs(resp.State), &resp.State, &resp.Diagnostics)
	}}}
}

// fromVersion1 makes each source dynamic. Version 1 stored all of a source's attributes. Without the null ones, the
// value is what an object literal in the configuration gives, so the next plan shows no change.
func fromVersion1(stored []byte, kind tftypes.Type) (tftypes.Value, error) {
	var attributes map[string]json.RawMessage
	if err := json.Unmarshal(stored, &attributes); err != nil {
		return tftypes.Value{}, err
	}
	delete(attributes, rememberedAttribute)
	for name, text := range attributes {
		var value ctyjson.SimpleJSONValue
		err := json.Unmarshal(text, &value)
		if err == nil && value.Type().IsObjectType() {
			options := value.AsValueMap()
			maps.DeleteFunc(options, func(_ string, option cty.Value) bool { return option.IsNull() })
			attributes[name], err = ctyjson.Marshal(cty.ObjectVal(options), cty.DynamicPseudoType)
		}
		if err != nil {
			return tftypes.Value{}, err
		}
	}
	upgraded, err := json.Marshal(attributes)
	if err != nil {
		return tftypes.Value{}, err
	}
	return tfprotov6.RawState{JSON: upgraded}.Unmarshal(kind)
}
