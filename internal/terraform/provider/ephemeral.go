package provider

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"

	"github.com/kubetoken/kubetoken/internal/proxy"
)

// connectionResource is ephemeral "kubetoken_connection". The framework makes one for each call.
type connectionResource struct {
	settings *settings
	open     *openConnections
}

// connectionResult has the names, and no others, that helm's `kubernetes` attribute takes.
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
			"host":                   schema.StringAttribute{Computed: true, Description: "its URL, on loopback"},
			"cluster_ca_certificate": schema.StringAttribute{Computed: true, Description: "its CA, in PEM"},
			"token": schema.StringAttribute{
				Computed: true, Sensitive: true, Description: "a token that only this proxy accepts",
			},
		},
	}
}

func (r *connectionResource) Configure(
	_ context.Context, req ephemeral.ConfigureRequest, _ *ephemeral.ConfigureResponse,
) {
	r.settings, _ = req.ProviderData.(*settings)
}

func (r *connectionResource) Open(ctx context.Context, _ ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	c, err := r.connect(ctx, &resp.Diagnostics)
	if err != nil {
		resp.Diagnostics.AddError(summary(err), detail(err))
		return
	}
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, handleKey, r.open.add(c))...)
	resp.Diagnostics.Append(resp.Result.Set(ctx, connectionResult{c.URL, string(c.CA), c.Token})...)
}

func (r *connectionResource) connect(ctx context.Context, diags *diag.Diagnostics) (*connection, error) {
	s := r.settings
	if s == nil {
		return nil, errors.New("the provider is not configured")
	}
	if err := s.unusable(); err != nil {
		if s.call != nil && !s.pending {
			diags.AddWarning(summary(err), detail(err))
		}
		return openConnection(s, proxy.Failing{Err: err})
	}
	backend, err := newBackend(s)
	if err != nil {
		return nil, err
	}
	c, err := openConnection(s, backend)
	if err != nil || s.pending {
		return c, err
	}
	switch err := c.check(ctx); {
	case errors.Is(err, proxy.ErrWrongCluster):
		return nil, errors.Join(err, c.close())
	case errors.Is(err, proxy.ErrDeleted):
		diags.AddWarning(summary(err), detail(err))
	case err != nil:
		// It cannot be an error, since this very run may create the cluster or grant the access. It must be said
		// now, since Helm cannot: an install takes the placeholder for a release of the same name.
		diags.AddWarning(summary(err), paragraphs(detail(err),
			"If this run creates the cluster or grants the access, nothing is wrong: requests wait for it for "+
				s.timeout.String()+`. If not, this is the cause of the errors that follow, Helm's "cannot re-use `+
				`a name that is still in use" among them.`))
	}
	return c, nil
}

func (r *connectionResource) Close(ctx context.Context, req ephemeral.CloseRequest, resp *ephemeral.CloseResponse) {
	handle, diags := req.Private.GetKey(ctx, handleKey)
	resp.Diagnostics.Append(diags...)
	if c := r.open.take(handle); c != nil {
		if err := c.close(); err != nil {
			resp.Diagnostics.AddError(summary(err), paragraphs(detail(err),
				"A request to the cluster failed. Some providers take that to mean that an object is gone, "+
					"so this run is stopped."))
		}
	}
}

func paragraphs(first, second string) string { return strings.TrimSpace(first + "\n\n" + second) }

// openConnections are those of one provider block, by handles that are JSON.
type openConnections struct {
	mu       sync.Mutex
	byHandle map[string]*connection
}

func (o *openConnections) add(c *connection) (handle []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := strconv.Quote(rand.Text())
	o.byHandle[key] = c
	return []byte(key)
}

func (o *openConnections) take(handle []byte) *connection {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer delete(o.byHandle, string(handle))
	return o.byHandle[string(handle)]
}
