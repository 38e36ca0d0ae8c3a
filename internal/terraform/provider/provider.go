// Package provider is terraform-provider-kubetoken: the proxy, inside a provider's process.
//
// Its shape follows from how the engines treat unknown values. An ephemeral resource
// with an unknown input is not opened, which leaves the kubernetes and helm providers
// dialling localhost. So the connection takes no input, and the provider block, which
// may hold unknown values, says which cluster it leads to.
//
// Above all, no live object may leave the state:
//
//  1. If nothing is known of the cluster, the connection opens anyway, and fails each request.
//  2. If the old cluster answers, a plan is made against it, even when it is about to be replaced.
//  3. The cluster counts as empty only if the cloud says that it does not exist, and Terraform or the user agrees.
//  4. If a request was failed, so is the connection's Close, and with it the run.
//  5. Helm takes a failure for an absence, so it is shown one only where it reports it.
package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

type kubetoken struct{ open openConnections }

// New returns the provider. Each alias runs in a process of its own.
func New() provider.Provider {
	return &kubetoken{open: openConnections{byHandle: map[string]*connection{}}}
}

func (*kubetoken) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "kubetoken"
}

func (*kubetoken) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = providerSchema()
}

func (*kubetoken) ValidateConfig(
	_ context.Context, req provider.ValidateConfigRequest, resp *provider.ValidateConfigResponse,
) {
	readSettings(req.Config.Raw, &resp.Diagnostics)
}

func (*kubetoken) Configure(_ context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	s := readSettings(req.Config.Raw, &resp.Diagnostics)
	resp.EphemeralResourceData = s
	if s.call == nil {
		return
	}
	if err := s.call.Validate(); err != nil {
		resp.Diagnostics.AddError(summary(s.words.reword(err)), detail(s.words.reword(err)))
	}
}

func (*kubetoken) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (*kubetoken) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return clusterResource{} }}
}

func (k *kubetoken) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{
		func() ephemeral.EphemeralResource { return &connectionResource{open: &k.open} },
	}
}
