package fix

import (
	"cmp"
	"slices"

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

// fixSource corrects the attributes of the source's object.
func (d *draft) fixSource(s *check.Setup) {
	l, object := d.newLogin(s.Call.Source()), s.Input.Resolve()
	for _, fault := range s.Faults {
		switch {
		case fault.Kind == check.BadArgument && fault.Step == "":
			d.set(object, block.Item{Name: fault.Value.Name},
				block.Item{Name: fault.Right, Value: d.copy(fault.Value, fault.Right)})
			if object.Field(fault.Right) != nil {
				d.leave("%s is set already. Keep the value that you mean.", fault.Right)
			}
		case fault.Kind == check.RoleNotAssumed, fault.Kind == check.ProfileNotPassed:
			l.copyIdentity(fault.Origin.Term)
		case fault.Kind == check.SourceMismatch:
			if s.Call.Has(fault.Right) || (s.Cluster.Absent() && fault.Right == "region") {
				d.leave("Check which %s is right.", block.Attribute(fault.Right))
			}
			l.setFlag(fault.Right, d.copy(fault.Origin.Term, fault.Right))
		}
	}
	attributes, _ := l.attributes()
	if d.set(object, attributes...); s.Owner != s.Block {
		d.checkResource(block.Connection{Cluster: block.Source(l.source, attributes)})
	}
	switch env := s.Block.Get("env"); {
	case len(l.env) == 0:
	case env.Absent():
		d.set(s.Block, block.Env(l.env))
	case env.Resolve().HasFields():
		d.set(env.Resolve(), block.Env(l.env).Body...)
	default:
		d.leave("Add the cloud provider's credentials to env (%s).", config.Place(env.Whole))
	}
}

// fixResource gives the cluster its cluster_endpoint and depends_on. If the cluster is created here, both belong in a
// kubetoken_cluster, which is added if there is none.
func (d *draft) fixResource(s *check.Setup, awaited []config.Term) {
	written := config.FirstSet(s.Block.Get("cluster_endpoint"), s.Owner.Get("cluster_endpoint"))
	c := block.Connection{Endpoint: d.addressOf(s.Cluster)}
	if !written.Absent() {
		c.Endpoint = d.copy(written, "cluster-endpoint")
	} else if s.Faults.Has(check.NotPinned) {
		c.Endpoint = cmp.Or(c.Endpoint, blank("cluster-endpoint"))
	}
	targets := check.Prerequisites(d.cfg, s.Cluster, d.in)
	for _, item := range awaited {
		if target, _ := d.in.Referent(item.Address()); !target.Absent() {
			targets = append(targets, target)
		}
	}
	endpoint := block.Item{Name: "cluster_endpoint", Value: c.Endpoint}
	d.set(s.Ephemeral, block.Item{Name: "depends_on"})
	switch {
	case s.Owner != s.Block:
		d.checkResource(c)
		d.set(s.Owner, endpoint, dependsOn(s.Owner, targets))
		d.set(s.Block, block.Item{Name: "cluster_endpoint"})
		return
	case len(targets) == 0 && d.in.Expression(string(c.Endpoint)).Unknown().Absent() && s.Input.Unknown().Absent():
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
	c.Cluster, c.DependsOn = block.Body{input}, dependsOn(config.Term{}, targets).Value
	d.checkResource(c)
	// Each connection gets a resource of its own, even if two have the same inputs.
	c.Name = s.Ephemeral.Labels[1]
	c.Name = d.label(c, s.Ephemeral)
	d.add(c.Resource())
	d.set(s.Block, block.Item{Name: input.Name}, block.Item{Name: "cluster_endpoint"})
	// The resource belongs to the default provider block, so the block that refers to the resource needs an alias.
	if s.Block.Field("alias") == nil {
		d.set(s.Block, block.Item{Name: "alias", Value: block.String(c.Name)})
		d.set(s.Ephemeral, block.Item{Name: "provider", Value: block.Expr(s.Block.Labels[0] + "." + c.Name)})
	}
	d.set(s.Block, block.Item{Name: "cluster", Value: block.Expr(config.Cluster + "." + c.Name)})
}
