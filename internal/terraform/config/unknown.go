package config

// Unknown returns the origin that leaves the value unknown in some plans, or an absent term.
func (t Term) Unknown() Origin {
	if t.Absent() || t.In.config == nil {
		return Origin{}
	}
	c := t.In.config
	if c.unknowns == nil {
		c.unknowns = newSearch(func(o Origin) bool {
			if o.IsRead() {
				return o.Deferral().Reason != ""
			}
			argument, _ := o.Argument()
			return argument.Absent()
		})
	}
	return c.unknowns.from(t)
}

// WaitsForCluster is true for a value that is unknown while the cluster is to be created or replaced.
func (t Term) WaitsForCluster() bool {
	return !t.Trace(func(o Origin) bool {
		argument, _ := o.Argument()
		return (o.MakesCluster() && argument.Absent()) ||
			(o.Name == Data && o.ConcernsCluster() && o.Deferral().Reason != "")
	}).Absent()
}

// Deferral is why some plans cannot read a data source or open an ephemeral resource. It is zero if all can.
type Deferral struct {
	// Reason completes "because".
	Reason string
	// Cause is the managed resource or module call that is waited for.
	Cause Term
	// Fails is true if the first plan does not defer the read, but fails because the cluster does not exist yet.
	Fails bool
}

// Cause is the managed resource or module call that an Unknown origin waits for.
func (o Origin) Cause() Term {
	if !o.Absent() && o.IsRead() {
		return o.Deferral().Cause
	}
	return o.Term
}

// Deferral says why some plans cannot read this data source, or open this ephemeral resource.
func (t Term) Deferral() Deferral {
	c := t.In.config
	found, seen := c.deferrals[t]
	if seen {
		return found
	}
	if c.depth++; c.depth > longestChain {
		t.skipTooComplex()
	} else {
		// This ends a cycle.
		c.deferrals[t] = Deferral{}
		found = t.findDeferral()
		c.deferrals[t] = found
	}
	c.depth--
	return found
}

func (t Term) findDeferral() Deferral {
	if on := t.waitsFor(); !on.Absent() {
		return Deferral{Reason: "its depends_on names " + on.Title(), Cause: on.Cause()}
	}
	for call := t.In.Caller(); !call.Absent(); call = call.In.Caller() {
		if on := call.waitsFor(); !on.Absent() {
			return Deferral{Reason: "the depends_on of " + call.Title() + " names " + on.Title(), Cause: on.Cause()}
		}
	}
	for _, field := range t.Fields {
		if field.Name == "depends_on" || field.Name == "provider" || field.Name == "lifecycle" {
			continue
		}
		argument := t.Beside(field)
		if found := argument.Unknown(); !found.Absent() {
			return Deferral{Reason: "its " + field.Name + " comes from " + found.Title(), Cause: found.Cause()}
		}
		// Terraform treats a direct reference as depends_on, even to an attribute that it knows.
		for _, traversal := range field.references() {
			if block, _ := t.In.Instance(Steps(traversal)); !block.Absent() && block.Name == Managed {
				return Deferral{Reason: "its " + field.Name + " refers to " + block.Title(), Cause: block}
			}
		}
		made := argument.Trace(func(o Origin) bool { return o.MakesCluster() && o.Type() == t.Type() })
		if !made.Absent() {
			return Deferral{
				Reason: "it looks up the cluster that " + made.Title() + " creates, which at first does not exist",
				Cause:  made.Term, Fails: true,
			}
		}
	}
	// A condition makes the block wait for all that comes before it, even by way of its provider.
	if condition := t.Condition(); !condition.Absent() {
		if on := t.nearestManaged(); !on.Absent() {
			return Deferral{Reason: "its " + condition.Name + " makes it wait for " + on.Title(), Cause: on}
		}
	}
	return Deferral{}
}

// Condition returns a block's first precondition or postcondition, or an absent term.
func (t Term) Condition() Term {
	lifecycle := t.Get("lifecycle")
	for _, field := range lifecycle.Children() {
		if field.Name == "precondition" || field.Name == "postcondition" {
			return lifecycle.Beside(field)
		}
	}
	return Term{}
}

// waitsFor returns the first item of depends_on that can have a change pending.
func (t Term) waitsFor() Origin {
	dependencies := t.Field("depends_on")
	if dependencies == nil {
		return Origin{}
	}
	for _, item := range dependencies.Items {
		switch block, _ := t.In.Instance(item.Address()); {
		case block.Absent():
		case block.Name == Managed, block.Name == ModuleCall && block.Child().managesAnything(),
			block.Name == Data && block.Deferral().Reason != "":
			return Origin{Term: block}
		}
	}
	return Origin{}
}
