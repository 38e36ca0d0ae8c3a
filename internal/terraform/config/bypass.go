package config

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Bypass is a part of a helm provider block that can keep the provider from using its kubetoken_connection.
type Bypass struct {
	// At is the part to change.
	At Term
	// Problem and Fix are whole sentences. They quote no value.
	Problem, Fix string
}

var connectionAttributes = []string{"host", "cluster_ca_certificate", "token"}

// BypassingSettings takes the settings of a provider block that uses a kubetoken_connection.
// It is for the providers that report a failure, so it returns only the settings that are known to do harm.
func BypassingSettings(settings Term) (names []string) {
	for _, name := range []string{"insecure", "proxy_url", "tls_server_name", "username", "password"} {
		if value := settings.Get(name); value.IsTrue() || (name != "insecure" && value.Beginning() != "") {
			names = append(names, name)
		}
	}
	return names
}

// HelmProviders returns the helm provider blocks of all modules.
func (c *Config) HelmProviders() (found []Term) {
	for _, m := range c.Modules {
		for _, provider := range m.Blocks("provider") {
			if m.ProviderType(provider.Labels[0]) == "helm" {
				found = append(found, provider)
			}
		}
	}
	return found
}

// HelmBypasses checks a helm provider block, because that provider does not report that it cannot connect. A block
// that uses a connection must have that connection's three attributes and nothing else. A variable's value does not
// count, because -var can change it.
func (t Term) HelmBypasses() (found []Bypass) {
	for _, settings := range t.helmSettings() {
		found = append(found, settings.bypasses()...)
	}
	return found
}

// helmSettings returns the values that a helm provider block's `kubernetes` can have.
func (t Term) helmSettings() []Term {
	if sections, ok := t.Sections("kubernetes"); ok {
		return sections
	}
	return t.Get("kubernetes").Choices()
}

func (t Term) bypasses() (found []Bypass) {
	parts, connection := t.mergedParts(), t.connectionOfSettings()
	if connection.Absent() {
		return nil
	}
	add := func(at Term, problem, fix string) { found = append(found, Bypass{at, problem, fix}) }
	fix := "Take host, cluster_ca_certificate and token from " + connection.Title() + ", and set nothing else."
	missing := slices.Clone(connectionAttributes)
	for _, part := range parts {
		if !part.HasFields() {
			missing = nil
			if whole := part.TraceTo(
				Connection,
			); whole.Term != connection || len(whole.Path) > 0 ||
				part.Calls("merge") {
				add(part, "These settings are computed, so they could keep the helm provider from using the "+
					"connection.", fix)
			}
			continue
		}
		for _, field := range part.Fields {
			name, value := field.Setting(), part.Beside(field)
			missing = slices.DeleteFunc(missing, func(wanted string) bool { return wanted == name })
			switch own := slices.Contains(connectionAttributes, name); {
			case own && value.connection() != connection:
				add(value, name+" does not come from the helm provider's connection.", fix)
			case !own && !value.IsAlwaysEmpty():
				add(value, name+" can keep the helm provider from using the connection.",
					"Remove "+name+". To reach the cluster through a proxy, set cluster_proxy.")
			}
		}
	}
	for _, name := range missing {
		add(t, name+" is missing, so the helm provider cannot use the connection.", fix)
	}
	return found
}

// mergedParts returns the value itself or, for a call of merge, each value that an argument can have.
func (t Term) mergedParts() (parts []Term) {
	for pending, calls := []Term{t}, 0; len(pending) > 0; pending = pending[1:] {
		next := pending[0]
		if call, ok := next.Expr.(*hclsyntax.FunctionCallExpr); ok && call.Name == "merge" && calls < longestChain {
			calls++
			for _, arg := range call.Args {
				pending = append(pending, next.Sub(arg).Choices()...)
			}
		} else if !next.IsEmptyLiteral() {
			parts = append(parts, next)
		}
	}
	return parts
}

// connectionOfSettings returns the kubetoken_connection that gives the host in some run, or an absent term.
func (t Term) connectionOfSettings() Term {
	for _, part := range t.mergedParts() {
		if part.HasFields() {
			part = part.Get("host")
		}
		if found := part.connection(); !found.Absent() {
			return found
		}
	}
	return Term{}
}

// connection returns the kubetoken_connection that the value comes from in some run, or an absent term.
func (t Term) connection() Term {
	for _, choice := range t.Choices() {
		if found := choice.TraceTo(Connection); !found.Absent() {
			return found.Term
		}
	}
	return Term{}
}

// HelmNamespaces returns the namespaces in which Helm will look for its release records through the connection.
// It leaves out a namespace that depends on a variable. It returns none if there are several connections, because
// a provider's process is not told which of them it serves.
func (c *Config) HelmNamespaces() (namespaces []string) {
	var connections, releases []Term
	for _, m := range c.Modules {
		for _, block := range m.Blocks(Ephemeral, Managed) {
			if block.Type() == Connection {
				connections = append(connections, block)
			} else if block.Type() == "helm_release" && !block.Disabled() {
				releases = append(releases, block)
			}
		}
	}
	if len(connections) != 1 || connections[0].MayBeMany() || c.getenv("HELM_DRIVER") != "" {
		return nil
	}
	isInput := func(in *Module, path []string) bool { return path[0] == "var" && in.Parent == nil }
	isConnected := func(settings Term) bool { return !settings.connectionOfSettings().Absent() }
	for _, release := range releases {
		provider, written := release.Provider(), release.Get("namespace")
		namespace, _ := written.KnownText()
		if written.Absent() {
			namespace = cmp.Or(c.getenv("HELM_NAMESPACE"), "default")
		}
		if namespace != "" && !written.RefersTo(isInput) &&
			provider.Get("helm_driver").Absent() && slices.ContainsFunc(provider.helmSettings(), isConnected) {
			namespaces = append(namespaces, namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
