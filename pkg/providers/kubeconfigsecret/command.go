package kubeconfigsecret

import (
	"cmp"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func init() {
	source.Register(source.Definition{
		Name:  "secret",
		Title: "Cluster API and other kubeconfigs kept in Secrets",
		Short: "A credential from a kubeconfig kept in a Secret",
		Long: `Read a cluster's token or client certificate from a Secret in a management cluster.

The Secret is read on every call, and is never stored. It may come from Cluster API,
Crossplane, vcluster, Kamaji, Rancher or Argo CD, or hold a service account's
token. Only inline credentials are used: a Secret cannot run a program or name a file.

The only permission needed is get on that one Secret.`,
		Example: `  kubetoken secret --name prod-kubeconfig --namespace clusters --context management
  kubetoken secret --name prod-admin-kubeconfig --key admin.conf --kubeconfig robot.yaml
  kubetoken kubeconfig secret --name vc-dev --namespace dev --server https://dev.example.com`,
		PlaceOptions: []string{"kubeconfig", "namespace"},
		Declare:      declare,
	})
}

func declare(set *source.OptionSet) source.Binding {
	var o Options
	set.String(&o.Name, "name", "the Secret's name", source.NamesCluster, source.OneCluster)
	set.String(&o.Namespace, "namespace",
		"the Secret's namespace (default: the context's, else default)").Short = "n"
	set.String(&o.Key, "key", "the key to read, if several hold different kubeconfigs")
	set.String(&o.SecretContext, "secret-context",
		"the context of the kubeconfig in the Secret (default: its current or only one)", source.OneCluster)
	kube.Declare(set, "management cluster", &o.Kubeconfig, &o.Context, &o.ContextServer, &o.InCluster)
	set.String(&o.Server, "server", "the target cluster's URL; overrides the Secret", source.OneCluster)
	set.String(&o.TLSServerName, "tls-server-name", "the name to verify in the target cluster's certificate")
	set.String(&o.CertificateAuthority, "certificate-authority",
		"a `file` with the target cluster's CA; overrides the Secret", source.Path, source.ChoosesAddress)
	set.Bool(&o.SystemRoots, "system-roots", "trust the system's CAs instead of the CA in the Secret",
		source.ChoosesAddress)
	set.Bool(&o.AllowProxyURL, "allow-proxy-url", "allow proxy-url in the Secret")
	set.Bool(&o.AllowInsecureSkipTLSVerify, "allow-insecure-skip-tls-verify",
		"allow insecure-skip-tls-verify in the Secret")
	return source.Binding{
		New: func(env source.Env) (credential.Source, error) {
			o.Logger = env.Logger
			return New(o)
		},
		Label: func() string { return o.Name },
		Pin: func() (source.Pins, error) {
			pins, namespace, err := o.management().Pin(kube.Call{Source: "secret", Flag: "--name", Value: o.Name})
			if pins.Flags["context"] != "" {
				// The context may be given a namespace later, where another cluster's Secret has the same name.
				pins.Flags["namespace"] = cmp.Or(namespace, "default")
			} else if o.Namespace == "" && !o.InCluster {
				pins.Missing = cmp.Or(pins.Missing, "namespace")
			}
			return pins, err
		},
		Place:    o.place,
		List:     o.declareList(set),
		Complete: map[string]func() []string{"context": func() []string { return o.management().Contexts() }},
	}
}
