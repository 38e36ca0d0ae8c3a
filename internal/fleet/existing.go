package fleet

import (
	"bytes"
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
)

// existing is a cluster entry and a user entry of a kubeconfig. Either may be absent.
type existing struct {
	cluster clientcmdapi.Cluster
	// foreign means that the user has a credential that is not from a kubetoken source.
	foreign bool

	// The rest is set only if the user runs kubetoken with a source's own arguments.
	request   *request.Request
	exec      clientcmdapi.ExecConfig
	env       map[string]string
	brokered  bool
	generated bool
}

func readExisting(config *clientcmdapi.Config, cluster, user string) existing {
	var old existing
	if found := config.Clusters[cluster]; found != nil {
		old.cluster = *found
	}
	found := config.AuthInfos[user]
	old.foreign = found != nil && !reflect.DeepEqual(found, clientcmdapi.NewAuthInfo())
	if found == nil || found.Exec == nil || !compat.IsKubetoken(found.Exec.Command) {
		return old
	}
	env, shell := map[string]string{}, host.ProcessEnvironment()
	var variables []string
	for _, variable := range found.Exec.Env {
		env[variable.Name], variables = variable.Value, append(variables, variable.Name+"="+variable.Value)
	}
	r, err := cmdline.Parse(found.Exec.Args, shell.With(variables...))
	if err != nil {
		return old
	}
	return existing{
		cluster: old.cluster, request: &r, exec: *found.Exec, env: env, brokered: r.Broker && r.Has("broker"),
		generated: strings.HasPrefix(found.Exec.InstallHint, generatedMark),
	}
}

// entriesNamed returns what writing an entry with this name would affect: the cluster and the user of that name, which
// any context may use, and the context of that name.
func entriesNamed(config *clientcmdapi.Config, name string) (all []existing) {
	// A context can refer to a cluster or user in another file of KUBECONFIG, which a new entry would hide.
	if config.Clusters[name] != nil || config.AuthInfos[name] != nil || len(otherContextsUsing(config, name)) > 0 {
		all = append(all, readExisting(config, name, name))
	}
	// `kubectl config set-context` can create a context that has no cluster.
	context := config.Contexts[name]
	if context == nil || context.Cluster == "" {
		return all
	}
	// Through the broker, the user decides which cluster a context reaches.
	if paired := readExisting(config, context.Cluster, context.AuthInfo); context.Cluster != name || paired.brokered {
		all = append(all, paired)
	}
	return all
}

// otherContextsUsing returns the contexts with another name that use the cluster or user of this name.
func otherContextsUsing(config *clientcmdapi.Config, name string) (names []string) {
	for other, context := range config.Contexts {
		if other != name && (context.Cluster == name || context.AuthInfo == name) {
			names = append(names, other)
		}
	}
	slices.Sort(names)
	return names
}

// match says how certain it is that two entries are for the same cluster.
type match int

const (
	// different is also the answer when it cannot be known.
	different match = iota
	// likelySame is for an existing entry that pins no account. Its name and login are the same, but not its address.
	likelySame
	same
)

func (old existing) hasAddressOf(e *Generated) bool {
	return !old.brokered && !e.brokered() && old.cluster.Server == e.Cluster.Server &&
		bytes.Equal(old.cluster.CertificateAuthorityData, e.CA())
}

func (old existing) match(e *Generated) match {
	sameAddress := old.hasAddressOf(e)
	if old.request == nil || old.request.Definition.Name != e.Request.Definition.Name {
		if sameAddress {
			return same
		}
		return different
	}
	was, is := unlabelled(old.request.Place()), e.place()
	login := flagsWith(source.ImpliesAccount, e.Request)
	switch {
	case differ(was.Account, is.Account) || differ(was.Area, is.Area) || differ(was.Name, is.Name):
		return different
	case was == is && is.Account != "", sameAddress:
		return same
	case was.Area != is.Area || len(login) == 0 || !maps.Equal(loginEnv(old.env), loginEnv(e.Env)) ||
		!slices.Equal(login, flagsWith(source.ImpliesAccount, *old.request)):
		return different
	case old.brokered && e.brokered():
		return same
	}
	return likelySame
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

// loginEnv returns an entry's variables without KUBETOKEN_HOME, which has no effect on the login.
func loginEnv(env map[string]string) map[string]string {
	env = maps.Clone(env)
	delete(env, homeVariable)
	return env
}

// keepsLogin reports whether updating the existing entry with e leaves its profile, role and files as they are.
func (old existing) keepsLogin(e *Generated) bool {
	for name, value := range loginEnv(e.Env) {
		if old.env[name] != value {
			return false
		}
	}
	return old.request != nil && !slices.ContainsFunc(e.Request.Options(), func(option source.Option) bool {
		return option.Has(source.ImpliesAccount) &&
			!slices.Equal(e.Request.Given(option.Name), old.request.Given(option.Name))
	})
}

// flagsWith returns the arguments for those of the request's options that have the trait.
func flagsWith(trait source.Trait, r request.Request) []string {
	lacksTrait := func(option source.Option) bool { return !option.Has(trait) }
	return cmdline.Flags(r, slices.DeleteFunc(r.Options(), lacksTrait))
}

// describe names the entry's cluster in a message.
func (old existing) describe() string {
	if old.request == nil {
		return cmp.Or(old.cluster.Server, "another cluster")
	}
	switch place := old.request.Place(); {
	case place.Account != "":
		return old.request.Label() + " in " + strings.TrimSuffix(place.Account+", "+place.Area, ", ")
	case old.brokered:
		return old.request.Label() + " in an account that it does not pin"
	}
	return old.request.Label() + " at " + old.cluster.Server
}
