package check

import (
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// assignUsers gives each connection the resources that use it, or will once they are told to.
func (k *checker) assignUsers() {
	for _, m := range k.Modules {
		for _, block := range m.Blocks("provider") {
			k.connection(m, block.ProviderRef())
		}
	}
	for _, m := range k.Modules {
		for _, user := range m.Blocks(config.Managed, config.Data, config.Ephemeral, config.ModuleCall) {
			switch {
			case user.Disabled() || !usesCluster(user):
			case user.Name != config.ModuleCall:
				if c := k.connection(m, user.ProviderRef()); !k.isUnconfigured(c) || !k.offerAlias(c, user) {
					c.addUser(user)
				}
			// A module that is not installed is assumed to use what it is given or inherits, if that is configured.
			case user.Child() == nil:
				refs := user.Passed()
				for _, name := range []string{"kubernetes", "helm", "kubectl", "flux"} {
					if user.Get("providers").Get(name).Absent() && mayUse(user, name) {
						refs = append(refs, config.ProviderRef{Name: name})
					}
				}
				for _, ref := range refs {
					if c := k.connection(m, ref); c.namesCluster() {
						c.addUser(user)
					}
				}
			}
		}
	}
}

func (c *Connection) addUser(user config.Term) {
	if c != nil {
		c.Users = append(c.Users, user)
	}
}

// usesCluster is false for the data sources that only render or split YAML.
func usesCluster(t config.Term) bool {
	if t.Name == config.Data && t.Type() == "helm_template" {
		return t.Get("validate").IsTrue()
	}
	return t.Name != config.Data || !slices.Contains([]string{
		"kubectl_file_documents", "kubectl_filename_list", "kubectl_path_documents", "kubectl_kustomize_documents",
		"flux_install", "flux_sync",
	}, t.Type())
}

// mayUse knows that the clouds' own collections of modules use a Kubernetes provider only for certain arguments.
func mayUse(call config.Term, providerType string) bool {
	source := call.RegistrySource()
	if !slices.ContainsFunc([]string{"terraform-aws-modules/", "terraform-google-modules/", "azure/"},
		func(owner string) bool { return strings.HasPrefix(source, owner) }) {
		return true
	}
	asked := slices.ContainsFunc([]string{
		"manage_aws_auth", "manage_aws_auth_configmap", "create_aws_auth_configmap", "map_roles", "map_users",
		"configure_ip_masq", "stub_domains", "upstream_nameservers",
	}, func(name string) bool {
		on, known := call.Get(name).Truth()
		return on || (!known && !call.Get(name).Empty())
	})
	return providerType == "kubernetes" &&
		(asked || strings.Contains(source, "aws-auth") || strings.Contains(source, "workload-identity"))
}

// isUnconfigured reports whether a provider needs a cluster, and neither its block nor the environment names one.
func (k *checker) isUnconfigured(c *Connection) bool {
	if c == nil || !needsCluster(c.Type) || c.namesCluster() {
		return false
	}
	isSet := func(name string) bool { return k.Getenv(name) != "" }
	// Unlike the others, the kubectl provider reads the usual kubeconfig unless told not to.
	if isSet("KUBE_CONFIG_PATH") || isSet("KUBE_CONFIG_PATHS") || isSet("KUBE_HOST") ||
		(c.Type == "kubectl" && !k.ignoresKubeconfig(c) &&
			(isSet("KUBECONFIG") || isSet("KUBE_CONFIG") || exists(k.expand("~/.kube/config")))) {
		return false
	}
	// In a pod, an empty block asks for the pod's own cluster, unless there are signs that another cluster is meant.
	if !k.inPod() || c.Block.Absent() || isSet("KUBECONFIG") || len(k.Clusters()) > 0 {
		return true
	}
	k.Note("The %s provider's block names no cluster, so in this pod it uses the pod's own cluster.", c.Type)
	return false
}

// offerAlias finds the nearest place, outside downloaded modules, where an alias that names a cluster can be selected.
func (k *checker) offerAlias(c *Connection, user config.Term) bool {
	for site := user; !site.Absent() && c.Ref.Alias == ""; site = site.In.Caller() {
		aliases := slices.DeleteFunc(site.In.Aliases(c.Type), func(ref config.ProviderRef) bool {
			return !k.connection(site.In, ref).namesCluster()
		})
		if len(aliases) == 0 || site.In.Downloaded {
			continue
		}
		line := "provider = " + aliases[0].String()
		if site != user {
			line = "providers = { " + site.Child().LocalName(c.Type) + " = " + aliases[0].String() + " }"
		}
		s := &Subject{At: site, name: site.Title()}
		s.add(AliasNotSelected, site, "The %s provider is configured only under an alias, which %s does not select. "+
			"The default provider %s.", c.Type, site.Title(), c.outcomeWithoutHost()).Step =
			"Select the alias of the cluster that you mean, as in `" + line + "`."
		if k.subjects = append(k.subjects, s); len(aliases) == 1 {
			k.connection(site.In, aliases[0]).addUser(user)
		}
		return true
	}
	return false
}

func (k *checker) reportUnconfigured(c *Connection) {
	cause, at, step := "has no configuration", c.Users[0].SeenFrom(k.Root), ""
	switch in := c.Block.In; {
	case !c.Block.Absent():
		if cause, at = "has a block that names no cluster", c.Block; in.Parent != nil && len(at.Fields) == 0 {
			step = "Remove the empty block, because it keeps the module from inheriting its caller's provider."
		}
	case c.Ref.Name != c.Type && !in.Find("provider", c.Type, c.Ref.Alias).Absent():
		cause, at = "ignores its block, because required_providers calls the provider "+c.Ref.Name,
			in.Find(config.Required, c.Ref.Name)
		step = "Rename that entry of required_providers to " + c.Type + "."
	case k.looksReusable():
		k.Skip("the "+c.Type+" provider", "this folder has no block for it and looks like a module for others to "+
			"call. Examine the root module or the Terragrunt unit too. If this is the root, run `init` in it first")
		return
	}
	for _, other := range k.connections {
		if step == "" && other.Block.In == c.Block.In && other.Ref.Alias == c.Ref.Alias && other.namesCluster() {
			step = "Give the " + c.Type + " provider the same connection settings as the block at " +
				config.Place(other.Block.Whole) + "."
		}
	}
	outcome := c.outcomeWithoutHost() + "."
	if k.inPod() {
		outcome = "uses the cluster that this pod runs in. If you mean that cluster, give the provider an empty block."
	}
	if k.Getenv("KUBECONFIG") != "" && c.Type != "kubectl" {
		outcome += " KUBECONFIG is set, but the provider ignores it."
	}
	c.At = at
	c.add(NoProvider, at, "The %s provider, which is used by %s, %s. So it %s", c.Type, andMore(c.Users), cause,
		outcome).Step = step
}

// looksReusable distinguishes a module whose callers supply the provider from a root module that lacks one.
func (k *checker) looksReusable() bool {
	switch {
	case k.Unit != nil && k.Unit.IsCopy:
		return false
	case k.Unit != nil, k.UsesTerragrunt,
		slices.ContainsFunc(k.Root.Blocks(config.Required), func(required config.Term) bool {
			return required.Field("value").Field("configuration_aliases") != nil
		}):
		return true
	case len(k.Root.Blocks("provider")) > 0, k.LooksLikeRoot():
		return false
	}
	return k.IsLaidOutAsModule() || (!exists(k.DataDir()) && len(k.Root.Blocks("variable")) > 0)
}
