package fix

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// useProvider replaces all the block's settings with a connection of the kubetoken provider.
func (r *rewiring) useProvider() {
	r.carried = append(r.carried, "host", "cluster_ca_certificate", "proxy_url")
	if !r.Kubeconfig.Absent() && !r.Settings.Get("config_path").HasAlternatives() {
		r.carried = append(r.carried, "config_path")
	}
	via := r.addConnection(r.cluster())
	r.replace(slices.Concat(credentialSettings(), addressSettings()), block.Through(via))
	if r.mayBeSet(r.Settings.Get("load_config_file")) && r.Kubeconfig.Absent() {
		r.leave("The new settings load no kubeconfig. Check that no run needs load_config_file.")
	}
	switch {
	case r.Type == "helm" && r.usesObjects:
		r.changes = slices.DeleteFunc(r.changes, func(c change) bool { return c.parent == r.Settings })
		r.set(r.Block, block.Item{Name: "kubernetes", Value: via})
	case r.Type == "kubectl", r.Type != "flux" && r.cfg.ProviderVersions(r.Type).AllBefore(config.Version{2}):
		r.change("load_config_file", "false")
	}
}

// addConnection adds the kubetoken_cluster, its provider block and its connection, and returns the connection.
func (r *rewiring) addConnection(cluster config.Origin) block.Expr {
	var c block.Connection
	var name config.Term
	l := r.readLogin(cluster, true)
	if l != nil {
		if !isStoredAttribute(r.Kubeconfig) {
			r.leave("The source replaces a kubeconfig that the configuration builds (%s). Check that the source "+
				"gives the same cluster and identity in every run.", config.Place(r.Kubeconfig.Whole))
		}
		l.locate(cluster, false)
		c, name = l.connection(), r.in.Expression(string(l.value("cluster")))
		c.Endpoint = r.endpoint(cluster, l.source)
	} else {
		c, l = r.ownSettings(), r.newLogin("")
	}
	if proxy := r.value("proxy_url"); proxy != "" {
		c.Settings = withItem(c.Settings, block.Item{Name: "cluster_proxy", Value: proxy})
	}
	unknown := config.FirstSet(r.Kubeconfig, r.Settings.Get("host")).Unknown()
	made := check.ClusterOf(r.cfg, l.source, name, r.in.Expression(string(c.Endpoint)))
	inputs := slices.Concat(c.Cluster, c.Settings, block.Body{{Name: "endpoint", Value: c.Endpoint}, block.Env(c.Env)})
	c.DependsOn = dependsOn(nil, r.keepOrder(inputs, check.Prerequisites(r.cfg, made, r.in)))
	if advice := check.ManifestAdvice(r.Users, config.FirstSet(made, unknown.Cause())); advice != "" {
		r.leave("%s", advice)
	}
	r.checkResource(c)
	c.Name = r.label(c, config.FirstSet(check.Creator(cluster.Term), unknown.Term))
	r.requireProvider()
	r.add(c.String())
	return c.Reference()
}

// connection writes the login as the kubetoken provider's settings.
func (l *login) connection() block.Connection {
	own, others := l.attributes()
	c := block.Connection{Cluster: block.Source(l.source, own), Env: maps.Clone(l.env)}
	for _, item := range others {
		switch item.Name {
		case "broker", "broker-addr", "api-version", "output":
		case "ssh-key":
			c.Settings = append(c.Settings, block.Item{Name: "ssh_key", Value: "file(" + item.Value + ")"})
		case "timeout", "cluster-proxy", "ssh-host-key":
			c.Settings = append(c.Settings, block.Item{Name: block.Attribute(item.Name), Value: item.Value})
		case "no-cache", "debug", "if-missing":
			c.Env[request.VariableFor(item.Name)] = item.Value
		default:
			l.leave("Carry --%s over to the kubetoken provider's block.", item.Name)
		}
	}
	maps.DeleteFunc(c.Env, func(name string, _ block.Expr) bool { return strings.HasPrefix(name, "KUBETOKEN_BROKER") })
	definition, _ := source.Lookup(l.source)
	isSet := func(name string) bool { return l.env[name] != "" && l.env[name] != `""` }
	for _, override := range definition.Overrides {
		set := slices.IndexFunc(override.Set, isSet)
		hidden := slices.IndexFunc(override.Hides, func(name string) bool {
			return l.env[name] == "" && (name == "AWS_ACCESS_KEY_ID" || l.Getenv(name) != "" && redact.SecretName(name))
		})
		if set >= 0 && hidden >= 0 && l.value("profile") == "" {
			l.leave("With the exec block, %s in the shell wins over %s. With the kubetoken provider, env wins. "+
				"Check that no run relies on the shell's credentials.", override.Hides[hidden], override.Set[set])
		}
	}
	return c
}

// endpoint is the address that identifies the cluster. It is the old host, unless that comes from a lookup of a
// cluster which this module creates: the first plan cannot make that lookup.
func (r *rewiring) endpoint(cluster config.Origin, source string) block.Expr {
	host := r.Settings.Get("host")
	isUsable := !host.Absent() && r.Kubeconfig.Absent() && !r.Faults.Has(check.EmptyCredential)
	if isUsable && !isClusterAddress(host) {
		r.leave("cluster_endpoint must be one of the cluster's own addresses, in every run. Check that the old host "+
			"(%s) is. If it is a tunnel or a proxy, set cluster_proxy instead.", config.Place(host.Whole))
	}
	switch own := r.addressOf(check.Creator(cluster.Term)); {
	case own != "" && (!isUsable || cluster.IsRead()):
		return own
	case isUsable:
		return r.hostAsEndpoint()
	case source == "secret":
		return ""
	}
	return cmp.Or(r.addressOf(cluster.Term), blank("cluster-endpoint"))
}

// hostAsEndpoint turns an empty host, as in a run without a cluster, into null.
func (r *rewiring) hostAsEndpoint() block.Expr {
	host := r.Settings.Get("host")
	if slices.ContainsFunc(host.Choices(), func(choice config.Term) bool { return choice.Text() == `""` }) {
		return "try(coalesce(" + r.copy(host, "cluster-endpoint") + "), null)"
	}
	return r.copy(host, "cluster-endpoint")
}

func isClusterAddress(host config.Term) bool {
	return !host.OnlyOrigin(describesCluster, true).Absent() ||
		!host.OnlyOrigin(func(o config.Origin) bool {
			return o.Source() == "secret" || o.Type() == "terraform_remote_state" || o.Type() == "tfe_outputs"
		}, false).Absent() ||
		slices.ContainsFunc([]string{".eks.amazonaws.com", ".azmk8s.io", ".azmk8s.io:443", ".gke.goog"}, host.EndsWith)
}

// ownSettings moves the block's address and credential into a kubetoken_cluster.
func (r *rewiring) ownSettings() (c block.Connection) {
	if !r.Kubeconfig.Absent() || r.Settings.Get("host").Empty() {
		if made := r.Kubeconfig.Unknown().Term; !made.Absent() && made.Name == config.Managed {
			c.ClusterID = r.attributeOf(made, "id")
		}
		// Of the three clouds, only AKS without Entra ID has a kubeconfig that needs no plugin.
		if aks, isAdmin := r.AKSCredential(); !r.Cluster().Absent() && !isAdmin &&
			(aks.Absent() || aks.Name != config.Managed) {
			r.leave("A kubetoken_cluster runs no plugin. If the kubeconfig has one, use the %s source instead.",
				r.Cluster().Source())
		}
		c.Cluster = block.Body{{Name: "kubeconfig", Value: r.copy(r.Kubeconfig, "kubeconfig")}}
		return c
	}
	for _, name := range []string{"host", "cluster_ca_certificate", "token", "client_certificate", "client_key"} {
		c.Cluster, r.carried = append(c.Cluster, block.Item{Name: name, Value: r.value(name)}), append(r.carried, name)
	}
	if r.Call != nil || r.value("token")+r.value("client_key") == "" {
		c.Cluster = withItem(c.Cluster, block.Item{Name: "token", Value: blank("token")})
		r.leave("A kubetoken_cluster runs no plugin. Give it a token, a certificate and key, or the file source with " +
			"a kubeconfig that runs the plugin.")
	}
	c.Endpoint = r.hostAsEndpoint()
	return c
}

// checkResource makes the fix manual if a kubetoken_cluster could not be planned, or would add a secret to the state.
func (d *draft) checkResource(c block.Connection) {
	secrets := []string{"token", "client_key", "client_secret", "client_certificate_password"}
	inputs := slices.Concat(c.Cluster, block.Body{{Name: "cluster_endpoint", Value: c.Endpoint}})
	for ; len(inputs) > 0; inputs = inputs[1:] {
		name, value := inputs[0].Name, d.in.Expression(string(inputs[0].Value))
		if inputs = append(inputs, inputs[0].Body...); value.Absent() || hasBlank(value.Text()) {
			continue
		}
		isSecret := slices.Contains(secrets, name) || (name == "kubeconfig" && c.Cluster[0].Name == name)
		if value.RefersTo(isSensitive) || value.Calls("sensitive") || (isSecret && !isStoredAttribute(value)) {
			d.leave("A kubetoken_cluster keeps %s in the state, and the value may be a secret that is not in the "+
				"state now. Use a source that needs no secret, or put the secret in the provider's env. Use the "+
				"block as it is only if the state may hold that secret.", name)
		}
		if found := value.Unknown(); !found.Absent() && found.IsRead() && found.Deferral().Fails {
			d.leave("%s comes from %s, which fails until the cluster exists. Take the value from an output of the "+
				"module that creates the cluster.", name, found.Title())
		}
	}
}

// isSensitive is true for a reference to a sensitive variable, or to anything ephemeral.
func isSensitive(in *config.Module, path []string) bool {
	if call, rest := in.PossibleInstance(path); !call.Absent() && call.Child() != nil {
		return slices.ContainsFunc(call.Child().Blocks("output"), func(output config.Term) bool {
			return output.Get("ephemeral").IsTrue() && (len(rest) == 0 || rest[0] == output.Labels[0])
		})
	}
	variable := in.Find("variable", path[1])
	return path[0] == config.Ephemeral ||
		(path[0] == "var" && (variable.Get("sensitive").IsTrue() || variable.Get("ephemeral").IsTrue()))
}

// isStoredAttribute reports whether a value, if set, is an attribute that the state holds, decoded or not.
func isStoredAttribute(value config.Term) bool {
	isStored := func(o config.Origin) bool { return o.Name != config.Ephemeral }
	return !slices.ContainsFunc(value.Choices(), func(choice config.Term) bool {
		return !choice.IsEmptyLiteral() && choice.OnlyOrigin(isStored, true).Absent()
	})
}

// label names a new connection after the block's alias or the cluster. Equal connections get the same label.
func (d *draft) label(c block.Connection, cluster config.Term) string {
	key := [2]string{d.in.Dir, c.String()}
	if d.labels[key] != "" {
		return d.labels[key]
	}
	base := "cluster"
	if site := cluster.SeenFrom(d.in); !site.Absent() {
		base = site.Labels[len(site.Labels)-1]
	}
	base = block.Identifier(cmp.Or(d.at.Field("alias").Literal(), base))
	name := base
	isTaken := func() bool {
		provider := d.in.Find("provider", "kubetoken", name)
		connection := d.in.Find(config.Ephemeral, config.Connection, name)
		return d.labels[[2]string{d.in.Dir, name}] != "" || !d.in.Find(config.Managed, config.Cluster, name).Absent() ||
			(connection != d.at && !config.FirstSet(connection, provider).Absent())
	}
	for n := 2; isTaken(); n++ {
		name = fmt.Sprintf("%s_%d", base, n)
	}
	d.labels[key], d.labels[[2]string{d.in.Dir, name}] = name, name
	return name
}

// requireProvider adds the kubetoken provider to required_providers, of which a module can have only one.
func (d *draft) requireProvider() {
	if !check.AllowsEphemeral(d.cfg) {
		d.leave("Raise required_version: the kubetoken provider needs Terraform 1.10 or OpenTofu 1.11.")
	}
	if d.in.ProviderSource("kubetoken") != "" {
		return
	}
	committed, _ := filepath.Glob(d.cfg.Path("terraform.d/plugins/*/" + block.ProviderSource))
	if d.cfg.RunsRemotely() && len(committed) == 0 {
		d.leave("Runs are remote, so the runner needs the kubetoken provider in the root module. In kubetoken's " +
			"source folder, run `make install-provider DIR=ROOT_MODULE`. Commit the terraform.d that it creates, " +
			"and run doctor again.")
	}
	d.step("Install the kubetoken provider, with `make install-provider` in kubetoken's source folder, and then run " +
		"`terraform init` or `tofu init`. The provider needs Terraform 1.10 or OpenTofu 1.11.")
	requirement := block.Requirement()
	for _, settings := range d.in.Blocks("terraform") {
		if list, _ := settings.Section("required_providers"); !list.Absent() && !settings.File.IsOverride() {
			d.set(list, requirement.Body[0].Body...)
			return
		}
	}
	d.add(block.Body{requirement}.String())
}
