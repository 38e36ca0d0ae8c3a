package provider

import (
	"slices"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/tunnel"
)

// definition is the inline source's if there is no cluster, so that the shared options can still be checked.
func (in inputs) definition() source.Definition {
	if definition, ok := source.Lookup(in.Source); ok {
		return definition
	}
	return inlineSource()
}

// request builds a request from the inputs that are known.
func (in inputs) request(timeout string, env host.Environment) (request.Request, error) {
	definition := in.definition()
	values := source.Values{"timeout": {timeout}, "cluster-proxy": {in.Proxy}}
	// Otherwise the SSH settings are unused, and no mistake: cluster_proxy may be unknown, remembered or conditional.
	if tunnel.Scheme(in.Proxy) == tunnel.SSH {
		values["ssh-key-text"], values["ssh-host-key"] = []string{in.sshKey}, []string{in.SSHHostKey}
	}
	for _, option := range optionsOf(definition) {
		values[option.Name] = in.Options[attributeOf(option)]
	}
	return request.New(definition, values, env)
}

// label names the source and the cluster.
func (in inputs) label() string {
	r, err := in.request("", host.Environment{})
	if err != nil {
		return in.Source
	}
	return r.Label()
}

// names maps the flags in a source's messages to attributes.
func (in inputs) names() request.Names {
	if in.isInline() {
		return namesOf(in.definition(), "")
	}
	return namesOf(in.definition(), block.Attribute(in.Source)+".")
}

func namesOf(definition source.Definition, prefix string) request.Names {
	names := request.Names{"--debug": "KUBETOKEN_DEBUG=true and TF_LOG=debug"}
	for _, option := range request.SharedOptions(sharedOptions()...) {
		names["--"+option.Name] = attributeOf(option)
	}
	for _, option := range definition.Options() {
		names["--"+option.Name] = prefix + attributeOf(option)
	}
	return names
}

// sharedOptions are the options of all sources that are attributes of a block.
func sharedOptions() []string { return []string{"timeout", "cluster-proxy", "ssh-key", "ssh-host-key"} }

// buildRequest reports the errors that this process can find. A source's own checks read
// the environment, so they run later, in the alias's worker. The inline source reads none.
func (o object) buildRequest(in inputs, env host.Environment) request.Request {
	r, err := in.request(o.text(timeoutAttribute), env)
	if err == nil && in.isInline() && len(in.unknown) == 0 {
		_, err = r.Bind().New(source.Env{})
	}
	if err != nil {
		o.refuseOption(in, err)
	}
	return r
}

// refuseOption reports err at the attribute that it is about.
func (o object) refuseOption(in inputs, err error) {
	field := source.FieldOf(err)
	attribute := block.Attribute(field)
	switch own := field != "" && !slices.Contains(sharedOptions(), field); {
	case own && o.given(clusterAttribute):
		attribute = clusterAttribute
	case own && !in.isInline():
		o.at = o.at.AtName(block.Attribute(in.Source))
	case !o.given(attribute):
		attribute = ""
	}
	o.refuse(attribute, in.names().Error(err))
}
