// Command cloud stands in for the clouds' Terraform providers, so that a configuration runs as it is written.
//
// It has the few resources and arguments that the tests use. As with the real ones, what a resource computes is
// unknown until it is created. The values come from CLOUD_VALUES, a JSON object of attributes by type of resource.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	tf "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// arguments lists what a configuration may set in each type. See newBlock for the notation.
var arguments = map[string]string{
	"aws_eks_access_entry": "cluster_name",
	"aws_eks_cluster": "name region tags",
	"aws_eks_cluster_auth": "name",
	"aws_eks_node_group": "cluster_name",
	"azurerm_kubernetes_cluster": "name resource_group_name tags local_account_disabled private_cluster_enabled " +
		"azure_active_directory_role_based_access_control{}",
	"azurerm_resource_group": "name",
	"civo_kubernetes_cluster": "",
	"digitalocean_kubernetes_cluster": "name tags",
	"external": "program[]",
	"google_client_config": "",
	"google_container_cluster": "name location project tags",
	"google_service_account_access_token": "target_service_account delegates[]",
	"linode_lke_cluster": "",
	"local_file": "filename content",
	"random_id": "",
	"random_pet": "",
	"talos_cluster_kubeconfig": "",
}

const providerArguments = "region profile access_key secret_key allowed_account_ids[] subscription_id use_oidc " +
	"project credentials access_token impersonate_service_account assume_role{role_arn,external_id}"

// cloud leaves out the calls that Terraform does not make of it.
type cloud struct {
	tf.ProviderServer
	values map[string]map[string]any
}

func main() {
	var c cloud
	if err := json.Unmarshal([]byte(os.Getenv("CLOUD_VALUES")), &c.values); err != nil {
		log.Fatal(err)
	}
	if err := tf6server.Serve("example.test/test/cloud", func() tf.ProviderServer { return c }); err != nil {
		log.Fatal(err)
	}
}

// newBlock takes optional strings. NAME[] is a list of strings, and NAME{A,B} is a nested block.
func newBlock(names string) *tf.SchemaBlock {
	block := &tf.SchemaBlock{}
	for name := range strings.FieldsSeq(names) {
		if name, inside, isBlock := strings.Cut(name, "{"); isBlock {
			block.BlockTypes = append(block.BlockTypes, &tf.SchemaNestedBlock{
				TypeName: name, Nesting: tf.SchemaNestedBlockNestingModeList,
				Block: newBlock(strings.NewReplacer(",", " ", "}", "").Replace(inside)),
			})
			continue
		}
		attribute := &tf.SchemaAttribute{Name: name, Type: tftypes.String, Optional: true}
		if name, isList := strings.CutSuffix(name, "[]"); isList {
			attribute.Name, attribute.Type = name, tftypes.List{ElementType: tftypes.String}
		}
		block.Attributes = append(block.Attributes, attribute)
	}
	return block
}

func (c cloud) schema(name string) *tf.Schema {
	block := newBlock(arguments[name])
	for attribute, value := range c.values[name] {
		block.Attributes = append(block.Attributes,
			&tf.SchemaAttribute{Name: attribute, Type: convert(value).Type(), Computed: true})
	}
	return &tf.Schema{Block: block}
}

func convert(value any) tftypes.Value {
	switch value := value.(type) {
	case []any:
		item := convert(value[0])
		return tftypes.NewValue(tftypes.List{ElementType: item.Type()}, []tftypes.Value{item})
	case map[string]any:
		types, fields := map[string]tftypes.Type{}, map[string]tftypes.Value{}
		for name, field := range value {
			fields[name] = convert(field)
			types[name] = fields[name].Type()
		}
		return tftypes.NewValue(tftypes.Object{AttributeTypes: types}, fields)
	}
	return tftypes.NewValue(tftypes.String, fmt.Sprint(value))
}

// compute sets an object's computed attributes, to their values or to unknown.
func (c cloud) compute(name string, object *tf.DynamicValue, known bool) (*tf.DynamicValue, error) {
	objectType := c.schema(name).ValueType()
	value, err := object.Unmarshal(objectType)
	if err != nil || value.IsNull() {
		return object, err
	}
	var fields map[string]tftypes.Value
	if err := value.As(&fields); err != nil {
		return nil, err
	}
	for attribute, computed := range c.values[name] {
		if fields[attribute] = convert(computed); !known {
			fields[attribute] = tftypes.NewValue(fields[attribute].Type(), tftypes.UnknownValue)
		}
	}
	result, err := tf.NewDynamicValue(objectType, tftypes.NewValue(objectType, fields))
	return &result, err
}

func (c cloud) GetProviderSchema(context.Context, *tf.GetProviderSchemaRequest) (*tf.GetProviderSchemaResponse, error) {
	schemas := map[string]*tf.Schema{}
	for name := range arguments {
		schemas[name] = c.schema(name)
	}
	return &tf.GetProviderSchemaResponse{
		Provider: &tf.Schema{Block: newBlock(providerArguments)}, ResourceSchemas: schemas, DataSourceSchemas: schemas,
	}, nil
}

func (c cloud) PlanResourceChange(
	_ context.Context, r *tf.PlanResourceChangeRequest,
) (*tf.PlanResourceChangeResponse, error) {
	isNew, _ := r.PriorState.IsNull()
	planned, err := c.compute(r.TypeName, r.ProposedNewState, !isNew)
	return &tf.PlanResourceChangeResponse{PlannedState: planned}, err
}

func (c cloud) ApplyResourceChange(
	_ context.Context, r *tf.ApplyResourceChangeRequest,
) (*tf.ApplyResourceChangeResponse, error) {
	state, err := c.compute(r.TypeName, r.PlannedState, true)
	return &tf.ApplyResourceChangeResponse{NewState: state}, err
}

func (c cloud) ReadDataSource(_ context.Context, r *tf.ReadDataSourceRequest) (*tf.ReadDataSourceResponse, error) {
	state, err := c.compute(r.TypeName, r.Config, true)
	return &tf.ReadDataSourceResponse{State: state}, err
}

func (cloud) ReadResource(_ context.Context, r *tf.ReadResourceRequest) (*tf.ReadResourceResponse, error) {
	return &tf.ReadResourceResponse{NewState: r.CurrentState}, nil
}

func (cloud) UpgradeResourceState(
	_ context.Context, r *tf.UpgradeResourceStateRequest,
) (*tf.UpgradeResourceStateResponse, error) {
	return &tf.UpgradeResourceStateResponse{UpgradedState: &tf.DynamicValue{JSON: r.RawState.JSON}}, nil
}

func (cloud) GetResourceIdentitySchemas(
	context.Context, *tf.GetResourceIdentitySchemasRequest,
) (*tf.GetResourceIdentitySchemasResponse, error) {
	return &tf.GetResourceIdentitySchemasResponse{}, nil
}

func (cloud) ValidateProviderConfig(
	_ context.Context, r *tf.ValidateProviderConfigRequest,
) (*tf.ValidateProviderConfigResponse, error) {
	return &tf.ValidateProviderConfigResponse{PreparedConfig: r.Config}, nil
}

func (cloud) ConfigureProvider(context.Context, *tf.ConfigureProviderRequest) (*tf.ConfigureProviderResponse, error) {
	return &tf.ConfigureProviderResponse{}, nil
}

func (cloud) ValidateResourceConfig(
	context.Context, *tf.ValidateResourceConfigRequest,
) (*tf.ValidateResourceConfigResponse, error) {
	return &tf.ValidateResourceConfigResponse{}, nil
}

func (cloud) ValidateDataResourceConfig(
	context.Context, *tf.ValidateDataResourceConfigRequest,
) (*tf.ValidateDataResourceConfigResponse, error) {
	return &tf.ValidateDataResourceConfigResponse{}, nil
}

func (cloud) StopProvider(context.Context, *tf.StopProviderRequest) (*tf.StopProviderResponse, error) {
	return &tf.StopProviderResponse{}, nil
}
