// Package kubeconfigfile takes a cluster's credential and address from a kubeconfig of the user's own.
//
// The file is trusted: its exec plugin is run, and the files that it names are read. All are
// read again on every call. What is not there yet is NotReady, and never NotFound, since a
// missing file does not say that the cluster is gone.
package kubeconfigfile

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Options name a kubeconfig and one of its contexts. Only Path is required.
type Options struct {
	Path string
	// Context defaults to the file's current one.
	Context string
	// ContextServer, if set, is the URL at which that context must have its cluster.
	ContextServer string
	// Logger, which may be nil, logs each step at debug level.
	Logger *slog.Logger
}

func (o Options) context() kube.Options {
	return kube.Options{Kubeconfig: o.Path, Context: o.Context, Server: o.ContextServer}
}

type fileSource struct {
	options Options
	client  *kube.Client
}

// New checks the options. It reads no file and uses no network.
func New(options Options) (credential.Source, error) {
	if options.Path == "" {
		return nil, source.BadOption("path", "--path is required", "name the kubeconfig")
	}
	if err := options.context().Check(); err != nil {
		return nil, err
	}
	return &fileSource{options, kube.NewClient(options.Logger)}, nil
}

func (s *fileSource) Credential(ctx context.Context) (credential.Credential, error) {
	session, err := s.open()
	if err != nil {
		return credential.Credential{}, err
	}
	return session.Credential(ctx)
}

func (s *fileSource) Cluster(context.Context) (credential.Cluster, error) {
	session, err := s.open()
	if err != nil {
		return credential.Cluster{}, err
	}
	cluster := session.Cluster()
	if cluster.CertificateAuthority, err = kubeconfig.Authorities(cluster.CertificateAuthority); err != nil {
		return credential.Cluster{}, err
	}
	return cluster, nil
}

func (s *fileSource) open() (*kube.Session, error) {
	if _, err := s.options.checkedPath(); err != nil {
		return nil, err
	}
	session, err := s.client.Open(s.options.context())
	if notWrittenYet(err) {
		hint := "check the path, or run `kubetoken wait` with the same flags until the file is written"
		if errors.Is(err, kube.ErrNoContext) {
			hint = credential.HintOf(err)
		}
		return nil, credential.Errorf(credential.NotReady, "%w", err).WithHint("%s", hint)
	}
	if err != nil {
		return nil, err
	}
	return session, session.CheckPortable()
}

func notWrittenYet(err error) bool {
	return errors.Is(err, kube.ErrNoKubeconfig) || errors.Is(err, kube.ErrNoContext) || errors.Is(err, fs.ErrNotExist)
}

// checkedPath refuses a path that can never become a kubeconfig, so that `kubetoken wait` does not wait for it.
func (o Options) checkedPath() (string, error) {
	path, err := host.AbsPath(o.Path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return "", credential.Errorf(credential.Usage,
			"--path %s is not a regular file, so it cannot be read again for each call", path).
			WithHint("save the kubeconfig in a file")
	}
	if listed := filepath.SplitList(o.Path); err != nil && len(listed) > 1 {
		if _, err := os.Stat(listed[0]); err == nil {
			return "", credential.Errorf(credential.Usage, "--path takes one file, not a list as KUBECONFIG does")
		}
	}
	return path, nil
}
