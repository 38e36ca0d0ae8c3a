package config

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// CheckKubeVariables refuses the KUBE_* variables that keep a client from using a kubetoken_connection. The helm and
// kubernetes providers merge them with their blocks, whose host, CA and token override only their own counterparts.
func CheckKubeVariables(host, ca, token string, getenv func(string) string) error {
	refuse := func(variable, effect string) error {
		return credential.Errorf(credential.Usage, "%s %s, so the helm and kubernetes providers cannot use this "+
			"connection", variable, effect).
			WithHint("unset %s. If another provider block needs the setting, write it in that block. To reach this "+
				"cluster through a proxy, set cluster_proxy", variable)
	}
	if insecure, _ := strconv.ParseBool(getenv("KUBE_INSECURE")); insecure {
		return refuse("KUBE_INSECURE", "is true")
	}
	for _, variable := range []string{"KUBE_PROXY_URL", "KUBE_TLS_SERVER_NAME", "KUBE_USER", "KUBE_PASSWORD"} {
		if getenv(variable) != "" {
			return refuse(variable, "is set")
		}
	}
	overrides := clientcmd.ConfigOverrides{
		ClusterInfo: clientcmdapi.Cluster{Server: host, CertificateAuthorityData: []byte(ca)},
		AuthInfo: clientcmdapi.AuthInfo{
			Token:                 token,
			ClientCertificateData: []byte(getenv("KUBE_CLIENT_CERT_DATA")),
			ClientKeyData:         []byte(getenv("KUBE_CLIENT_KEY_DATA")),
		},
	}
	if mergeProblem(nil, overrides) != "" {
		return refuse("KUBE_CLIENT_CERT_DATA", "and KUBE_CLIENT_KEY_DATA are not a valid pair")
	}
	overrides.CurrentContext = getenv("KUBE_CTX")
	overrides.Context = clientcmdapi.Context{
		AuthInfo: getenv("KUBE_CTX_AUTH_INFO"),
		Cluster:  getenv("KUBE_CTX_CLUSTER"),
	}
	// The providers differ on which of the two variables wins, so both are checked.
	for variable, paths := range map[string][]string{
		"KUBE_CONFIG_PATH":  {getenv("KUBE_CONFIG_PATH")},
		"KUBE_CONFIG_PATHS": filepath.SplitList(getenv("KUBE_CONFIG_PATHS")),
	} {
		if getenv(variable) == "" {
			continue
		}
		if problem := mergeProblem(paths, overrides); problem != "" {
			return refuse(variable, "names a kubeconfig "+problem)
		}
	}
	return nil
}

// mergeProblem builds a client as those providers do, and says what is wrong with it. It sends no request, and runs
// no exec plugin. client-go's own errors are not shown, because they can quote the file.
func mergeProblem(paths []string, overrides clientcmd.ConfigOverrides) string {
	rules := clientcmd.ClientConfigLoadingRules{Precedence: slices.Clone(paths)}
	for i, path := range paths {
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(filepath.ToSlash(path), "~/") {
			rules.Precedence[i] = filepath.Join(home, path[1:])
		}
	}
	if len(paths) == 1 {
		rules.ExplicitPath = rules.Precedence[0]
	}
	loaded, err := rules.Load()
	if err != nil {
		return "that is missing or cannot be read"
	}
	merged := clientcmd.NewNonInteractiveClientConfig(*loaded, overrides.CurrentContext, &overrides, nil)
	client, err := merged.ClientConfig()
	switch {
	case err != nil:
		return "whose context (see KUBE_CTX) is missing, is not valid, or has a user name and password"
	case client.Proxy != nil:
		return "whose cluster has a proxy-url"
	case client.BearerTokenFile != "":
		return "whose user has a tokenFile"
	case client.Impersonate.UserName != "":
		return "whose user impersonates another user"
	case client.AuthProvider != nil && client.AuthProvider.Name == "oidc":
		// Those providers have this plugin, and it leaves a request that has a token alone.
		client.AuthProvider = nil
	}
	if _, err := rest.TransportFor(client); err != nil {
		return "whose user has a client certificate, auth-provider or exec plugin that cannot be loaded"
	}
	return ""
}
