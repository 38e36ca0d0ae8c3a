package provider

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// settings is a provider block, as far as it is known.
type settings struct {
	// inputs are those of the cluster that this phase of the run talks to.
	inputs
	request request.Request
	label   string
	// viaResource is true if the block takes a kubetoken_cluster, and remembered if inputs are from its state.
	viaResource, remembered bool
	// old is what the kubetoken_cluster remembers.
	old inputs
	// replaced is true in the apply that has replaced the old cluster.
	// moving is true in a plan that knows the new cluster already, and so is made against it.
	replaced, moving bool
}

func readSettings(o object, shell host.Environment) *settings {
	s := &settings{inputs: o.readInputs(), label: "the cluster"}
	if o.given(clusterAttribute) {
		s.readResource(o)
	}
	s.viaResource = s.viaResource || slices.Contains(s.unknown, clusterAttribute)
	// The environment can decide which cluster a name leads to.
	if o.unknown(envAttribute) && s.named() {
		s.viaResource, s.remembered, s.unknown = false, false, append(s.unknown, envAttribute)
	}
	// These are meant for an exec plugin, such as one that runs Terraform.
	shell = shell.Without(source.ExecInfoVariable, request.VariableFor("broker"), request.VariableFor("broker-addr"))
	env := request.Override(s.definition(), shell, o.readEnv())
	if !o.diags.HasError() {
		s.request = o.buildRequest(s.inputs, env)
	}
	if !o.diags.HasError() && s.known() {
		s.label = s.request.Label()
	}
	return s
}

// readResource prefers the old cluster to one that does not exist yet, because the old one holds what the state holds.
// The provider block's own cluster_endpoint, cluster_proxy and ssh_host_key take precedence over the resource's.
func (s *settings) readResource(o object) {
	resource, own := o.child(clusterAttribute, slices.Sorted(maps.Keys(clusterSchema().Attributes))), s.inputs
	planned := resource.readInputs()
	planned.pending = planned.pending || own.pending
	s.inputs, s.viaResource = planned, true

	remembers := json.Unmarshal([]byte(resource.text(rememberedAttribute)), &s.old) == nil && s.old.Source != ""
	s.remembered = remembers && planned.named() && (planned.pending || len(planned.unknown) > 0)
	s.replaced = resource.text(replacedAttribute) == thisRun()
	s.moving = resource.unknown(replacedAttribute) && !s.remembered
	if s.remembered {
		s.inputs, s.pending = s.old, planned.pending
		if planned.Endpoint != "" && (!planned.pending || s.old.Endpoint == "") {
			s.Endpoint = planned.Endpoint
		}
	}
	s.SSHHostKey, s.sshKey = cmp.Or(own.SSHHostKey, s.SSHHostKey), own.sshKey
	if s.Endpoint, s.Proxy = cmp.Or(own.Endpoint, s.Endpoint), cmp.Or(own.Proxy, s.Proxy); s.named() {
		o.checkEndpoint()
		if unknown := o.unknownRoute(); len(unknown) > 0 {
			s.viaResource, s.remembered, s.unknown = false, false, append(s.unknown, unknown...)
		}
	}
}

// readEnv returns the known variables of env, as NAME=VALUE.
func (o object) readEnv() (variables []string) {
	if !o.given(envAttribute) {
		return nil
	}
	env := object{values: o.values[envAttribute].AsValueMap(), diags: o.diags}
	for _, name := range slices.Sorted(maps.Keys(env.values)) {
		text := env.text(name)
		if name == "" || strings.Contains(name, "=") || strings.Contains(name+text, "\x00") {
			o.refuse(envAttribute, credential.Errorf(credential.Usage,
				`env holds a name that is empty or has "=" in it, or a NUL character`))
		}
		if redact.SecretName(name) {
			redact.Add(text)
		}
		if env.given(name) {
			variables = append(variables, name+"="+text)
		}
	}
	return variables
}

// known reports whether there is a cluster, and everything that is needed to reach it is known.
func (s *settings) known() bool { return s.Source != "" && len(s.unknown) == 0 }

// bastionMayBeNew reports whether this run may have just created the bastion. Terraform does not tell a provider
// whether it plans or applies, but only a plan has an unknown value in the kubetoken_cluster.
func (s *settings) bastionMayBeNew() bool {
	planning := s.remembered || s.moving
	oldInstance := s.Proxy == s.old.Proxy && tunnel.NamesInstance(s.Proxy) &&
		time.Since(time.Unix(s.old.CreatedAt, 0)) > bastionWait
	return !planning && !oldInstance
}

// unusable says why no request may be sent, or returns nil. The connection opens anyway, since a run may make none.
func (s *settings) unusable() error {
	switch {
	case !s.named():
		return noCluster()
	case !s.known():
		return s.notKnown()
	case s.Endpoint != "" || s.isInline():
		return nil
	}
	if options, determined := s.request.MissingPlace(); !determined {
		return s.notIdentified(options)
	}
	return nil
}
