package run

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/proxy"
)

// withKubeconfig runs cmd with a kubeconfig that exists only meanwhile.
func withKubeconfig(cmd *exec.Cmd, call *auth.Call, private *proxy.Private) (ending, error) {
	// From here on a signal must not end this process, or the folder would stay.
	signals, release := holdSignals()
	defer release()
	dir, err := os.MkdirTemp("", "kubetoken-run-")
	if err != nil {
		return ending{}, fmt.Errorf("cannot make a folder for the kubeconfig: %w", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if dir, err = filepath.Abs(dir); err != nil {
		return ending{}, err
	}
	path := filepath.Join(dir, "config")
	if err := writeKubeconfig(path, call, private); err != nil {
		return ending{}, fmt.Errorf("cannot write the kubeconfig: %w", err)
	}
	cmd.Env = commandEnvironment(call.Env(), path, contextName(call), private.URL)
	if err := checkStartUpFiles(cmd, call.Timeout); err != nil {
		return ending{}, err
	}
	return supervise(cmd, signals)
}

func contextName(call *auth.Call) string { return call.Definition.Name + "-" + call.Cluster }

func writeKubeconfig(path string, call *auth.Call, private *proxy.Private) error {
	name := contextName(call)
	config := api.Config{
		CurrentContext: name,
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: call.Namespace()}},
		Clusters:       map[string]*api.Cluster{name: {Server: private.URL, CertificateAuthorityData: private.CA}},
		AuthInfos:      map[string]*api.AuthInfo{name: {Token: private.Token}},
	}
	if extension, err := describe(call); err == nil {
		config.Contexts[name].Extensions = map[string]runtime.Object{kube.ProxiedExtension: extension}
	}
	if err := clientcmd.Validate(config); err != nil {
		return err
	}
	text, err := clientcmd.Write(config)
	if err != nil {
		return err
	}
	return host.WritePrivate(path, text)
}

// describe lets `kubetoken whoami` follow the login behind the proxy. It fails for flags that hold a secret.
func describe(call *auth.Call) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(context.Background(), call.Timeout)
	defer cancel()
	pinned, pins, err := call.Pin(ctx)
	if err != nil {
		return nil, err
	}
	plugin := kube.PluginCall{Command: "kubetoken", Args: cmdline.Arguments(pinned, "no-cache")}
	for name, value := range pins.Env {
		plugin.Env = append(plugin.Env, name+"="+value)
	}
	return plugin.Extension()
}
