package check

import (
	"maps"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// Setup is a use of the kubetoken provider.
type Setup struct {
	*Subject
	// Ephemeral is the kubetoken_connection, and Block is its provider's block.
	Ephemeral, Block config.Term
	// Owner is the kubetoken_cluster that Block refers to, or else Block. Its Input names the cluster.
	Owner, Input config.Term
	// Endpoint is the cluster_endpoint of either block.
	Endpoint config.Term
	// Call is the source in Input. It is nil for a kubeconfig, a host, or an object that is computed.
	Call *Call
	// Cluster is the resource, data source or module of this configuration that is meant, if there is one.
	Cluster config.Term
	Users   []config.Term
}

func (k *checker) checkSetups() {
	setups := map[config.Term]*Setup{}
	for _, c := range k.connections {
		if c.ephemeral.Absent() || len(c.Users) == 0 {
			continue
		} else if setups[c.ephemeral] == nil {
			s := &Setup{Ephemeral: c.ephemeral}
			s.Subject = &Subject{At: c.ephemeral, Setup: s, name: c.ephemeral.Title()}
			setups[c.ephemeral], k.subjects = s, append(k.subjects, s.Subject)
		}
		setups[c.ephemeral].Users = append(setups[c.ephemeral].Users, c.Users...)
	}
	for _, unsafe := range k.UnsafeConnections() {
		switch s := setups[unsafe.Connection]; {
		case s == nil:
		case unsafe.ThroughOutput:
			s.add(ConnectionInOutput, unsafe.At, "%s", unsafe.Problem).Step = unsafe.Fix
		// --fix can move a depends_on.
		case s.Ephemeral.Field("depends_on") != nil:
			s.add(ConnectionDeferred, unsafe.At, "%s", unsafe.Problem)
		default:
			s.add(ConnectionDeferred, unsafe.At, "%s", unsafe.Problem).Step = unsafe.Fix
		}
	}
	for _, s := range k.subjects {
		if s.Setup != nil {
			k.checkSetup(s.Setup)
		}
	}
}

func (k *checker) checkSetup(s *Setup) {
	if s.Ephemeral.In.ProviderSource(s.Ephemeral.ProviderRef().Name) == "" {
		s.add(NoProvider, s.Ephemeral, "required_providers does not name kubetoken, so Terraform looks for "+
			"hashicorp/kubetoken, which does not exist.")
	}
	if !AllowsEphemeral(k.Config) {
		s.add(WrongSyntax, s.Ephemeral, "required_version allows no Terraform that has ephemeral resources.").Step =
			"Raise required_version: the kubetoken provider needs Terraform 1.10 or OpenTofu 1.11."
	}
	k.checkUnusedAlias(s)
	k.checkKubeVariables(s)
	s.Block = s.Ephemeral.Provider()
	s.Owner = config.FirstSet(s.Block.Get("cluster").TraceTo(config.Cluster).Term, s.Block)
	for _, name := range append([]string{"cluster", "kubeconfig", "host"}, source.Names()...) {
		if input := s.Owner.Get(name); !input.Evaluate().IsNull() {
			if !s.Input.Absent() && !s.Input.MayBeEmpty() && !input.MayBeEmpty() {
				s.add(BadArgument, input, "%s conflicts with %s.", name, s.Input.Name).Step = "Remove one of them."
			}
			s.Input = input
		}
	}
	if s.Input.Absent() {
		s.add(NoProvider, s.Ephemeral, "The kubetoken provider of %s names no cluster.", s.name).Step =
			"Give the provider block a cluster. If the block has an alias, add provider = kubetoken.ALIAS to the " +
				"ephemeral resource."
		return
	}
	s.Endpoint = config.FirstSet(s.Block.Get("cluster_endpoint"), s.Owner.Get("cluster_endpoint"))
	if text, known := s.Endpoint.KnownText(); known && !proxy.ValidEndpoint(text) {
		s.add(BadArgument, s.Endpoint, "cluster_endpoint must be a host name, an IP address or an https:// URL.").Step =
			"Take it from the cluster's resource."
	}
	s.Call = readSource(s.Input, s.Block.Get("env"))
	name := s.Call.flag("cluster")
	s.Cluster = ClusterOf(k.Config, s.Call.Source(), name, config.FirstSet(s.Endpoint, s.Owner.Get("host")))
	if s.Call != nil {
		s.checkAttributes()
		if at := s.Endpoint.Trace(config.Origin.IsCluster); at.Source() == s.Call.Source() && !IsFullName(s.Call) &&
			!s.Endpoint.OnlyOrigin(config.Origin.IsCluster, false).Absent() && isOtherCluster(name, at.Term) {
			s.add(WrongCluster, s.Input, "The source names a different cluster than %s, which cluster_endpoint comes "+
				"from. The provider refuses all requests.", at.Title()).Step = sameClusterStep
		}
		k.checkIdentity(s.Subject, s.Call, s.Cluster)
		s.checkLocation(s.Call, s.Cluster)
	} else if s.Input.Name != "kubeconfig" && s.Input.Name != "host" {
		k.skip(s.Input.Name, s.Input, "its attributes are computed")
	}
	k.checkPin(s)
	k.checkOrder(s.Subject, s.Owner, s.Cluster, s.Users, Prerequisites(k.Config, s.Cluster, s.Owner.In))
	if k.UsesOpenTofu() {
		k.Note("OpenTofu 1.11 fails `plan -refresh-only` wherever an ephemeral resource opens. `tofu refresh` works.")
	}
}

// checkUnusedAlias finds a connection that probably lacks its provider argument, and so leads to the default cluster.
func (k *checker) checkUnusedAlias(s *Setup) {
	m, ref := s.Ephemeral.In, s.Ephemeral.ProviderRef()
	used := map[config.ProviderRef]bool{}
	for _, t := range m.Blocks(config.Ephemeral, config.ModuleCall) {
		for _, selected := range append(t.Passed(), t.ProviderRef()) {
			used[selected] = true
		}
	}
	for _, alias := range m.Aliases("kubetoken") {
		if ref.Alias == "" && !used[alias] && !s.Faults.Has(AliasNotSelected) {
			s.add(AliasNotSelected, s.Ephemeral, "No connection uses the provider %s, and %s uses the default block. "+
				"If the alias was meant, resources are read from the wrong cluster.", alias, s.name).Step =
				"Add provider = " + alias.String() + " to the connection that needs it, or remove that provider block."
		}
	}
}

// checkAttributes reports the names and types that the provider refuses.
func (s *Setup) checkAttributes() {
	definition, _ := source.Lookup(s.Input.Name)
	types, object := map[string]source.Type{}, s.Input.Resolve()
	for _, option := range definition.Options() {
		if !option.Has(source.Hidden) && !option.Has(source.Listing) {
			types[block.Attribute(option.Name)] = option.Type
		}
		if name := block.Attribute(option.Name); option.Has(source.NamesCluster) && object.Field(name) == nil {
			s.add(BadArgument, s.Input, "%s.%s is required.", definition.Name, name).Step = "Add " + name + "."
		}
	}
	for _, field := range object.Fields {
		value := object.Beside(field).Evaluate()
		_, isBool := object.Beside(field).Truth()
		switch kind, exists := types[field.Name]; {
		case !exists:
			s.addMisspelling(object.Beside(field), "The "+definition.Name+" source has no such attribute", field.Name,
				slices.Sorted(maps.Keys(types)))
		case !value.IsKnown() || value.IsNull():
		case kind == source.Bool && !isBool, value.Type().IsObjectType(),
			kind != source.List && !value.Type().IsPrimitiveType():
			s.add(BadArgument, object.Beside(field), "%s has the wrong type, so the provider refuses it.",
				field.Name).Step = "Correct the attribute. docs/index.md lists the types."
		}
	}
}

// checkPin reports where the provider would refuse to send requests, because it cannot tell which cluster is meant.
func (k *checker) checkPin(s *Setup) {
	const risk = "The provider refuses all requests, because a cluster in another account or region may have that name."
	remembers := s.Owner != s.Block
	if !s.Input.Unknown().Absent() && !remembers && s.Input.Name != "cluster" {
		s.add(UnknownDuringPlan, s.Input, "%s comes from %s. Such a plan cannot reach the old cluster, and fails.",
			s.Input.Name, whyUnknown(s.Input))
		return
	}
	switch missing := k.missingPlace(s.Call); {
	case len(missing) == 0:
	case s.Endpoint.Absent():
		s.add(NotPinned, s.Input, "The cluster has a name, but no cluster_endpoint and no %s. %s",
			block.Attribute(strings.Join(missing, " and ")), risk)
	case !s.Endpoint.Unknown().Absent() && (!remembers || s.Owner.Field("cluster_endpoint") == nil):
		s.add(NotPinned, s.Endpoint, "cluster_endpoint comes from %s. Such a plan has only the cluster's name. %s",
			whyUnknown(s.Endpoint), risk)
	}
}

// missingPlace returns the options that a source needs to say where its cluster is. It applies the provider's own
// rule, but trusts an option that is given even if doctor cannot see its value or its file.
func (k *checker) missingPlace(call *Call) []string {
	definition, isSource := source.Lookup(call.Source())
	if !isSource || IsFullName(call) {
		return nil
	}
	values := source.Values{}
	for _, option := range definition.Options() {
		value, known := call.flag(option.Name).KnownText()
		if option.Has(source.Path) {
			value, known = k.path(call.flag(option.Name))
		}
		if known && value != "" {
			values[option.Name] = []string{value}
		} else if option.Has(source.NamesCluster) {
			values[option.Name] = []string{"name"}
		}
	}
	r, err := request.New(definition, values, host.Environment{})
	if err != nil {
		return nil
	}
	missing, _ := r.MissingPlace()
	return slices.DeleteFunc(missing, call.has)
}
