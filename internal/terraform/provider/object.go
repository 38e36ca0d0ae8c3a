package provider

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/msgpack"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// object is a block, or an object in a block. Its errors go to diags, at the attribute.
type object struct {
	at     path.Path
	values map[string]cty.Value
	diags  *diag.Diagnostics
}

// newObject reads a configuration, plan or state as cty values, which have Terraform's own type conversions.
func newObject(raw tftypes.Value, diags *diag.Diagnostics) object {
	var whole cty.Value
	encoded, err := tfprotov6.NewDynamicValue(tftypes.DynamicPseudoType, raw)
	if err == nil {
		whole, err = msgpack.Unmarshal(encoded.MsgPack, cty.DynamicPseudoType)
	}
	if err != nil {
		diags.AddError("kubetoken: cannot read the block", err.Error())
		return object{diags: diags}
	}
	return object{path.Empty(), whole.AsValueMap(), diags}
}

// given reports whether the attribute is known and not null.
func (o object) given(name string) bool {
	value, ok := o.values[name]
	return ok && value.IsKnown() && !value.IsNull()
}

// unknown reports whether the attribute, or any part of it, is unknown.
func (o object) unknown(name string) bool {
	value, ok := o.values[name]
	return ok && !value.IsWhollyKnown()
}

// child returns the object under name, which has no values if it is null or unknown. Terraform silently drops an
// unexpected attribute from a typed object, so these objects are dynamic, and child checks their names.
func (o object) child(name string, allowed []string) object {
	child := object{at: o.at.AtName(name), diags: o.diags}
	if !o.given(name) {
		return child
	}
	if kind := o.values[name].Type(); !kind.IsObjectType() && !kind.IsMapType() {
		hint := "write " + name + " = { … }"
		if name == clusterAttribute {
			hint = "write cluster = kubetoken_cluster.NAME, or put the cluster's name in a source such as eks"
		}
		o.refuse(name, credential.Errorf(credential.Usage, "%s must be an object, not a %s", name, kind.FriendlyName()).
			WithHint("%s", hint))
		return child
	}
	child.values = o.values[name].AsValueMap()
	for _, written := range slices.Sorted(maps.Keys(child.values)) {
		if !slices.Contains(allowed, written) {
			child.refuse(written, credential.Errorf(credential.Usage, "%s has no attribute %.64q", name, written).
				WithHint("%s", source.Suggest(written, allowed)))
		}
	}
	return child
}

// texts converts an attribute to its type. It leaves out values that are null, unknown or empty.
func (o object) texts(name string, kind valueType) (texts []string) {
	value, ok := o.values[name]
	if !ok || value.IsNull() {
		return nil
	}
	want := cty.String
	if kind == boolType {
		want = cty.Bool
	}
	items := []cty.Value{value}
	if shape := value.Type(); kind == listType && (shape.IsTupleType() || shape.IsListType() || shape.IsSetType()) {
		if !value.IsKnown() {
			return nil
		}
		items = value.AsValueSlice()
	}
	for _, item := range items {
		item, err := convert.Convert(item, want)
		switch {
		case err != nil:
			o.refuse(name, credential.Errorf(credential.Usage, "%s must be a %s", o.at.AtName(name), kind))
			return nil
		case !item.IsKnown() || item.IsNull():
		case kind == boolType:
			texts = append(texts, strconv.FormatBool(item.True()))
		case item.AsString() != "":
			texts = append(texts, item.AsString())
		}
	}
	return texts
}

// text returns a string attribute, or "" if it is null or unknown.
func (o object) text(name string) string { return strings.Join(o.texts(name, stringType), "") }

// refuse reports err at the attribute or, if name is "", at the object itself.
func (o object) refuse(name string, err error) {
	at := o.at
	if name != "" {
		at = at.AtName(name)
	}
	o.diags.AddAttributeError(at, summary(err), detail(err))
}
