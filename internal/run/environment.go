package run

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
)

// runVariable tells the command, and a shell's start-up files, that they are under `run`. It holds the context's name.
const runVariable = "KUBETOKEN_RUN"

// controlled are the variables that decide which cluster Terraform's providers, Helm and kubectl reach.
var controlled = []string{
	"KUBECONFIG", "KUBE_CONFIG_PATH", "KUBE_CONFIG", "KUBE_CONFIG_PATHS", "KUBE_LOAD_CONFIG_FILE",
	"KUBE_CTX", "KUBE_CTX_AUTH_INFO", "KUBE_CTX_CLUSTER",
	"KUBE_HOST", "KUBE_INSECURE", "KUBE_TLS_SERVER_NAME", "KUBE_CLUSTER_CA_CERT_DATA", "KUBE_PROXY_URL",
	"KUBE_TOKEN", "KUBE_USER", "KUBE_PASSWORD", "KUBE_CLIENT_CERT_DATA", "KUBE_CLIENT_KEY_DATA",
	"HELM_KUBEAPISERVER", "HELM_KUBECAFILE", "HELM_KUBECONTEXT", "HELM_KUBETOKEN",
	"HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "HELM_KUBETLS_SERVER_NAME", "KUBERNETES_MASTER",
	// Without these two, no client falls back to the cluster of the pod that it runs in.
	"KUBERNETES_SERVICE_HOST", "KUBE_IN_CLUSTER_CONFIG",
}

// commandEnvironment returns env with the controlled variables leading to kubeconfig and nowhere else.
func commandEnvironment(env host.Environment, kubeconfig, contextName, server string) []string {
	// kubectl caches discovery by port, so each run would leave a folder in HOME.
	cache := cmp.Or(env.Get("KUBECACHEDIR"), filepath.Join(filepath.Dir(kubeconfig), "cache"))
	return env.Without(controlled...).With(
		"KUBECONFIG="+kubeconfig, "KUBE_CONFIG_PATH="+kubeconfig, "KUBECACHEDIR="+cache, runVariable+"="+contextName,
		// A child that outlives the kubeconfig gets this closed port, in place of localhost:8080.
		// With https, kubectl would ask for a password first.
		"KUBERNETES_MASTER="+strings.Replace(server, "https:", "http:", 1),
	).List()
}
