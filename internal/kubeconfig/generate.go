package kubeconfig

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Entry is one cluster and the plugin call for it.
type Entry struct {
	// Name is given to the context, the cluster and the user.
	Name    string
	Cluster credential.Cluster
	// Namespace, which may be empty, is the context's.
	Namespace string
	// OmitContext leaves the context out, for a merge that updates only the cluster and the user.
	OmitContext bool
	// CAFile is the broker's CA. It is named and not embedded, so that a new one is picked up.
	CAFile string
	// DefaultHome says that CAFile is in its default place, which Terraform can find under any HOME.
	DefaultHome bool

	APIVersion string
	Command    string
	Args       []string
	Env        map[string]string
	// InstallHint, which may be empty, is what kubectl prints if it cannot find Command.
	InstallHint string
	// InteractiveMode defaults to IfAvailable.
	InteractiveMode string
}

// These types fix the order of keys in generated files. client-go would sort the keys.
type document struct {
	APIVersion     string      `yaml:"apiVersion"`
	Kind           string      `yaml:"kind"`
	CurrentContext string      `yaml:"current-context"`
	Clusters       []namedItem `yaml:"clusters"`
	Contexts       []namedItem `yaml:"contexts"`
	Users          []namedItem `yaml:"users"`
}

type namedItem struct {
	Name    string            `yaml:"name"`
	Cluster *cluster          `yaml:"cluster,omitempty"`
	Context map[string]string `yaml:"context,omitempty"`
	User    map[string]plugin `yaml:"user,omitempty"`
}

type cluster struct {
	Server        string `yaml:"server"`
	CAFile        string `yaml:"certificate-authority,omitempty"`
	CAData        string `yaml:"certificate-authority-data,omitempty"`
	TLSServerName string `yaml:"tls-server-name,omitempty"`
	ProxyURL      string `yaml:"proxy-url,omitempty"`
	Insecure      bool   `yaml:"insecure-skip-tls-verify,omitempty"`
}

type plugin struct {
	APIVersion      string     `yaml:"apiVersion"`
	Command         string     `yaml:"command"`
	Args            []string   `yaml:"args"`
	Env             []variable `yaml:"env,omitempty"`
	InstallHint     string     `yaml:"installHint,omitempty"`
	InteractiveMode string     `yaml:"interactiveMode"`
}

type variable struct {
	Name  string `yaml:"name"`
	Value string `yaml:"value"`
}

// CA is empty under InsecureSkipTLSVerify, since client-go refuses the two together.
func (c Entry) CA() []byte {
	if c.Cluster.InsecureSkipTLSVerify {
		return nil
	}
	return c.Cluster.CertificateAuthority
}

// Proxy returns the cluster's proxy URL in the form that client-go accepts.
func (c Entry) Proxy() string { return PortableProxy(c.Cluster.ProxyURL) }

// Kubeconfig returns a whole kubeconfig, in YAML, that client-go has loaded and found usable.
func (c Entry) Kubeconfig() ([]byte, error) {
	exec := plugin{
		APIVersion: c.APIVersion, Command: c.Command, Args: c.Args, InstallHint: c.InstallHint,
		InteractiveMode: cmp.Or(c.InteractiveMode, "IfAvailable"),
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		exec.Env = append(exec.Env, variable{name, c.Env[name]})
	}
	context := map[string]string{"cluster": c.Name, "user": c.Name}
	if c.Namespace != "" {
		context["namespace"] = c.Namespace
	}
	var contexts []namedItem
	if !c.OmitContext {
		contexts = []namedItem{{Name: c.Name, Context: context}}
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := encoder.Encode(document{
		APIVersion: "v1", Kind: "Config", CurrentContext: c.Name,
		Clusters: []namedItem{{Name: c.Name, Cluster: &cluster{
			Server: c.Cluster.Server, CAFile: c.CAFile, CAData: base64.StdEncoding.EncodeToString(c.CA()),
			TLSServerName: c.Cluster.TLSServerName, ProxyURL: c.Proxy(),
			Insecure: c.Cluster.InsecureSkipTLSVerify,
		}}},
		Contexts: contexts,
		Users:    []namedItem{{Name: c.Name, User: map[string]plugin{"exec": exec}}},
	})
	if err == nil {
		err = checkUsable(out.Bytes(), c.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("kubectl would refuse the generated kubeconfig: %w", err)
	}
	return out.Bytes(), nil
}

func checkUsable(text []byte, name string) error {
	config, err := Parse(text)
	if err != nil {
		return err
	}
	cluster, user := config.Clusters[name], config.AuthInfos[name]
	if cluster == nil || user == nil {
		return malformed("its name is not text")
	}
	return Validate(*cluster, *user)
}
