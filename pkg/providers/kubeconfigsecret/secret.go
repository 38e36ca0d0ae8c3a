// Package kubeconfigsecret reads a cluster's credential and address from a
// Secret in another cluster, the management cluster.
//
// The Secret is read on every call and never stored. It is untrusted: only
// inline credentials are taken from it, and no error quotes its values.
package kubeconfigsecret

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Options name a Secret and the cluster that holds it. Only Name is required.
type Options struct {
	Name string
	// Namespace defaults to the management context's, and then to "default".
	Namespace string
	// Key chooses among several different kubeconfigs in the Secret.
	Key string
	// SecretContext chooses a context of the kubeconfig in the Secret.
	SecretContext string

	// Kubeconfig is the management cluster's. It defaults to KUBECONFIG, and then to ~/.kube/config.
	Kubeconfig string
	// Context is the management cluster's. It defaults to the current one.
	Context string
	// ContextServer, if set, is the URL at which that context must have the management cluster.
	ContextServer string
	// InCluster reaches the management cluster as the pod's service account.
	InCluster bool

	// Server and TLSServerName replace what the Secret says.
	Server        string
	TLSServerName string
	// CertificateAuthority names a PEM file to trust in place of the Secret's CA.
	// SystemRoots trusts the system's instead.
	CertificateAuthority string
	SystemRoots          bool
	// AllowProxyURL and AllowInsecureSkipTLSVerify let Cluster return those
	// settings of the Secret's. Without them it refuses a Secret that has one.
	AllowProxyURL              bool
	AllowInsecureSkipTLSVerify bool

	// Logger, which may be nil, logs each step at debug level.
	Logger *slog.Logger
}

func (o Options) management() kube.Options {
	return kube.Options{Kubeconfig: o.Kubeconfig, Context: o.Context, InCluster: o.InCluster, Server: o.ContextServer}
}

type secretSource struct {
	options Options
	client  *kube.Client
}

// New checks the options. It reads no file and uses no network.
func New(options Options) (credential.Source, error) {
	if options.Name == "" {
		return nil, source.BadOption("name", "--name is required", "name the Secret that holds the kubeconfig")
	}
	if err := options.check(); err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &secretSource{options, kube.NewClient(options.Logger)}, nil
}

func (o Options) check() error {
	_, isURL := kubeconfig.ServerURL(o.Server)
	switch {
	case o.Server != "" && !isURL:
		return source.BadOption("server", "--server must be an https:// URL", "")
	case o.TLSServerName != "" && (!source.IsToken(o.TLSServerName) || strings.Contains(o.TLSServerName, "/")):
		return source.BadOption("tls-server-name", "--tls-server-name must be a host name", "")
	case o.CertificateAuthority != "" && o.SystemRoots:
		return source.BadOption("system-roots", "--certificate-authority cannot be used with --system-roots", "")
	}
	return cmp.Or(kube.CheckNameOption("name", o.Name), kube.CheckNameOption("namespace", o.Namespace),
		o.management().Check())
}

func (o Options) namespace(session *kube.Session) string {
	return cmp.Or(o.Namespace, session.Namespace(), "default")
}

func (s *secretSource) Credential(ctx context.Context) (credential.Credential, error) {
	found, err := s.read(ctx, nil)
	return found.cred, err
}

func (s *secretSource) Cluster(ctx context.Context) (credential.Cluster, error) {
	ca, err := readAuthority(s.options.CertificateAuthority)
	if err != nil {
		return credential.Cluster{}, err
	}
	found, err := s.read(ctx, ca)
	if err != nil {
		return credential.Cluster{}, err
	}
	return found.cluster, found.clusterErr
}

func readAuthority(path string) ([]byte, error) {
	const largest = 4 << 20
	if path == "" {
		return nil, nil
	}
	path, err := host.AbsPath(path)
	if err != nil {
		return nil, err
	}
	text, err := host.ReadText(path, largest)
	if err != nil {
		return nil, credential.Errorf(credential.Usage, "cannot read --certificate-authority: %w", err)
	}
	if bundle, _ := kubeconfig.Authorities(text); bundle != nil {
		return bundle, nil
	}
	return nil, credential.Errorf(credential.Malformed, "--certificate-authority: %s holds no PEM certificate", path)
}

type secret struct {
	Metadata struct {
		Owners []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Type string            `json:"type"`
	Data map[string][]byte `json:"data"`
}

// read takes the CA that replaces the Secret's, or nil.
func (s *secretSource) read(ctx context.Context, ca []byte) (candidate, error) {
	o := s.options
	session, err := s.client.Open(o.management())
	if err != nil {
		return candidate{}, err
	}
	defer session.Close()
	namespace := o.namespace(session)
	var object secret
	err = kube.Do(ctx, session, kube.Request{
		Version: "v1", Namespace: namespace, Resource: "secrets", Name: o.Name, Kind: "Secret",
	}, &object)
	if err != nil {
		return candidate{}, adviseForGardener(err, namespace, o.Name)
	}

	chosen := choice{key: o.Key, context: o.SecretContext, override: kubeconfig.Override{
		Server: o.Server, TLSServerName: o.TLSServerName, CA: ca, SystemRoots: o.SystemRoots,
		AllowProxy: o.AllowProxyURL, AllowInsecure: o.AllowInsecureSkipTLSVerify,
	}}
	found, err := find(object.Data, chosen)
	where := "secret " + namespace + "/" + o.Name
	if found.key != "" {
		where += ", key " + kubeconfig.List(found.key)
	}
	if err := object.checkCrossplane(where, found); err != nil {
		return candidate{}, err
	}
	if err = cmp.Or(err, found.credErr); err != nil {
		return candidate{}, advise(where, err)
	}
	o.Logger.Debug("credential found", "in", where, "expires", found.cred.Expiry)
	// A Secret of this type holds a token for the management cluster itself. That token
	// would not work at the address of `kubectl proxy` or of the broker.
	if object.Type == "kubernetes.io/service-account-token" && errors.Is(found.clusterErr, kubeconfig.ErrNoServer) &&
		session.Encrypted() && !session.Brokered() {
		found.cluster, found.clusterErr = session.Cluster(), nil
		found.cluster.TLSServerName = cmp.Or(o.TLSServerName, found.cluster.TLSServerName)
		if ca != nil || o.SystemRoots {
			found.cluster.CertificateAuthority, found.cluster.InsecureSkipTLSVerify = ca, false
		}
	}
	if found.clusterErr != nil {
		found.clusterErr = advise(where, found.clusterErr)
	}
	return found, nil
}
