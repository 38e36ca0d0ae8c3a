package fix

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// fixSetup fixes a use of the kubetoken provider.
func (p *planner) fixSetup(s *check.Setup) *draft {
	faults := slices.Clone(s.Faults)
	awaited, _ := s.Ephemeral.Get("depends_on").Elements()
	for i := range faults {
		if faults[i].Kind == check.ConnectionDeferred && len(awaited) > 0 {
			faults[i].Step = ""
		}
	}
	d := p.newDraft(s.Ephemeral.In, s.Ephemeral, faults)
	if s.Ephemeral.In.ProviderSource(s.Ephemeral.ProviderRef().Name) == "" {
		d.requireProvider()
	}
	if s.Input.Absent() {
		return d
	}
	if s.Call != nil {
		d.fixSource(s)
	}
	if s.Faults.Has(check.NotPinned, check.UnknownDuringPlan, check.MissingDependency) || len(awaited) > 0 {
		d.fixResource(s, awaited)
	}
	return d
}

// fixSource gives the source the values that the cluster's and the cloud provider's blocks have.
func (d *draft) fixSource(s *check.Setup) {
	l := d.newLogin(s.Call.Source())
	l.suggestIdentity(s.Faults)
	for _, fault := range s.Faults {
		if flag := fault.Wanted.Flag; fault.Kind == check.SourceMismatch {
			if s.Call.Has(flag) || (s.Cluster.Absent() && flag == "region") {
				d.leave("Check which %s is right.", block.Attribute(flag))
			}
			l.setFlag(flag, d.copy(fault.Wanted.Value, flag))
		}
	}
	attributes, _ := l.attributes()
	if d.set(s.Input.Resolve(), attributes...); s.Owner != s.Block {
		d.checkResource(block.Connection{Cluster: block.Source(l.source, attributes)})
	}
	if len(l.env) > 0 {
		d.leave("Repeat the cloud provider's credentials in the kubetoken provider's env, as %s.",
			strings.Join(slices.Sorted(maps.Keys(l.env)), ", "))
	}
}

// fixResource gives the cluster its cluster_endpoint and depends_on. If the cluster is created here, both belong in a
// kubetoken_cluster, which is added if there is none.
func (d *draft) fixResource(s *check.Setup, awaited []config.Term) {
	c := block.Connection{Endpoint: d.addressOf(s.Cluster)}
	if old := config.FirstSet(s.Block.Get("cluster_endpoint"), s.Owner.Get("cluster_endpoint")); !old.Absent() {
		c.Endpoint = d.copy(old, "cluster-endpoint")
	} else if s.Faults.Has(check.NotPinned) {
		c.Endpoint = cmp.Or(c.Endpoint, blank("cluster-endpoint"))
	}
	written, _ := s.Owner.Get("depends_on").Elements()
	c.DependsOn = dependsOn(append(written, awaited...), check.Prerequisites(d.cfg, s.Cluster, d.in))
	endpoint := block.Item{Name: "cluster_endpoint", Value: c.Endpoint}
	d.set(s.Ephemeral, block.Item{Name: "depends_on"})
	switch {
	case s.Owner != s.Block:
		d.checkResource(c)
		d.set(s.Owner, endpoint, block.Item{Name: "depends_on", Value: c.DependsOn})
		d.set(s.Block, block.Item{Name: "cluster_endpoint"})
		return
	case c.DependsOn == "" && d.in.Expression(string(c.Endpoint)).Unknown().Absent() && s.Input.Unknown().Absent():
		d.set(s.Block, endpoint)
		return
	}
	input := itemAfter(s.Input.Node, d.changes)
	if s.Input.HasFields() {
		input = block.Item{Name: input.Name, Body: fieldsAfter(s.Input.Node, d.changes), Object: true}
		d.changes = slices.DeleteFunc(d.changes, func(c change) bool { return c.parent == s.Input })
	} else if made := s.Input.Unknown().Term; c.Endpoint == "" && !made.Absent() && made.Name == config.Managed {
		c.ClusterID = d.attributeOf(made, "id")
	}
	if !d.canCopy(s.Input) || s.Block.Field("for_each") != nil || (s.Call != nil && !s.Input.HasFields()) {
		d.leave("Check that %s means the same in the kubetoken_cluster, and holds no secret.", s.Input.Name)
	}
	c.Cluster = block.Body{input}
	d.checkResource(c)
	// Each connection gets a resource of its own, even if two have the same inputs.
	c.Name = s.Ephemeral.Labels[1]
	c.Name = d.label(c, s.Ephemeral)
	d.add(c.Resource())
	d.set(s.Block, block.Item{Name: input.Name}, block.Item{Name: "cluster_endpoint"})
	// The resource belongs to the default provider block, so the block that refers to the resource needs an alias.
	if s.Block.Field("alias") == nil {
		d.checkOtherConnections(s)
		d.set(s.Block, block.Item{Name: "alias", Value: block.String(c.Name)})
		d.set(s.Ephemeral, block.Item{Name: "provider", Value: block.Expr(s.Block.Labels[0] + "." + c.Name)})
	}
	d.set(s.Block, block.Item{Name: "cluster", Value: block.Expr(config.Cluster + "." + c.Name)})
}

// checkOtherConnections makes the fix manual if more than one connection uses the block that is to get an alias.
func (d *draft) checkOtherConnections(s *check.Setup) {
	for _, m := range d.cfg.Modules {
		for _, other := range m.Blocks(config.Ephemeral) {
			if other != s.Ephemeral && other.Provider() == s.Block {
				d.leave("%s uses the same provider block. Select the new alias there too.", other.Title())
			}
		}
	}
}
