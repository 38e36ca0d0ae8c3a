package provider

import (
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// inputs are what a provider block or a kubetoken_cluster says about its cluster.
// Their JSON is the resource's `remembered`, so it is part of the state's format.
type inputs struct {
	// Source is the source's name. It is "" if there is no cluster, or if the source is unknown.
	Source string `json:"source,omitempty"`
	// Options are the source's attributes that are set.
	Options    map[string][]string `json:"options,omitempty"`
	Endpoint   string              `json:"cluster_endpoint,omitempty"`
	ID         string              `json:"cluster_id,omitempty"`
	Proxy      string              `json:"cluster_proxy,omitempty"`
	SSHHostKey string              `json:"ssh_host_key,omitempty"`
	// CreatedAt is the Unix time at which a kubetoken_cluster with an instance as its bastion was created.
	CreatedAt int64 `json:"created_at,omitempty"`

	// sshKey is only in a provider block, and never in the state.
	sshKey string

	// unknown names the attributes that a connection needs and this plan does not know.
	unknown []string
	// pending is true if cluster_endpoint or cluster_id is unknown, as when the cluster is created or replaced.
	pending bool
}

// named reports whether there is a cluster, or may be one once all values are known.
func (in inputs) named() bool { return in.Source != "" || len(in.unknown) > 0 }

func (in inputs) isInline() bool { return in.Source == inlineName }

// readInputs checks names and types. It reads no environment variable.
func (o object) readInputs() inputs {
	in := o.readSource()
	in.Endpoint, in.ID, in.Proxy = o.text(endpointAttribute), o.text(idAttribute), o.text(proxyAttribute)
	in.SSHHostKey, in.sshKey = o.text(sshHostKeyAttribute), o.text(sshKeyAttribute)
	in.pending = o.unknown(endpointAttribute) || o.unknown(idAttribute)
	if !in.named() {
		return in
	}
	in.unknown = append(in.unknown, o.unknownRoute()...)
	o.checkEndpoint()
	return in
}

// unknownRoute names the unknown attributes among those that say how the cluster is reached.
func (o object) unknownRoute() []string {
	return slices.DeleteFunc([]string{proxyAttribute, sshHostKeyAttribute, sshKeyAttribute}, func(name string) bool {
		return !o.unknown(name)
	})
}

func (o object) checkEndpoint() {
	if !proxy.ValidEndpoint(o.text(endpointAttribute)) && o.given(endpointAttribute) {
		o.refuse(endpointAttribute, credential.Errorf(credential.Usage,
			"cluster_endpoint must be a host name, an IP address or an https:// URL").
			WithHint("take it from the cluster's resource. If the cluster is private and its public address is "+
				"empty, use its private address"))
	}
}

// readSource reads the one way in which o names a cluster.
func (o object) readSource() inputs {
	ways := append(source.Names(), inlineName, clusterAttribute)
	given := slices.DeleteFunc(slices.Clone(ways), func(name string) bool { return !o.given(name) })
	// The kubernetes provider's own attributes count as one way.
	direct := attributeNames(optionsOf(inlineSource()))[1:]
	if i := slices.IndexFunc(direct, o.given); i >= 0 {
		given = append(given, direct[i])
	}
	switch {
	case len(given) > 1:
		o.refuse(given[1], credential.Errorf(credential.Usage, "%s conflicts with %s", given[1], given[0]).
			WithHint("name the cluster in one way, and give each cluster its own block"))
		return inputs{}
	case len(given) == 0:
		return inputs{unknown: slices.DeleteFunc(slices.Concat(ways, direct), func(name string) bool {
			return !o.unknown(name)
		})}
	case given[0] == clusterAttribute:
		return inputs{}
	case given[0] == inlineName:
		return o.readOptions(inlineSource(), inlineName, "")
	case slices.Contains(direct, given[0]):
		return o.readOptions(inlineSource(), "host", "")
	}
	definition, _ := source.Lookup(strings.ReplaceAll(given[0], "_", "-"))
	names, errors := attributeNames(optionsOf(definition)), o.diags.ErrorsCount()
	options, nameAttribute := o.child(given[0], names), nameAttributeOf(definition)
	if _, written := options.values[nameAttribute]; !written && o.diags.ErrorsCount() == errors {
		options.refuse("", credential.Errorf(credential.Usage, "%s.%s is required", given[0], nameAttribute).
			WithHint(`set it to "" or null while there is no cluster`))
	}
	return options.readOptions(definition, nameAttribute, given[0]+".")
}

// readOptions returns no inputs if the attribute that names the cluster is empty, as with `create = false`.
func (o object) readOptions(definition source.Definition, nameAttribute, prefix string) inputs {
	in := inputs{Source: definition.Name, Options: map[string][]string{}}
	for _, option := range optionsOf(definition) {
		attribute := attributeOf(option)
		if texts := o.texts(attribute, typeOf(option)); len(texts) > 0 {
			in.Options[attribute] = texts
		}
		if o.unknown(attribute) {
			in.unknown = append(in.unknown, prefix+attribute)
		}
	}
	if in.Options[nameAttribute] == nil && !o.unknown(nameAttribute) {
		return inputs{}
	}
	return in
}

// replaces reports whether in, which is known, leads to another cluster than old did.
func (in inputs) replaces(old inputs) bool {
	if in.Source == "" || old.Source == "" {
		return false
	}
	endpoints, ids := in.Endpoint != "" && old.Endpoint != "", in.ID != "" && old.ID != ""
	if !endpoints && !ids {
		return len(in.unknown) == 0 && in.Source == old.Source && in.label() != old.label()
	}
	return endpoints && !proxy.SameEndpoint(in.Endpoint, old.Endpoint) || ids && in.ID != old.ID
}
