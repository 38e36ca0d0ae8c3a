package kubeconfigfile

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func init() {
	source.Register(source.Definition{
		Name:  "file",
		Title: "Any kubeconfig of your own",
		Short: "The credential of any kubeconfig of your own",
		Long: `Take a cluster's credential and address from a kubeconfig, running its exec plugin
if it has one.

With this source, run, wait, the broker and the Terraform provider work with any
cluster. The file is read on every call. A missing file counts as "not ready".`,
		Example: `  kubetoken run file --path /etc/rancher/k3s/k3s.yaml -- helm list
  kubetoken wait file --path ./talos.kubeconfig
  kubetoken kubeconfig file --path ~/.kube/config --context oke --broker -o terraform`,
		Declare: declare,
	})
}

func declare(set *source.OptionSet) source.Binding {
	var o Options
	set.String(&o.Path, "path", "the kubeconfig `file`", source.NamesCluster, source.Path)
	set.String(&o.Context, "context", "the context to use (default: the current one)")
	set.String(&o.ContextServer, kube.ServerFlag, "fail unless the context's server is this `URL`")
	return source.Binding{
		New: func(env source.Env) (credential.Source, error) {
			o.Logger = env.Logger
			return New(o)
		},
		Label:     o.label,
		Pin:       o.pin,
		Place:     o.place,
		Namespace: o.namespace,
		Complete:  map[string]func() []string{"context": func() []string { return o.context().Contexts() }},
	}
}

// label is the context, else the file's name.
func (o *Options) label() string {
	if o.Path == "" {
		return ""
	}
	name := filepath.Base(o.Path)
	return cmp.Or(o.Context, strings.TrimSuffix(name, filepath.Ext(name)), name)
}

func (o *Options) place() source.Place {
	path, _ := host.AbsPath(o.Path)
	// The folder tells apart files that are all called kubeconfig.
	return source.Place{Account: path, AccountLabel: filepath.Base(filepath.Dir(path)), Name: o.Context}
}

func (o *Options) namespace() string {
	if _, err := o.checkedPath(); err != nil {
		return ""
	}
	return o.context().Place("").Area
}

// pin leaves the server to FindPins, which only generated entries use. A running proxy must follow the file when
// Terraform replaces the cluster.
func (o *Options) pin() (source.Pins, error) {
	path, err := o.checkedPath()
	if err != nil {
		return source.Pins{}, err
	}
	found, _, err := o.context().Pin(kube.Call{Source: "file", Flag: "--path", Value: path})
	if err != nil && !notWrittenYet(err) {
		return source.Pins{}, err
	}
	pins := source.Pins{Flags: map[string]string{"context": cmp.Or(o.Context, found.Flags["context"])}}
	if o.ContextServer == "" {
		pins.Missing = kube.ServerFlag
	}
	return pins, nil
}

// FindPins returns the server that the context has now.
func (s *fileSource) FindPins(context.Context) (map[string]string, error) {
	session, err := s.open()
	if err != nil {
		return nil, err
	}
	return session.Pins(), nil
}
