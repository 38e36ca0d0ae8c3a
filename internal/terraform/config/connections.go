package config

import "fmt"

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

// UnsafeConnections checks each kubetoken_connection that a provider block uses.
func (c *Config) UnsafeConnections() (found []UnsafeConnection) {
	checked, throughOutput := map[Term]bool{}, map[Term]bool{}
	for _, m := range c.Modules {
		for _, provider := range m.Blocks("provider") {
			connection := provider.TraceTo(Connection).Term
			if connection.Absent() {
				continue
			}
			if !checked[connection] && connection.Deferral().Reason != "" {
				found = append(found, deferredConnection(connection))
			}
			if checked[connection] = true; !connection.In.Holds(m) && !throughOutput[connection] {
				throughOutput[connection] = true
				found = append(found, UnsafeConnection{
					Connection: connection, At: provider, ThroughOutput: true,
					Problem: fmt.Sprintf("The %s provider gets %s through a module's output. OpenTofu closes such a "+
						"connection before the provider uses it, and the helm provider then removes its releases "+
						"from the state.", provider.ProviderRef(), connection.Title()),
					Fix: "Move the ephemeral resource into the module that has the provider blocks, or into a " +
						"module that calls it. A local or a module's variable can pass a connection on safely.",
				})
			}
		}
	}
	return found
}

func deferredConnection(connection Term) UnsafeConnection {
	fix := "Move the ephemeral resource out of the module that has depends_on, or move that depends_on to the " +
		"kubetoken_cluster."
	switch condition := connection.Condition(); {
	case !connection.waitsFor().Absent():
		fix = "Move depends_on from the ephemeral resource to the kubetoken_cluster."
	case !condition.Absent():
		fix = fmt.Sprintf("Remove the %s (%s), or move it to a resource.", condition.Name, Place(condition.Whole))
	case connection.Repeats():
		fix = "Make the ephemeral resource's count or for_each independent of all resources."
	}
	return UnsafeConnection{
		Connection: connection, At: connection, Fix: fix,
		Problem: fmt.Sprintf("OpenTofu does not open %s in some plans, because %s. The providers then have no host, "+
			"and the helm provider removes its releases from the state.",
			connection.Title(), connection.Deferral().Reason),
	}
}
