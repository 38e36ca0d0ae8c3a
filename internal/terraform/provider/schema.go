package provider

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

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
	sshHostKeyAttribute = "ssh_host_key"
	sshKeyAttribute     = "ssh_key"
	timeoutAttribute    = "timeout"
)

// valueType is an attribute's type, as messages and docs name it.
type valueType string

const (
	stringType valueType = "string"
	boolType   valueType = "bool"
	listType   valueType = "string or list of strings"
)

func typeOf(option source.Option) valueType {
	switch option.Type {
	case source.Bool:
		return boolType
	case source.List, source.CommaList:
		return listType
	}
	return stringType
}

// optionsOf returns the options that are attributes.
func optionsOf(definition source.Definition) []source.Option {
	return slices.DeleteFunc(definition.Options(), func(option source.Option) bool {
		return option.Has(source.Hidden) || option.Has(source.Listing)
	})
}

func attributeOf(option source.Option) string { return block.Attribute(option.Name) }

// nameAttributeOf returns the attribute without which the source names no cluster.
func nameAttributeOf(definition source.Definition) string {
	options := optionsOf(definition)
	return attributeOf(
		options[slices.IndexFunc(options, func(o source.Option) bool { return o.Has(source.NamesCluster) })],
	)
}

func attributeNames(options []source.Option) (names []string) {
	for _, option := range options {
		names = append(names, attributeOf(option))
	}
	return names
}

// sourceAttribute has its options' names and types in its description, since a dynamic attribute has no nested schema.
func sourceAttribute(definition source.Definition) schema.DynamicAttribute {
	names, secret := namesOf(definition, ""), false
	var table strings.Builder
	table.WriteString(definition.Title + "\n\n| Attribute | Type | Description |\n|---|---|---|\n")
	for _, option := range optionsOf(definition) {
		kind := string(typeOf(option))
		if option.Has(source.NamesCluster) {
			kind += ", required"
		}
		if option.Has(source.Secret) {
			kind, secret = kind+", sensitive", true
		}
		usage := names.Text(strings.NewReplacer("`", "", "|", `\|`).Replace(option.Usage))
		fmt.Fprintf(&table, "| `%s` | %s | %s |\n", attributeOf(option), kind, usage)
	}
	// A part of a dynamic value cannot be marked, so one secret option hides the whole object in a plan.
	return schema.DynamicAttribute{Optional: true, Sensitive: secret, MarkdownDescription: table.String()}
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
			Description: "a tunnel to the cluster (ssm://INSTANCE, ssh://USER@HOST or command:PROGRAM), " +
				"or an HTTP or SOCKS proxy's URL",
		},
		sshHostKeyAttribute: schema.StringAttribute{
			Optional: true,
			Description: "the SSH bastion's SHA256: fingerprint, or the word any to skip the check " +
				"(default: known_hosts)",
		},
	}
	for _, definition := range source.All() {
		all[block.Attribute(definition.Name)] = sourceAttribute(definition)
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
		sshKeyAttribute: schema.StringAttribute{
			Optional: true, Sensitive: true,
			Description: "a private key's text for an ssh:// tunnel (default: ssh-agent)",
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
		all[attributeOf(option)] = schema.StringAttribute{
			Optional: true, Sensitive: option.Has(source.Secret), Description: option.Usage,
		}
	}
	maps.Copy(all, sharedAttributes())
	return schema.Schema{
		Version: stateVersion, Attributes: all,
		Description: "Remembers how to reach a cluster during a plan that replaces or renames it. " +
			"The state holds what you give it, credentials included.",
	}
}
