// Package provider is terraform-provider-kubetoken: the proxy, inside a provider's process.
//
// Its shape follows from how Terraform and OpenTofu treat unknown values. An ephemeral resource
// with an unknown input is not opened, which leaves the kubernetes and helm providers
// dialling localhost. So the connection takes no input, and the provider block, which
// may hold unknown values, says which cluster it leads to.
//
// The provider adds these rules to the proxy's, so that no live object leaves the state:
//
//  1. If there is no cluster, or it is not known or not identified, the connection opens and fails each request.
//  2. A plan that replaces the cluster is made against the old cluster.
//  3. If a request failed, the connection's Close fails, and so does the run.
//  4. If a client would not reach the connection, the run stops.
package provider

import (
	"context"
	"os"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/worker"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// kubetoken is one provider block. Terraform runs each alias in its own process, so workers holds at most one worker.
type kubetoken struct {
	workers   worker.Pool
	refreshed atomic.Bool
	alias     atomic.Pointer[alias]
}

// New returns the provider.
func New() provider.Provider { return &kubetoken{} }

func (*kubetoken) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "kubetoken"
}

func (*kubetoken) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = providerSchema()
}

func (*kubetoken) ValidateConfig(
	_ context.Context, req provider.ValidateConfigRequest, resp *provider.ValidateConfigResponse,
) {
	readSettings(newObject(req.Config.Raw, &resp.Diagnostics), host.ProcessEnvironment())
}

func (k *kubetoken) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	helm := checkRootModule(&resp.Diagnostics)
	o := newObject(req.Config.Raw, &resp.Diagnostics)
	s := readSettings(o, host.ProcessEnvironment())
	backend := &auth.Backend{Request: s.request, Worker: auth.Worker{Pool: &k.workers, Stderr: os.Stderr}}
	k.alias.Store(&alias{settings: s, backend: backend, helm: helm, open: map[string]*connection{}})
	resp.EphemeralResourceData = k.alias.Load()
	if !s.known() || resp.Diagnostics.HasError() {
		return
	}
	switch description, err := backend.Describe(ctx); {
	case err == nil:
		s.label, backend.Defaults = s.request.LabelFor(description.Cluster), description.Defaults
	// A worker that is slow to start is retried with the first request.
	case credential.KindOf(err) != credential.Unavailable:
		o.refuseOption(s.inputs, s.explain(err))
	}
}

func (k *kubetoken) close() {
	if a := k.alias.Load(); a != nil {
		a.closeAll()
	}
	k.workers.Close()
}

func (*kubetoken) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (k *kubetoken) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return clusterResource{&k.refreshed} }}
}

func (*kubetoken) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{func() ephemeral.EphemeralResource { return &connectionResource{} }}
}
