package provider

import (
	"maps"
	"slices"
	"strings"

	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/mint"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
)

// The attributes that are not a source's options.
const (
	clusterAttribute    = "cluster"
	endpointAttribute   = "cluster_endpoint"
	envAttribute        = "env"
	idAttribute         = "cluster_id"
	proxyAttribute      = "cluster_proxy"
	rememberedAttribute = "remembered"
	replacedAttribute   = "replaced_in_run"
	timeoutAttribute    = "timeout"
)

// valueType is an attribute's type, as messages and docs name it.
type valueType string

const (
	stringType valueType = "string"
	boolType   valueType = "bool"
	listType   valueType = "string or list of strings"
)

// option is one attribute of a source.
type option struct {
	attribute, description string
	kind                   valueType
	secret, oneCluster     bool
}

func optionsOf(definition source.Definition) (all []option) {
	call := mint.New(definition, mint.DefaultTimeout)
	words := attributeWords(call, "")
	call.Own.VisitAll(func(flag *pflag.Flag) {
		kind := stringType
		if _, isList := flag.Value.(pflag.SliceValue); isList {
			kind = listType
		} else if flag.Value.Type() == "bool" {
			kind = boolType
		}
		if !flag.Hidden {
			all = append(all, option{
				block.Attribute(flag.Name), words.text(strings.ReplaceAll(flag.Usage, "`", "")), kind,
				source.Has(flag, source.Secret), source.Has(flag, source.OneCluster),
			})
		}
	})
	return all
}

// nameAttributeOf returns the attribute that names the cluster: the first that is about one cluster, or else the first.
func nameAttributeOf(definition source.Definition) string {
	options := optionsOf(definition)
	return options[max(0, slices.IndexFunc(options, func(o option) bool { return o.oneCluster }))].attribute
}

func attributeNames(options []option) (names []string) {
	for _, option := range options {
		names = append(names, option.attribute)
	}
	return names
}

func sourceNames() (names []string) {
	for _, definition := range source.All() {
		names = append(names, block.Attribute(definition.Name))
	}
	slices.Sort(names)
	return names
}

// sharedAttributes are in both the provider block and kubetoken_cluster.
func sharedAttributes() map[string]schema.Attribute {
	all := map[string]schema.Attribute{
		inlineName: schema.StringAttribute{
			Optional: true, Sensitive: true, Description: "a kubeconfig's text, with an inline token or certificate",
		},
		endpointAttribute: schema.StringAttribute{
			Optional: true, Description: "an address of the cluster, which the cluster found by name must have",
		},
		proxyAttribute: schema.StringAttribute{
			Optional: true, Sensitive: true,
			Description: "an HTTP or SOCKS proxy's URL, for the cluster but not for the cloud's API",
		},
	}
	for _, definition := range source.All() {
		options := optionsOf(definition)
		all[block.Attribute(definition.Name)] = schema.DynamicAttribute{
			Optional: true,
			// A part of a dynamic value cannot be marked, so one secret option hides the whole object in a plan.
			Sensitive:   slices.ContainsFunc(options, func(o option) bool { return o.secret }),
			Description: definition.Title + ": an object with " + strings.Join(attributeNames(options), ", "),
		}
	}
	return all
}

func providerSchema() providerschema.Schema {
	all := map[string]providerschema.Attribute{
		clusterAttribute: schema.DynamicAttribute{
			Optional: true, Sensitive: true, Description: "a whole kubetoken_cluster resource",
		},
		timeoutAttribute: schema.StringAttribute{
			Optional: true, Description: "how long a request waits for the cloud and the cluster (default 30s)",
		},
		envAttribute: schema.MapAttribute{
			Optional: true, Sensitive: true, ElementType: types.StringType,
			Description: "environment variables for this alias only, which take precedence over the shell's",
		},
	}
	for name, attribute := range sharedAttributes() {
		all[name] = attribute
	}
	return providerschema.Schema{
		Description: "Says which cluster a kubetoken_connection leads to. Any value may be unknown during a plan.",
		Attributes:  all,
	}
}

func clusterSchema() schema.Schema {
	all := map[string]schema.Attribute{
		idAttribute: schema.StringAttribute{
			Optional: true, Description: "a value that changes when the cluster is replaced",
		},
		rememberedAttribute: schema.StringAttribute{
			Computed: true, Sensitive: true, Description: "internal: the inputs before this change",
		},
		replacedAttribute: schema.StringAttribute{
			Computed: true, Description: "internal: marks the apply that replaced the cluster",
		},
	}
	for _, option := range optionsOf(inlineSource()) {
		all[option.attribute] = schema.StringAttribute{
			Optional: true, Sensitive: option.secret, Description: option.description,
		}
	}
	maps.Copy(all, sharedAttributes())
	return schema.Schema{
		Version: stateVersion, Attributes: all,
		Description: "Remembers how to reach a cluster during a plan that replaces or renames it. " +
			"The state holds what you give it, credentials included.",
	}
}
