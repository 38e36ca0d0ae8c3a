// Command cloud stands in for Terraform providers, so that a configuration runs as it is written.
// The name of the executable says which provider it is. Under the name gardenlogin, it stands in for that plugin.
//
// As with the real providers, what a resource computes is unknown until the resource is created. The values come from
// CLOUD_VALUES, a JSON object of attributes by type of resource. See expand for the values that are placeholders.
package main

import (
	"context"
	"encoding/json"
	"log"
	"maps"
	"os"
	"path/filepath"
	"strings"

	tf "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/kubetoken/kubetoken/internal/web"
)

// provider leaves out the calls that Terraform does not make of it.
type provider struct {
	tf.ProviderServer
	name   string
	values map[string]object
	// settings are the provider block.
	settings object
}

func main() {
	web.GuardDials()
	p := &provider{name: strings.TrimPrefix(filepath.Base(os.Args[0]), "terraform-provider-")}
	var err error
	if p.name == "gardenlogin" {
		err = gardenlogin()
	} else if err = json.Unmarshal([]byte(os.Getenv("CLOUD_VALUES")), &p.values); err == nil {
		err = tf6server.Serve("example.test/test/cloud", func() tf.ProviderServer { return p })
	}
	if err != nil {
		log.Fatal(err)
	}
}

type step int

const (
	planning step = iota
	creating
	reading
)

// compute sets the computed attributes of a resource or a data source.
func (p *provider) compute(
	ctx context.Context, kind string, config *tf.DynamicValue, during step,
) (*tf.DynamicValue, error) {
	objectType := p.schema(kind).ValueType()
	value, err := config.Unmarshal(objectType)
	if err != nil || value.IsNull() {
		return config, err
	}
	var fields map[string]tftypes.Value
	if err := value.As(&fields); err != nil {
		return nil, err
	}
	arguments := plain(value).(object)
	for attribute, computed := range p.computed(kind) {
		if during == planning {
			fields[attribute] = tftypes.NewValue(fields[attribute].Type(), tftypes.UnknownValue)
		} else if during == reading || !fields[attribute].IsKnown() {
			if computed, err = p.expand(ctx, computed, arguments, during); err != nil {
				return nil, err
			}
			fields[attribute] = convert(computed)
		}
	}
	if kind == "local_file" && during == creating {
		if err := os.WriteFile(text(arguments, "filename"), []byte(text(arguments, "content")), 0o600); err != nil {
			return nil, err
		}
	}
	result, err := tf.NewDynamicValue(objectType, tftypes.NewValue(objectType, fields))
	return &result, err
}

// expand replaces a placeholder, and returns any other value as it is.
func (p *provider) expand(ctx context.Context, value any, arguments object, during step) (any, error) {
	switch value {
	case "@NAME":
		return text(arguments, "name"), nil
	case "@TOKEN":
		return p.login(ctx, arguments)
	case "@USER":
		// Only a refresh asks. By then, everything that the provider block needs has been created.
		if during != reading {
			return "", nil
		}
		return p.whoami(), nil
	}
	// AKS issues no user certificate for a cluster that uses Entra ID.
	usesEntra := blocks(arguments, "azure_active_directory_role_based_access_control") != nil
	if list, _ := value.([]any); usesEntra && list != nil {
		access := maps.Clone(list[0].(object))
		if access["username"] == "clusterUser" || arguments["local_account_disabled"] == "true" {
			access["client_certificate"], access["client_key"] = "", ""
		}
		return []any{access}, nil
	}
	return value, nil
}

func (p *provider) GetProviderSchema(
	context.Context, *tf.GetProviderSchemaRequest,
) (*tf.GetProviderSchemaResponse, error) {
	schemas := map[string]*tf.Schema{}
	for kind := range arguments {
		if strings.HasPrefix(kind, p.name) {
			schemas[kind] = p.schema(kind)
		}
	}
	return &tf.GetProviderSchemaResponse{
		Provider: p.settingsSchema(), ResourceSchemas: schemas, DataSourceSchemas: schemas,
	}, nil
}

func (p *provider) ConfigureProvider(
	_ context.Context, r *tf.ConfigureProviderRequest,
) (*tf.ConfigureProviderResponse, error) {
	value, err := r.Config.Unmarshal(p.settingsSchema().ValueType())
	p.settings, _ = plain(value).(object)
	return &tf.ConfigureProviderResponse{}, err
}

func (p *provider) PlanResourceChange(
	ctx context.Context, r *tf.PlanResourceChangeRequest,
) (*tf.PlanResourceChangeResponse, error) {
	if isNew, _ := r.PriorState.IsNull(); !isNew {
		return &tf.PlanResourceChangeResponse{PlannedState: r.ProposedNewState}, nil
	}
	planned, err := p.compute(ctx, r.TypeName, r.ProposedNewState, planning)
	return &tf.PlanResourceChangeResponse{PlannedState: planned}, err
}

func (p *provider) ApplyResourceChange(
	ctx context.Context, r *tf.ApplyResourceChangeRequest,
) (*tf.ApplyResourceChangeResponse, error) {
	state, err := p.compute(ctx, r.TypeName, r.PlannedState, creating)
	return &tf.ApplyResourceChangeResponse{NewState: state}, err
}

func (p *provider) ReadDataSource(
	ctx context.Context, r *tf.ReadDataSourceRequest,
) (*tf.ReadDataSourceResponse, error) {
	state, err := p.compute(ctx, r.TypeName, r.Config, reading)
	return &tf.ReadDataSourceResponse{State: state}, err
}

func (p *provider) ReadResource(ctx context.Context, r *tf.ReadResourceRequest) (*tf.ReadResourceResponse, error) {
	state, err := p.compute(ctx, r.TypeName, r.CurrentState, reading)
	return &tf.ReadResourceResponse{NewState: state}, err
}

func (*provider) UpgradeResourceState(
	_ context.Context, r *tf.UpgradeResourceStateRequest,
) (*tf.UpgradeResourceStateResponse, error) {
	return &tf.UpgradeResourceStateResponse{UpgradedState: &tf.DynamicValue{JSON: r.RawState.JSON}}, nil
}

func (*provider) GetResourceIdentitySchemas(
	context.Context, *tf.GetResourceIdentitySchemasRequest,
) (*tf.GetResourceIdentitySchemasResponse, error) {
	return &tf.GetResourceIdentitySchemasResponse{}, nil
}

func (*provider) ValidateProviderConfig(
	_ context.Context, r *tf.ValidateProviderConfigRequest,
) (*tf.ValidateProviderConfigResponse, error) {
	return &tf.ValidateProviderConfigResponse{PreparedConfig: r.Config}, nil
}

func (*provider) ValidateResourceConfig(
	context.Context, *tf.ValidateResourceConfigRequest,
) (*tf.ValidateResourceConfigResponse, error) {
	return &tf.ValidateResourceConfigResponse{}, nil
}

func (*provider) ValidateDataResourceConfig(
	context.Context, *tf.ValidateDataResourceConfigRequest,
) (*tf.ValidateDataResourceConfigResponse, error) {
	return &tf.ValidateDataResourceConfigResponse{}, nil
}

func (*provider) StopProvider(context.Context, *tf.StopProviderRequest) (*tf.StopProviderResponse, error) {
	return &tf.StopProviderResponse{}, nil
}
