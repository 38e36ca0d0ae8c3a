package main

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/web"
)

// connect gives the provider block to client-go, as the real providers do, and returns a client and the server's URL.
//
// It overlooks the faults that keep a credential from being sent, but do not change whose it is: a host without
// a scheme, a certificate in base64 and a removed api_version. So such a block still has an identity to compare.
func (p *provider) connect() (*http.Client, string, error) {
	settings := p.settings
	if nested, _ := settings["kubernetes"].(object); nested != nil {
		settings = nested
	}
	pem := func(name string) []byte {
		if decoded, err := base64.StdEncoding.DecodeString(text(settings, name)); err == nil {
			return decoded
		}
		return []byte(text(settings, name))
	}
	overrides := &clientcmd.ConfigOverrides{
		CurrentContext: text(settings, "config_context"),
		ClusterInfo: api.Cluster{
			Server:                   text(settings, "host"),
			CertificateAuthorityData: pem("cluster_ca_certificate"),
		},
		AuthInfo: api.AuthInfo{
			Token:                 cmp.Or(text(settings, "token"), os.Getenv("KUBE_TOKEN")),
			ClientCertificateData: pem("client_certificate"), ClientKeyData: pem("client_key"),
		},
	}
	if host := &overrides.ClusterInfo.Server; *host != "" && !strings.Contains(*host, "://") {
		*host = "https://" + *host
	}
	if exec, _ := settings["exec"].(object); exec != nil {
		overrides.AuthInfo.Exec = execConfig(exec)
	}
	path := strings.Replace(
		cmp.Or(text(settings, "config_path"), os.Getenv("KUBE_CONFIG_PATH")),
		"~",
		os.Getenv("HOME"),
		1,
	)
	if path == "" && overrides.ClusterInfo.Server == "" {
		return nil, "", errors.New("the provider block names no cluster")
	}
	return newClient(path, overrides)
}

func execConfig(exec object) *api.ExecConfig {
	config := &api.ExecConfig{
		APIVersion: strings.Replace(text(exec, "api_version"), "v1alpha1", "v1beta1", 1),
		Command:    text(exec, "command"), InteractiveMode: api.NeverExecInteractiveMode,
	}
	args, _ := exec["args"].([]any)
	for _, arg := range args {
		word, _ := arg.(string)
		config.Args = append(config.Args, word)
	}
	env, _ := exec["env"].(object)
	for name := range env {
		config.Env = append(config.Env, api.ExecEnvVar{Name: name, Value: text(env, name)})
	}
	return config
}

func newClient(kubeconfig string, overrides *clientcmd.ConfigOverrides) (*http.Client, string, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}, overrides).ClientConfig()
	if err != nil {
		return nil, "", err
	}
	config.Dial = web.Dial
	client, err := rest.HTTPClientFor(config)
	return client, config.Host, err
}

// whoami returns the user and the groups as the API server sees them, or "error: " and the reason that it sees none.
func (p *provider) whoami() string {
	var review struct {
		Status struct {
			UserInfo struct {
				Username string
				Groups   []string
			}
		}
	}
	client, server, err := p.connect()
	if err == nil {
		err = post(client, server+"/apis/authentication.k8s.io/v1/selfsubjectreviews",
			object{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}, &review)
	}
	if err != nil {
		return "error: " + err.Error()
	}
	user := review.Status.UserInfo
	return strings.Replace(strings.Join(append([]string{user.Username}, user.Groups...), " in "),
		" in system:authenticated", "", 1)
}

// gardenlogin asks the garden in ~/.garden/GARDEN.yaml for a shoot's certificate, and prints it as an ExecCredential.
func gardenlogin() error {
	flags := flag.NewFlagSet("gardenlogin", flag.ExitOnError)
	name, namespace := flags.String("name", "", ""), flags.String("namespace", "", "")
	garden := flags.String("garden-cluster-identity", "", "")
	access := flags.String("access-level", cmp.Or(os.Getenv("GL_ACCESS_LEVEL"), "admin"), "")
	_ = flags.Parse(os.Args[2:])
	client, server, err := newClient(os.Getenv("HOME")+"/.garden/"+*garden+".yaml", &clientcmd.ConfigOverrides{})
	if err != nil {
		return err
	}
	kinds := map[string]string{"admin": "AdminKubeconfigRequest", "viewer": "ViewerKubeconfigRequest"}
	var answer struct{ Status struct{ Kubeconfig []byte } }
	if err := post(client,
		fmt.Sprintf("%s/apis/core.gardener.cloud/v1beta1/namespaces/%s/shoots/%s/%skubeconfig", server, *namespace,
			*name, *access),
		object{
			"apiVersion": "authentication.gardener.cloud/v1alpha1",
			"kind":       kinds[*access],
		}, &answer); err != nil {
		return err
	}
	shoot, err := clientcmd.RESTConfigFromKubeConfig(answer.Status.Kubeconfig)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(object{
		"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
		"status": object{"clientCertificateData": string(shoot.CertData), "clientKeyData": string(shoot.KeyData)},
	})
}
