package provider

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strconv"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// connectionResource is ephemeral "kubetoken_connection". The framework makes one for each call.
type connectionResource struct{ alias *alias }

// connectionResult has only names that helm's `kubernetes` attribute takes.
type connectionResult struct {
	Host  string `tfsdk:"host"`
	CA    string `tfsdk:"cluster_ca_certificate"`
	Token string `tfsdk:"token"`
}

// handleKey is where Terraform keeps a connection's handle between Open and Close.
const handleKey = "handle"

func (*connectionResource) Metadata(_ context.Context, _ ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = "kubetoken_connection"
}

func (*connectionResource) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "A proxy to the provider block's cluster, for as long as the run lasts. Give it no depends_on.",
		Attributes: map[string]schema.Attribute{
			"host": schema.StringAttribute{
				Computed:    true,
				Description: "the proxy's URL, on loopback",
			},
			"cluster_ca_certificate": schema.StringAttribute{Computed: true, Description: "the proxy's CA, in PEM"},
			"token": schema.StringAttribute{
				Computed: true, Sensitive: true, Description: "a token that only this proxy accepts",
			},
		},
	}
}

func (r *connectionResource) Configure(
	_ context.Context, req ephemeral.ConfigureRequest, _ *ephemeral.ConfigureResponse,
) {
	r.alias, _ = req.ProviderData.(*alias)
}

func (r *connectionResource) Open(ctx context.Context, _ ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	if r.alias == nil {
		resp.Diagnostics.AddError("kubetoken: the provider is not configured", "")
		return
	}
	c, err := r.alias.connect(ctx, &resp.Diagnostics)
	if err != nil {
		resp.Diagnostics.AddError(summary(err), detail(err))
		return
	}
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, handleKey, r.alias.add(c))...)
	resp.Diagnostics.Append(resp.Result.Set(ctx, connectionResult{c.URL, string(c.CA), c.Token})...)
}

func (r *connectionResource) Close(ctx context.Context, req ephemeral.CloseRequest, resp *ephemeral.CloseResponse) {
	handle, diags := req.Private.GetKey(ctx, handleKey)
	if resp.Diagnostics.Append(diags...); r.alias != nil {
		r.alias.close(string(handle), &resp.Diagnostics)
	}
}

// alias is a configured provider block and its connections.
type alias struct {
	*settings
	backend *auth.Backend
	helm    helmUse

	mu sync.Mutex
	// open is keyed by handles, which are JSON.
	open map[string]*connection
	// wrote is true once a connection that wrote to the cluster has closed.
	wrote bool
}

func (a *alias) connect(ctx context.Context, diags *diag.Diagnostics) (*connection, error) {
	unusable := a.unusable()
	c, err := openConnection(a.settings, a.backend, unusable)
	if err != nil {
		return nil, err
	}
	// The connection would see no failed request, and the helm provider would remove its releases from the state.
	if err := config.CheckKubeVariables(c.URL, string(c.CA), c.Token, os.Getenv); err != nil {
		return nil, errors.Join(err, c.close())
	}
	if !a.known() || a.pending {
		return c, nil
	}
	if unusable != nil {
		diags.AddWarning(summary(unusable), detail(unusable))
		return c, nil
	}
	// Open waits for the check only if its result is needed before the first request: for Helm's warning below, for a
	// changed endpoint, or for a new bastion. Otherwise the check runs while the other providers start.
	if !a.helm.possible && !a.moving && !a.request.HasTunnel() {
		c.checked = make(chan error, 1)
		go func() { c.checked <- c.check(context.WithoutCancel(ctx), a) }()
		return c, nil
	}
	switch err := c.check(ctx, a); {
	case errors.Is(err, proxy.ErrWrongCluster):
		return nil, errors.Join(err, c.close())
	case a.leavesLiveCluster(c):
		return nil, errors.Join(a.oldClusterAnswers(), c.close())
	case err != nil && !errors.Is(err, proxy.ErrDeleted):
		// This is only a warning, because the run may create the cluster or grant the access. It cannot wait for
		// Close, which Terraform skips after a failed install, and Helm's own error does not give the cause.
		diags.AddWarning(summary(err), paragraphs(detail(err),
			"Ignore this warning if the run succeeds, as when it creates the cluster or grants the access. Otherwise "+
				`it causes the errors that follow, such as Helm's "cannot re-use a name that is still in use".`))
	}
	return c, nil
}

// leavesLiveCluster reports whether this plan would refresh the old cluster's contents against another cluster, and so
// remove them from the state while they exist. That happens if a data source reads the wrong account.
func (a *alias) leavesLiveCluster(c *connection) bool {
	if !a.moving || a.Endpoint == "" || a.old.Endpoint == "" || proxy.SameEndpoint(a.Endpoint, a.old.Endpoint) ||
		c.hasAddress(a.old.Endpoint) {
		return false
	}
	// A private cluster does not answer through another cluster's bastion, even if it is running.
	return a.old.Proxy != "" && a.old.Proxy != a.Proxy || !c.proxy.IsSilent(a.old.Endpoint)
}

func (a *alias) add(c *connection) (handle []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := strconv.Quote(rand.Text())
	a.open[key] = c
	return []byte(key)
}

func (a *alias) close(handle string, diags *diag.Diagnostics) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.open[handle]
	if c == nil {
		return
	}
	delete(a.open, handle)
	var checked error
	if c.checked != nil {
		checked = <-c.checked
	}
	err := c.close()
	switch a.wrote = a.wrote || c.proxy.Wrote(); {
	case err != nil:
		diags.AddError(summary(err), paragraphs(detail(err),
			"A request to the cluster failed. Some providers take that to mean that an object is gone, "+
				"so this run is stopped."))
	case errors.Is(checked, proxy.ErrWrongCluster):
		diags.AddError(summary(checked), detail(checked))
	case a.replaced && !a.wrote && len(a.open) == 0 && (a.old.ID != a.ID || !c.hasAddress(a.old.Endpoint)):
		diags.AddError(summary(a.leftEmpty()), detail(a.leftEmpty()))
	case c.proxy.Deleted() != nil:
		diags.AddWarning(summary(c.proxy.Deleted()), "Its contents are removed from the state.")
	case checked != nil && !c.proxy.Served():
		diags.AddWarning(summary(checked), detail(checked))
	case a.pending && !a.remembered && c.proxy.Served():
		diags.AddWarning("kubetoken: this plan may replace the cluster "+a.label,
			"A new cluster starts empty, and this plan was made against the old cluster. Apply a second time to "+
				"fill the new cluster. If a kubetoken_cluster has the source and cluster_endpoint, kubetoken can "+
				"tell when that is needed.")
	}
}

// closeAll removes what the connections left on disk. Terraform does not close them after a resource has failed.
func (a *alias) closeAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range a.open {
		c.Close()
	}
	clear(a.open)
}
