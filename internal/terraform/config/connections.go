package config

import (
	"fmt"
	"slices"
)

// Connections returns each kubetoken_connection whose values may reach a block or a value, whatever the variables are.
// It follows all the ways that an ephemeral value can take, so it may return too many, but never too few.
func (t Term) Connections() []Term {
	found, _ := t.connections()
	return found
}

// connections also returns the modules' outputs that the value passes through.
func (t Term) connections() (found, outputs []Term) {
	seen := map[visit]bool{}
	for pending := []Term{t}; len(pending) > 0; pending = pending[1:] {
		next := pending[0]
		if next.Absent() || !next.isNew(seen) {
			continue
		}
		for _, traversal := range next.references() {
			path := Steps(traversal)
			block, _ := next.In.Referent(path)
			before := len(pending)
			switch definition := next.In.definition(path); {
			case !definition.Absent():
				pending = append(pending, definition)
			case block.Absent() || slices.Contains(found, block):
			case block.Type() == Connection:
				found = append(found, block)
			case block.Child() != nil:
				pending = append(pending, block.Child().Blocks("output")...)
			case block.Name == Ephemeral:
				pending = append(pending, block)
			}
			if path[0] == ModuleCall {
				outputs = append(outputs, pending[before:]...)
			}
		}
	}
	return found, outputs
}

// UnsafeConnection is a use of a kubetoken_connection that OpenTofu can leave unopened, or close too early.
// The providers then have no working host, and the helm provider removes its releases from the state.
type UnsafeConnection struct {
	// Connection is the ephemeral resource, and At is the block to change.
	Connection, At Term
	// ThroughOutput is true if a module's output passes the connection on. Otherwise the connection can be deferred.
	ThroughOutput bool
	// Problem and Fix are whole sentences. They quote no value.
	Problem, Fix string
}

// UnsafeConnections checks each kubetoken_connection that a provider block may use.
func (c *Config) UnsafeConnections() (found []UnsafeConnection) {
	checked, throughOutput := map[Term]bool{}, map[Term]bool{}
	for _, m := range c.Modules {
		for _, provider := range m.Blocks("provider") {
			connections, outputs := provider.connections()
			for _, connection := range connections {
				passesItOn := func(output Term) bool { return slices.Contains(output.Connections(), connection) }
				if !checked[connection] {
					found = append(found, connection.checkNotDeferred()...)
				}
				if checked[connection] = true; throughOutput[connection] || !slices.ContainsFunc(outputs, passesItOn) {
					continue
				}
				throughOutput[connection] = true
				found = append(found, UnsafeConnection{
					Connection: connection, At: provider, ThroughOutput: true,
					Problem: fmt.Sprintf("The %s provider gets %s through a module's output. OpenTofu closes such a "+
						"connection before the provider uses it, and the helm provider then removes its releases "+
						"from the state.", provider.ProviderRef(), connection.Title()),
					Fix: "Declare the connection in the module that has the provider blocks, or in a module that " +
						"calls it, and use no output for it. A local or a module's variable can pass it on safely.",
				})
			}
		}
	}
	return found
}

// checkNotDeferred refuses a connection that waits for a managed resource, except through its provider block.
// A condition makes the connection wait for that block's resources too.
func (t Term) checkNotDeferred() []UnsafeConnection {
	condition := t.Condition()
	repetition := []Term{t.Get("count"), t.Get("for_each"), t.Get("lifecycle").Get("enabled")}
	for _, cause := range []struct {
		terms []Term
		fix   string
	}{
		{nil, "Move the ephemeral resource out of the module that waits, or move that module's depends_on to the " +
			"kubetoken_cluster."},
		{[]Term{t.Get("depends_on")}, "Move depends_on from the ephemeral resource to the kubetoken_cluster."},
		{repetition, "Make the ephemeral resource's count or for_each independent of all resources."},
		{[]Term{t}, "Remove the precondition or postcondition, or move it to a resource."},
	} {
		if slices.Contains(cause.terms, t) && condition.Absent() {
			break
		}
		if awaited := t.In.Dependencies(cause.terms...).Without(Dependencies{}); len(awaited) > 0 {
			return []UnsafeConnection{{
				Connection: t, At: t, Fix: cause.fix,
				Problem: fmt.Sprintf("OpenTofu does not open %s in some plans, because it waits for %s. The providers "+
					"then have no host, and the helm provider removes its releases from the state.",
					t.Title(), awaited[0].Title()),
			}}
		}
	}
	return nil
}
