package fleet

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
)

// existing is a cluster and a user that a kubeconfig pairs already.
type existing struct {
	cluster clientcmdapi.Cluster
	// request is nil unless the user runs kubetoken with a source's own arguments.
	request   *request.Request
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
	if found == nil || found.Exec == nil || !compat.IsKubetoken(found.Exec.Command) {
		return old
	}
	r, err := cmdline.Parse(found.Exec.Args, host.ProcessEnvironment())
	if err != nil {
		return old
	}
	old.request, old.brokered, old.env = &r, r.Broker && r.Has("broker"), map[string]string{}
	old.generated = strings.HasPrefix(found.Exec.InstallHint, generatedMark)
	for _, variable := range found.Exec.Env {
		old.env[variable.Name] = variable.Value
	}
	return old
}

// holders returns all that writing an entry under name would change: the context of
// that name, and the cluster and the user of that name, which any context may use.
func holders(config *clientcmdapi.Config, name string) (all []existing) {
	context := config.Contexts[name]
	if config.Clusters[name] != nil || config.AuthInfos[name] != nil {
		all = append(all, readExisting(config, name, name))
	}
	// A context that names no cluster leads nowhere. `kubectl config set-context` makes such ones.
	if context == nil || context.Cluster == "" {
		return all
	}
	// Its cluster may be defined in another file of KUBECONFIG. Through the broker, its user says where it leads.
	if paired := readExisting(config, context.Cluster, context.AuthInfo); context.Cluster != name || paired.brokered {
		all = append(all, paired)
	}
	return all
}

// kinship is how sure it is that two entries lead to one cluster.
type kinship int

const (
	// other includes all that cannot be told.
	other kinship = iota
	// likely is the same name under the same profile, where one entry pins no account and the addresses differ.
	likely
	same
)

func (old existing) kinship(e *Generated) kinship {
	brokered := e.generator.BrokerAddr != ""
	sameAddress := !old.brokered && !brokered && old.cluster.Server == e.Cluster.Server &&
		bytes.Equal(old.cluster.CertificateAuthorityData, e.CA())
	if old.request == nil || old.request.Definition.Name != e.Request.Definition.Name {
		if sameAddress {
			return same
		}
		return other
	}
	was, is := unlabelled(old.request.Place()), e.place()
	switch {
	case differ(was.Account, is.Account) || differ(was.Area, is.Area) || differ(was.Name, is.Name):
		return other
	case was == is && is.Account != "", sameAddress:
		return same
	case was.Area != is.Area || !old.sameLogin(e):
		return other
	case len(flagsWith(source.ImpliesAccount, e.Request)) == 0:
		// Nothing ties either to an account. Only two that both follow the shell are known to agree.
		if old.brokered && brokered && was == is {
			return same
		}
		return other
	case old.brokered && brokered:
		return same
	}
	return likely
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

// sameLogin compares the flags that imply an account, and the variables that say in which files those are looked up.
func (old existing) sameLogin(e *Generated) bool {
	if old.request == nil {
		return false
	}
	was, is := maps.Clone(old.env), maps.Clone(e.Env)
	delete(was, "KUBETOKEN_HOME")
	delete(is, "KUBETOKEN_HOME")
	return maps.Equal(was, is) &&
		slices.Equal(flagsWith(source.ImpliesAccount, *old.request), flagsWith(source.ImpliesAccount, e.Request))
}

// flagsWith returns the arguments for those of the request's options that have the trait.
func flagsWith(trait source.Trait, r request.Request) []string {
	return cmdline.Flags(
		r,
		slices.DeleteFunc(r.Options(), func(option source.Option) bool { return !option.Has(trait) }),
	)
}

// leadsTo describes the entry's cluster for a person.
func (old existing) leadsTo() string {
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
