package gardener

import (
	"cmp"
	"encoding/json"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func init() {
	source.Register(source.Definition{
		Name:  "gardener",
		Title: "Gardener",
		Short: "A client certificate for a Gardener shoot",
		Long: `Ask a garden for a short-lived client certificate for one of its shoots.

The certificate is cached, separately for each identity, until shortly before it
expires. With provideClusterInfo, any setting that the flags leave out is taken
from gardenlogin's cluster extension.`,
		Example: `  kubetoken gardener --shoot prod --project shop --kubeconfig robot.yaml
  kubetoken gardener --shoot prod --namespace garden-shop --garden landscape-live --access viewer
  kubetoken kubeconfig gardener --shoot prod --project shop --context garden --merge ~/.kube/config`,
		Variables:    []string{"KUBECONFIG", "GL_", "GCTL_"},
		PlaceOptions: []string{"kubeconfig", "project"},
		Declare:      declare,
	})
}

func declare(set *source.OptionSet) source.Binding {
	o := Options{Access: admin, Duration: defaultDuration}
	set.String(&o.Shoot, "shoot", "the shoot's name", source.NamesCluster, source.OneCluster)
	set.String(&o.Project, "project", "the shoot's project, whose namespace is looked up")
	set.String(&o.Namespace, "namespace",
		"the shoot's namespace, in place of --project (default: the context's)").Short = "n"
	set.String(&o.Access, "access", "admin, viewer, or auto, which uses viewer if admin is forbidden")
	set.Duration(&o.Duration, "duration",
		"the certificate's lifetime, at least 10m; the garden may shorten it")
	set.String(&o.Address, "address",
		"the advertised address to use: external (default), internal, wildcard-tls-seed-bound or unmanaged",
		source.ChoosesAddress)
	kube.Declare(set, "garden", &o.Kubeconfig, &o.Context, &o.ContextServer, &o.InCluster)
	set.String(&o.Garden, "garden",
		"the garden's identity or alias in gardenlogin's or gardenctl's configuration", source.ImpliesAccount)
	set.String(
		&o.GardenConfig,
		"garden-config",
		"configuration file for --garden (default: ~/.garden/gardenlogin.yaml, else gardenctl-v2.yaml)",
		source.Path,
		source.ImpliesAccount,
	)
	return source.Binding{
		New: func(env source.Env) (credential.Source, error) {
			o.Cache, o.Logger = env.Cache, env.Logger
			if env.ClusterInfo == nil {
				return New(o)
			}
			if err := o.fillFromExtension(env.ClusterInfo.Config.Raw); err != nil {
				return nil, err
			}
			return newSource(o, env.ClusterInfo.CertificateAuthorityData)
		},
		Label: func() string { return o.Shoot },
		Pin:   o.pin,
		Place: o.place,
		List:  o.list,
		Complete: map[string]func() []string{
			"context": o.contexts,
			"access":  func() []string { return accessLevels },
			"address": func() []string { return addresses },
		},
	}
}

func (o *Options) contexts() []string {
	located, _ := o.withGarden()
	return located.management().Contexts()
}

// fillFromExtension takes what the flags leave open from gardenlogin's cluster extension.
func (o *Options) fillFromExtension(config json.RawMessage) error {
	var extension struct {
		Shoot struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"shootRef"`
		Garden string `json:"gardenClusterIdentity"`
	}
	if len(config) > 0 && json.Unmarshal(config, &extension) != nil {
		return credential.Errorf(credential.Malformed,
			"the cluster's extension client.authentication.k8s.io/exec is not gardenlogin's").
			WithHint("it takes shootRef, with a namespace and a name, and gardenClusterIdentity")
	}
	o.Shoot = cmp.Or(o.Shoot, extension.Shoot.Name)
	if o.Project == "" {
		o.Namespace = cmp.Or(o.Namespace, extension.Shoot.Namespace)
	}
	if o.Kubeconfig+o.Context == "" && !o.InCluster {
		o.Garden = cmp.Or(o.Garden, extension.Garden)
	}
	return nil
}

func (o *Options) pin() (source.Pins, error) {
	// The extension that names the shoot names its garden too.
	if o.Shoot == "" {
		return source.Pins{}, nil
	}
	located, err := o.withGarden()
	if err != nil {
		return source.Pins{}, err
	}
	pins, namespace, err := located.management().Pin(kube.Call{Source: "gardener", Flag: "--shoot", Value: o.Shoot})
	if o.Project == "" {
		if pins.Flags["namespace"] = namespace; namespace == "" && o.Namespace == "" && !o.InCluster {
			pins.Missing = cmp.Or(pins.Missing, "namespace")
		}
	}
	// Pin gardenlogin's configuration, not the kubeconfig that it names now.
	if located.GardenConfig != "" {
		pins.Flags["garden-config"], pins.Flags["kubeconfig"] = located.GardenConfig, ""
	}
	return pins, err
}
