package block

import (
	"maps"
	"slices"
	"strings"
)

// ProviderSource is the kubetoken provider's address in required_providers.
const ProviderSource = "kubetoken/kubetoken"

// Attribute returns the kubetoken provider's name for a flag, given with or without its dashes.
func Attribute(flag string) string {
	return strings.ReplaceAll(strings.TrimPrefix(flag, "--"), "-", "_")
}

// Connection is one cluster's blocks for the kubetoken provider: a kubetoken_cluster, a provider block with an alias,
// and a kubetoken_connection.
type Connection struct {
	// Name labels both resources, and is the provider's alias. It must be an identifier.
	Name string
	// Cluster is a Source, a kubeconfig, or a host with its credential. It is kept in the state.
	Cluster                        Body
	Endpoint, ClusterID, DependsOn Expr
	// Comment goes at the end of the kubetoken_cluster.
	Comment string

	// Settings, such as timeout, and Env go into the provider block, which is not kept in the state.
	Settings Body
	Env      map[string]Expr
}

// Source is a source's object. Its items are named by Attribute, and a flag that can be repeated takes a list.
func Source(name string, attributes Body) Body {
	return Body{{Name: Attribute(name), Body: attributes, Object: true}}
}

// Resource renders the kubetoken_cluster. It has no provider argument: the aliased block refers to the resource, so
// selecting that block would be a cycle.
func (c Connection) Resource() string {
	return Body{{Name: `resource "kubetoken_cluster" ` + string(String(c.Name)), Body: slices.Concat(c.Cluster, Body{
		{Name: "cluster_endpoint", Value: c.Endpoint},
		{Name: "cluster_id", Value: c.ClusterID},
		{Name: "depends_on", Value: c.DependsOn},
		{Comment: c.Comment},
	})}}.String()
}

// String renders all three blocks.
func (c Connection) String() string {
	provider := slices.Concat(Body{
		{Name: "alias", Value: String(c.Name)}, {Name: "cluster", Value: Expr("kubetoken_cluster." + c.Name)},
	}, c.Settings, Body{Env(c.Env)})
	return c.Resource() + "\n" + Body{{Name: `provider "kubetoken"`, Body: provider}}.String() + "\n" +
		`ephemeral "kubetoken_connection" ` + string(String(c.Name)) + " { provider = kubetoken." + c.Name + " }\n"
}

// Reference is the ephemeral resource's address.
func (c Connection) Reference() Expr { return Expr("ephemeral.kubetoken_connection." + c.Name) }

// Through returns the settings with which a provider uses a kubetoken_connection.
func Through(connection Expr) (settings Body) {
	for _, name := range []string{"host", "cluster_ca_certificate", "token"} {
		settings = append(settings, Item{Name: name, Value: connection + Expr("."+name)})
	}
	return settings
}

// Requirement is a terraform block that requires the kubetoken provider.
func Requirement() Item {
	return Item{Name: "terraform", Body: Body{{Name: "required_providers", Body: Body{
		{Name: "kubetoken", Value: "{ source = " + String(ProviderSource) + " }"},
	}}}}
}

// Whole renders all that a new folder needs: the requirement, c, and the kubernetes and helm 3 providers.
// Those two providers get an alias unless it is empty.
func (c Connection) Whole(alias string) string {
	return strings.Join([]string{
		"# A module has one required_providers block. If yours has one already, move this entry there.\n" +
			Body{Requirement()}.String(),
		c.String(),
		Provider{Name: "kubernetes", Alias: alias, Settings: Through(c.Reference())}.String(),
		Provider{Name: "helm", Alias: alias, Settings: Body{{Name: "kubernetes", Value: c.Reference()}}}.String(),
	}, "\n")
}

// Identifier turns a cluster's name into a block's label.
func Identifier(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	if Key(name) != name {
		return "cluster_" + name
	}
	return name
}

// Env is an env attribute, with the variables in order.
func Env(variables map[string]Expr) Item {
	env := Item{Name: "env", Object: true}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env.Body = append(env.Body, Item{Name: Key(name), Value: variables[name]})
	}
	return env
}
