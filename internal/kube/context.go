package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// ErrNoKubeconfig and ErrNoContext are wrapped by the errors for a file or context that does not exist yet.
var (
	ErrNoKubeconfig = errors.New("there is no kubeconfig")
	ErrNoContext    = errors.New("there is no")
)

// entries are the chosen context with its cluster and user. Their paths are absolute.
type entries struct {
	// name is for messages.
	name      string
	context   string
	namespace string
	userName  string
	cluster   clientcmdapi.Cluster
	user      clientcmdapi.AuthInfo
	// extensions are the context's own.
	extensions map[string]runtime.Object
	// files are those that gave the context, its cluster and its user.
	files []string
}

func (o Options) load() (*entries, error) {
	if o.InCluster {
		return loadPod(serviceAccountDir)
	}
	paths, err := kubeconfig.Paths(o.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config, files, err := kubeconfig.Load(paths)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil,
			credential.Errorf(credential.NoCredentials, "%w at %s", ErrNoKubeconfig, strings.Join(paths, " or ")).
				WithHint("set --kubeconfig or KUBECONFIG, or in a pod use --in-cluster")
	}
	return choose(config, files, o.Context)
}

// choose refuses a context whose cluster or user is not defined, where client-go would go on without it.
func choose(config *clientcmdapi.Config, files []string, asked string) (*entries, error) {
	name := cmp.Or(asked, config.CurrentContext)
	pair := config.Contexts[name]
	if pair == nil || name == "" {
		return nil, noContext(config, files, name, asked != "")
	}
	cluster, user := config.Clusters[pair.Cluster], config.AuthInfos[pair.AuthInfo]
	switch {
	case cluster == nil || pair.Cluster == "":
		return nil, malformed("context %q in %s names the cluster %s, which is not defined",
			name, pair.LocationOfOrigin, redact.Quote(pair.Cluster))
	case pair.AuthInfo == "":
		user = &clientcmdapi.AuthInfo{}
	case user == nil:
		return nil, malformed("context %q in %s names the user %s, who is not defined",
			name, pair.LocationOfOrigin, redact.Quote(pair.AuthInfo))
	}
	origins := []string{pair.LocationOfOrigin, cluster.LocationOfOrigin, user.LocationOfOrigin}
	return &entries{
		name: fmt.Sprintf("context %q", name), context: name, namespace: pair.Namespace, cluster: *cluster, user: *user,
		userName: pair.AuthInfo, extensions: pair.Extensions,
		files: slices.DeleteFunc(files, func(path string) bool { return !slices.Contains(origins, path) }),
	}, nil
}

func noContext(config *clientcmdapi.Config, files []string, name string, asked bool) error {
	kind, what := credential.NoCredentials, "context "+redact.Quote(name)
	if asked {
		kind = credential.Usage
	} else if name == "" {
		what = "current context"
	}
	err := credential.Errorf(kind, "%w %s in %s", ErrNoContext, what, strings.Join(files, ", "))
	if len(config.Contexts) == 0 {
		return err.WithHint("add one, or name another kubeconfig")
	}
	return err.WithHint("choose one with --context: %s", kubeconfig.List(kubeconfig.ContextNames(config)...))
}

func loadPod(dir string) (*entries, error) {
	address, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if address == "" || port == "" {
		return nil, credential.Errorf(credential.NoCredentials,
			"--in-cluster needs KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT, which a pod has").
			WithHint("outside a pod, use --kubeconfig")
	}
	// Without this file the namespace comes from a flag.
	namespace, _ := host.ReadText(filepath.Join(dir, "namespace"), largestReference)
	return &entries{
		name: "the pod's service account", namespace: strings.TrimSpace(string(namespace)),
		cluster: clientcmdapi.Cluster{
			Server: "https://" + net.JoinHostPort(address, port), CertificateAuthority: filepath.Join(dir, "ca.crt"),
		},
		user: clientcmdapi.AuthInfo{TokenFile: filepath.Join(dir, "token")},
	}, nil
}

func malformed(format string, args ...any) *credential.Error {
	return credential.Errorf(credential.Malformed, format, args...)
}
