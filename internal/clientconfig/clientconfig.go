// Package clientconfig writes what a client needs to reach one cluster through
// kubetoken: a kubeconfig, or Terraform provider blocks.
package clientconfig

import (
	"bytes"
	"encoding/base64"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubetoken/kubetoken/internal/tfblock"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Config is one cluster and the plugin call for it.
type Config struct {
	// Name is given to the context, the cluster and the user.
	Name    string
	Cluster credential.Cluster
	// CAFile is the broker's CA. It is named and not embedded, so that a new one is picked up.
	CAFile string
	// DefaultHome says that CAFile is in its default place, which Terraform can find under any HOME.
	DefaultHome bool

	APIVersion string
	Command    string
	Args       []string
	Env        map[string]string
}

type document struct {
	APIVersion     string  `yaml:"apiVersion"`
	Kind           string  `yaml:"kind"`
	CurrentContext string  `yaml:"current-context"`
	Clusters       []entry `yaml:"clusters"`
	Contexts       []entry `yaml:"contexts"`
	Users          []entry `yaml:"users"`
}

type entry struct {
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
	InteractiveMode string     `yaml:"interactiveMode"`
}

type variable struct {
	Name  string `yaml:"name"`
	Value string `yaml:"value"`
}

// ca is empty under InsecureSkipTLSVerify, since client-go refuses the two together.
func (c Config) ca() []byte {
	if c.Cluster.InsecureSkipTLSVerify {
		return nil
	}
	return c.Cluster.CertificateAuthority
}

// Kubeconfig returns a whole kubeconfig, in YAML.
func (c Config) Kubeconfig() ([]byte, error) {
	exec := plugin{APIVersion: c.APIVersion, Command: c.Command, Args: c.Args, InteractiveMode: "IfAvailable"}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		exec.Env = append(exec.Env, variable{name, c.Env[name]})
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := encoder.Encode(document{
		APIVersion: "v1", Kind: "Config", CurrentContext: c.Name,
		Clusters: []entry{{Name: c.Name, Cluster: &cluster{
			Server: c.Cluster.Server, CAFile: c.CAFile, CAData: base64.StdEncoding.EncodeToString(c.ca()),
			TLSServerName: c.Cluster.TLSServerName, ProxyURL: c.Cluster.ProxyURL, Insecure: c.Cluster.InsecureSkipTLSVerify,
		}}},
		Contexts: []entry{{Name: c.Name, Context: map[string]string{"cluster": c.Name, "user": c.Name}}},
		Users:    []entry{{Name: c.Name, User: map[string]plugin{"exec": exec}}},
	})
	return out.Bytes(), err
}

// Terraform returns blocks for the kubernetes provider and for version 3 of the helm provider.
func (c Config) Terraform() string {
	block := tfblock.Provider{
		Name: "kubernetes", Host: tfblock.String(c.Cluster.Server),
		TLSServerName: optional(c.Cluster.TLSServerName), ProxyURL: optional(c.Cluster.ProxyURL),
		Exec: tfblock.Exec{APIVersion: tfblock.String(c.APIVersion), Command: tfblock.String(c.Command), Args: tfblock.Strings(c.Args...), Env: map[string]tfblock.Expr{}},
	}
	for name, value := range c.Env {
		block.Exec.Env[name] = tfblock.String(value)
	}
	switch {
	case c.DefaultHome:
		block.CA = tfblock.BrokerCA
	case c.CAFile != "":
		block.CA = tfblock.File(c.CAFile)
	case c.Cluster.InsecureSkipTLSVerify:
		block.Insecure = "true"
	case len(c.ca()) > 0:
		block.CA = "base64decode(" + tfblock.String(base64.StdEncoding.EncodeToString(c.ca())) + ")"
	}
	helm := block
	helm.Name, helm.Syntax = "helm", tfblock.Helm3
	return block.String() + "\n" + helm.String()
}

func optional(text string) tfblock.Expr {
	if text == "" {
		return ""
	}
	return tfblock.String(text)
}
