package fix

import (
	"cmp"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// fixSetup fixes a use of the kubetoken provider.
func (d *draft) fixSetup(s *check.Setup) {
	if s.Ephemeral.In.ProviderSource(s.Ephemeral.ProviderRef().Name) == "" {
		d.requireProvider()
	}
	if s.Call != nil {
		l := d.newLogin(s.Call.Source())
		l.suggest()
		d.set(s.Input.Resolve(), l.connection().Cluster[0].Body...)
		if len(l.env) > 0 {
			d.leave("Repeat the cloud provider's credentials in the kubetoken provider's env.")
		}
	}
	if !s.Input.Absent() && d.faults.Has(check.NotPinned, check.UnknownDuringPlan, check.MissingDependency,
		check.ConnectionDeferred) {
		d.fixResource(s)
	}
}

// fixResource gives the cluster its cluster_endpoint and depends_on. If the cluster is created here, both belong in a
// kubetoken_cluster, which is added if there is none.
func (d *draft) fixResource(s *check.Setup) {
	c := block.Connection{Endpoint: d.addressOf(s.Cluster)}
	if !s.Endpoint.Absent() {
		c.Endpoint = d.copy(s.Endpoint, "cluster-endpoint")
	} else if d.faults.Has(check.NotPinned) {
		c.Endpoint = cmp.Or(c.Endpoint, blank("cluster-endpoint"))
	}
	var awaited []block.Expr
	for _, owner := range []config.Term{s.Owner, s.Ephemeral} {
		written, _ := owner.Get("depends_on").Elements()
		for _, item := range written {
			awaited = appendNew(awaited, block.Expr(withoutComments(item.Text())))
		}
	}
	for _, t := range d.prerequisites(s.Cluster, s.Users) {
		awaited = appendNew(awaited, block.Expr(t.Reference()))
	}
	if len(awaited) > 0 {
		c.DependsOn = block.List(awaited...)
	}
	endpoint := block.Item{Name: "cluster_endpoint", Value: c.Endpoint}
	d.set(s.Ephemeral, block.Item{Name: "depends_on"})
	switch {
	case s.Owner != s.Block:
		d.set(s.Owner, endpoint, block.Item{Name: "depends_on", Value: c.DependsOn})
	case c.DependsOn == "" && d.in.Expression(string(c.Endpoint)).Unknown().Absent() && s.Input.Unknown().Absent():
		d.set(s.Block, endpoint)
		return
	default:
		if c.Cluster = (block.Body{itemAfter(s.Input.Node, d.changes)}); c.Endpoint == "" {
			c.ClusterID = d.idOf(s.Input)
		}
		d.moveToResource(s, c)
	}
	d.checkResource(c)
	d.set(s.Block, block.Item{Name: "cluster_endpoint"})
}

// moveToResource adds a kubetoken_cluster, and has the provider block refer to it.
func (d *draft) moveToResource(s *check.Setup, c block.Connection) {
	if !d.canCopy(s.Input) || s.Block.Field("for_each") != nil || (s.Call != nil && !s.Input.HasFields()) {
		d.cannotKeep(s.Input)
	}
	for _, m := range d.cfg.Modules {
		for _, other := range m.Blocks(config.Ephemeral) {
			if other != s.Ephemeral && other.Provider() == s.Block {
				d.leave("%s uses the same provider block. Select the block's alias there too.", other.Title())
			}
		}
	}
	// Each connection gets a resource of its own, even if two have the same inputs.
	c.Name = s.Ephemeral.Labels[1]
	c.Name = d.label(c, s.Ephemeral)
	d.additions = append(d.additions, c.Resource())
	// The resource belongs to the default provider block, so the block that refers to the resource needs an alias.
	if s.Block.Field("alias") == nil {
		d.set(s.Block, block.Item{Name: "alias", Value: block.String(c.Name)})
		d.set(s.Ephemeral, block.Item{Name: "provider", Value: block.Expr(s.Block.Labels[0] + "." + c.Name)})
	}
	d.set(s.Block, block.Item{Name: s.Input.Name})
	d.set(s.Block, block.Item{Name: "cluster", Value: block.Expr(config.Cluster + "." + c.Name)})
}
