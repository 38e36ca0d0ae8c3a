package provider

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/kubetoken/kubetoken/internal/mint"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// settings is a provider block, as far as it is known.
type settings struct {
	// inputs are those of the cluster that this phase of the run talks to.
	inputs
	// call is nil unless every input is known.
	call  *mint.Call
	words words
	// viaResource is true if the block takes a kubetoken_cluster, and remembered if inputs are from its state.
	viaResource, remembered bool
	// replaced is true in the apply that has replaced the cluster.
	replaced bool

	timeout time.Duration
	// sharedFlags and env are for the child. env is added to this process's variables.
	sharedFlags, env []string
	// declaredGone is KUBETOKEN_IF_MISSING=empty.
	declaredGone bool
}

func readSettings(config tftypes.Value, diags *diag.Diagnostics) *settings {
	o := newObject(config, diags)
	s := &settings{inputs: o.readInputs()}
	if o.given(clusterAttribute) {
		s.readResource(o)
	} else if !diags.HasError() {
		o.check(s.inputs)
	}
	s.readShared(o)
	s.readEnv(o)
	// The environment can decide which cluster a name leads to.
	if o.unknown(envAttribute) && s.named() {
		s.viaResource, s.remembered, s.unknown = false, false, append(s.unknown, envAttribute)
	}
	if s.Source != "" && len(s.unknown) == 0 && !diags.HasError() {
		var err error
		if s.call, err = s.bind(); err != nil {
			o.refuse(clusterAttribute, err)
		}
		s.words = s.inputs.words(s.call)
	}
	return s
}

// readResource prefers the old cluster to one that does not exist yet, because the old one holds what the state holds.
// The provider block's own cluster_endpoint and cluster_proxy take precedence over the resource's.
func (s *settings) readResource(o object) {
	resource, own := o.child(clusterAttribute, slices.Sorted(maps.Keys(clusterSchema().Attributes))), s.inputs
	planned := resource.readInputs()
	planned.pending = planned.pending || own.pending
	s.inputs, s.viaResource, s.replaced = planned, true, resource.text(replacedAttribute) == thisRun()

	var old inputs
	if planned.named() && (planned.pending || len(planned.unknown) > 0) &&
		json.Unmarshal([]byte(resource.text(rememberedAttribute)), &old) == nil && old.Source != "" {
		s.inputs, s.remembered, s.pending = old, true, planned.pending
		if planned.Endpoint != "" && (!planned.pending || old.Endpoint == "") {
			s.Endpoint = planned.Endpoint
		}
	}
	if s.Endpoint, s.Proxy = cmp.Or(own.Endpoint, s.Endpoint), cmp.Or(own.Proxy, s.Proxy); s.named() {
		o.checkEndpoint()
		if o.unknown(proxyAttribute) {
			s.viaResource, s.unknown = false, append(s.unknown, proxyAttribute)
		}
	}
}

func (s *settings) readShared(o object) {
	shared := mint.New(inlineSource(), mint.DefaultTimeout)
	for _, setting := range [][2]string{{"timeout", o.text(timeoutAttribute)}, {"cluster-proxy", s.Proxy}} {
		var err error
		if setting[1] != "" {
			err = setFlag(shared.Shared, setting[0], setting[1])
		}
		if err == nil {
			err = shared.Prepare()
		}
		if err != nil {
			o.refuse(block.Attribute(setting[0]), attributeWords(shared, "").reword(err))
			return
		}
	}
	s.timeout = shared.Timeout
	s.sharedFlags = append(mint.Spell(shared.Shared.Lookup("cluster-proxy")), "--timeout", s.timeout.String())
}

func (s *settings) readEnv(o object) {
	ifMissingVariable := mint.VariableFor("if-missing")
	ifMissing := os.Getenv(ifMissingVariable)
	env := object{diags: o.diags}
	if o.given(envAttribute) {
		env.values = o.values[envAttribute].AsValueMap()
	}
	for _, name := range slices.Sorted(maps.Keys(env.values)) {
		text := env.text(name)
		switch {
		case name == "" || strings.Contains(name, "=") || strings.Contains(name+text, "\x00"):
			o.refuse(envAttribute, credential.Errorf(credential.Usage,
				`env holds a name that is empty or has "=" in it, or a NUL character`))
		case !env.given(name):
			continue
		case name == ifMissingVariable:
			ifMissing = text
		case name == mint.VariableFor("timeout"):
			o.refuse(envAttribute, credential.Errorf(credential.Usage, "%s does nothing in env", name).
				WithHint("set timeout instead"))
		case redact.SecretName(name):
			redact.Add(text)
		}
		s.env = append(s.env, name+"="+text)
	}
	switch strings.ToLower(strings.TrimSpace(ifMissing)) {
	case "empty":
		s.declaredGone = true
	case "", "error":
	default:
		o.refuse("", credential.Errorf(credential.Usage, "%s must be error or empty", ifMissingVariable))
	}
}

// unusable says why no request may be sent, or returns nil. The connection opens anyway, since a run may make none.
func (s *settings) unusable() error {
	switch {
	case !s.named():
		return credential.Errorf(credential.Usage, "this connection's provider block names no cluster").
			WithHint("if you are switching off a cluster that still has contents, switch it on again, run " +
				"`destroy -target=kubetoken_cluster.NAME` to delete the contents, and then switch it off. " +
				"Otherwise give the block a cluster; if the block has an alias, add provider = kubetoken.ALIAS " +
				"to the connection")
	case s.call == nil:
		return s.notKnown()
	case s.Endpoint != "" || s.isInline():
		return nil
	}
	if place := s.call.Binding.Place(); place.Account != "" && (place.Area != "" || s.Source == "file") {
		return nil
	}
	return s.notIdentified()
}

// notIdentified is for a name that could lead to a cluster in another account or region.
func (s *settings) notIdentified() error {
	definition, _ := s.definition()
	where := "the provider block"
	if s.viaResource {
		where = "the kubetoken_cluster"
	}
	advice := "add this line to " + where + ":\n\n  cluster_endpoint = <the endpoint of the cluster's resource>"
	switch {
	case s.pending && s.viaResource:
		advice = "cluster_endpoint is not known in this plan, and the kubetoken_cluster remembers none. " +
			"Set cluster_endpoint, and run " + applyResource + " first"
	case s.pending:
		advice = "cluster_endpoint is not known in this plan. Move the source and cluster_endpoint into a " +
			"kubetoken_cluster, which remembers them"
	}
	var fixing []string
	for _, option := range optionsOf(definition) {
		if slices.Contains(placeAttributes(definition), option.attribute) && s.Options[option.attribute] == nil {
			fixing = append(fixing, "\n  "+option.attribute+` = "…"`)
		}
	}
	if len(fixing) > 0 {
		advice += "\n\nOr say where the cluster is, in " + block.Attribute(s.Source) + " = { … }:\n" +
			strings.Join(fixing, "")
	}
	return credential.Errorf(credential.Usage, "%s: the name alone does not identify the cluster, so no request "+
		"was sent: a cluster in another account or region may have the same name", s.call.Label()).
		WithHint("%s", advice)
}

// placeAttributes are those that fix where a source looks.
func placeAttributes(definition source.Definition) []string {
	return map[string][]string{
		"eks": {"account", "region"}, "aks": {"subscription", "resource_group"}, "gke": {"project", "location"},
		"gardener": {"kubeconfig", "project"}, "secret": {"kubeconfig", "namespace"},
	}[definition.Name]
}
