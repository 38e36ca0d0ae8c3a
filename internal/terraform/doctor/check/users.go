package check

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// Unconfigured is a provider configuration that resources use and that names no cluster.
type Unconfigured struct {
	Subject
	Type string
	Ref  config.ProviderRef
	// In is the module that holds the block, or should.
	In    *config.Module
	Users []config.Term
	// own is the block, if there is one.
	own *Connection
}

// Unselected is a resource or module call that must select an aliased provider.
type Unselected struct {
	Subject
	Site config.Term
	// Choices holds, for each type of provider in the order of Types, the aliases that name a cluster.
	Choices map[string][]config.ProviderRef
	Types   []string
}

// assignUsers gives each connection the resources that use it, or will once they are told to.
func (k *checker) assignUsers() {
	unselected, unconfigured := map[config.Term]*Unselected{}, map[string]*Unconfigured{}
	for _, m := range k.Modules {
		for _, user := range m.Blocks(config.Managed, config.Data, config.Ephemeral) {
			providerType := m.ProviderType(user.ProviderRef().Name)
			block, ref := m.FollowProvider(user.ProviderRef())
			c := k.connections[block]
			switch {
			case (c == nil && !needsCluster(providerType)) || user.Disabled() || !usesCluster(user):
			// An alias that is not defined is left for Terraform to report.
			case c.namesCluster(), !needsCluster(providerType), c == nil && ref.Alias != "":
				c.addUser(user)
			case k.environmentNamesCluster(providerType, block):
				k.connectionFor(block, providerType).addUser(user)
			case ref.Alias != "" || !k.offerAlias(unselected, user, providerType):
				key := block.In.Prefix() + ref.String()
				if unconfigured[key] == nil {
					unconfigured[key] = &Unconfigured{
						Subject: Subject{name: key}, Type: providerType, Ref: ref, In: block.In, own: c,
					}
					k.Unconfigured = append(k.Unconfigured, unconfigured[key])
				}
				unconfigured[key].Users = append(unconfigured[key].Users, user)
			}
		}
		k.assignUnreadCalls(m)
	}
	k.Unconfigured = slices.DeleteFunc(k.Unconfigured, func(u *Unconfigured) bool { return !k.checkUnconfigured(u) })
}

// connectionFor also returns a connection for a provider that has no block, and that only variables configure.
func (k *checker) connectionFor(block config.Term, providerType string) *Connection {
	if c := k.connections[block]; c != nil {
		return c
	}
	i := slices.IndexFunc(k.ordered, func(c *Connection) bool { return c.Block.Absent() && c.Type == providerType })
	if i < 0 {
		i, k.ordered = len(k.ordered), append(k.ordered, &Connection{
			Subject: Subject{name: providerType}, Type: providerType, Block: config.Term{In: k.Root},
		})
	}
	return k.ordered[i]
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

// assignUnreadCalls assumes that a module which is not installed uses what it is given or inherits.
func (k *checker) assignUnreadCalls(m *config.Module) {
	for _, call := range m.Blocks(config.ModuleCall) {
		if call.Child() != nil || call.Disabled() {
			continue
		}
		for _, ref := range call.Passed() {
			k.connections[m.Provider(ref)].addUser(call)
		}
		for _, name := range []string{"kubernetes", "helm", "kubectl", "flux"} {
			if call.Get("providers").Get(name).Absent() && mayUse(call, name) {
				k.connections[m.Provider(config.ProviderRef{Name: name})].addUser(call)
			}
		}
	}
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

func (k *checker) environmentNamesCluster(providerType string, block config.Term) bool {
	isSet := func(name string) bool { return k.Getenv(name) != "" }
	if slices.ContainsFunc([]string{"KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS", "KUBE_HOST"}, isSet) {
		return true
	}
	// Unlike the others, the kubectl provider reads the usual kubeconfig unless told not to.
	if loads, known := block.Get("load_config_file").Truth(); providerType == "kubectl" && (loads || !known) &&
		(isSet("KUBECONFIG") || isSet("KUBE_CONFIG") || exists(filepath.Join(k.Home(), ".kube", "config"))) {
		return true
	}
	// In a pod, an empty block asks for the pod's own cluster, unless there are signs that another cluster is meant.
	if !k.InPod() || block.Absent() || isSet("KUBECONFIG") || len(k.Clusters()) > 0 {
		return false
	}
	k.Note("The %s provider's block names no cluster, so in this pod it uses the pod's own cluster.", providerType)
	return true
}

// offerAlias finds the nearest place, outside downloaded modules, where an alias that names a cluster can be selected.
func (k *checker) offerAlias(known map[config.Term]*Unselected, user config.Term, providerType string) bool {
	for site := user; !site.Absent(); site = site.In.Caller() {
		choices := slices.DeleteFunc(site.In.Aliases(providerType), func(ref config.ProviderRef) bool {
			return !k.connections[site.In.Provider(ref)].namesCluster()
		})
		if len(choices) == 0 || site.In.Downloaded {
			continue
		}
		u := known[site]
		if u == nil {
			u = &Unselected{
				Subject: Subject{name: site.Title()}, Site: site, Choices: map[string][]config.ProviderRef{},
			}
			known[site], k.Unselected = u, append(k.Unselected, u)
			verb := "select it"
			if site != user {
				verb = "pass it on, so " + user.Title() + " gets none"
			}
			u.add(AliasNotSelected, site,
				"The %s provider is configured only under an alias, and %s does not %s. The default provider %s.",
				providerType, site.Title(), verb, outcomeWithoutHost(providerType))
		}
		if u.Choices[providerType] == nil {
			u.Choices[providerType], u.Types = choices, append(u.Types, providerType)
		}
		if len(choices) == 1 {
			k.connections[site.In.Provider(choices[0])].addUser(user)
		}
		return true
	}
	return false
}

// checkUnconfigured reports whether u is at fault.
func (k *checker) checkUnconfigured(u *Unconfigured) bool {
	cause, at, step := "which has no configuration", u.Users[0].SeenFrom(k.Root), ""
	switch hidden := k.connections[u.In.Find("provider", u.Type, u.Ref.Alias)]; {
	case u.own != nil:
		cause, at = "whose block names no cluster", u.own.Block
		u.own.Users, u.own.unconfigured = u.Users, true
	case hidden != nil && u.Ref.Name != u.Type:
		cause, at = "whose block does not count, because required_providers calls it "+u.Ref.Name,
			u.In.Find(config.Required, u.Ref.Name)
		hidden.Users, step = u.Users, "Rename that entry of required_providers to "+u.Type+"."
	case k.looksReusable():
		k.Skip("the "+u.Type+" provider", "this folder has no block for it and looks like a module for others to "+
			"call. Examine the root module or the Terragrunt unit too. If this is the root, run `init` in it first")
		return false
	}
	for _, block := range u.In.Blocks("provider") {
		if step == "" && block.ProviderRef().Alias == u.Ref.Alias && k.connections[block].namesCluster() {
			step = "Give the " + u.Type + " provider the same connection settings as the block at " +
				config.Place(block.Whole) + "."
		}
	}
	verb, ignored, outcome := "uses", "", outcomeWithoutHost(u.Type)
	if k.InPod() {
		outcome = "uses the cluster that this pod runs in"
	}
	if len(u.Users) > 1 {
		verb = "use"
	}
	if k.Getenv("KUBECONFIG") != "" && u.Type != "kubectl" {
		ignored = " KUBECONFIG is set, but the provider ignores it."
	}
	u.add(NoProvider, at, "%s %s the %s provider, %s, so it %s.%s", andMore(u.Users), verb, u.Type, cause,
		outcome, ignored).Step = step
	return true
}

// looksReusable distinguishes a module whose callers supply the provider from a root module that lacks one.
func (k *checker) looksReusable() bool {
	dir, _ := filepath.Abs(k.Root.Dir)
	switch {
	case k.Unit != nil && k.Unit.IsCopy:
		return false
	case k.Unit != nil, k.UsesTerragrunt,
		slices.ContainsFunc(k.Root.Blocks(config.Required), func(required config.Term) bool {
			return required.Field("value").Field("configuration_aliases") != nil
		}):
		return true
	case len(k.Root.Blocks("provider")) > 0, exists(k.Path("terraform.tfstate")), len(k.InputFiles()) > 0,
		slices.ContainsFunc(k.Root.Blocks("terraform"), func(settings config.Term) bool {
			return settings.Field("backend") != nil || settings.Field("cloud") != nil
		}):
		return false
	case filepath.Base(filepath.Dir(dir)) == "modules", exists(k.Path("examples")):
		return true
	}
	return !exists(k.DataDir()) && len(k.Root.Blocks("variable")) > 0
}
