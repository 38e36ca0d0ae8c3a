package config_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubeapi"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestKubeVariablesThatBypassTheConnection(t *testing.T) {
	s := testkit.NewSandbox(t)
	s.Enter()
	const marker = "s3cr3t-marker"
	kubeconfigWith := func(user string) string {
		return kubeapi.Kubeconfig("prod", "https://127.0.0.1:1", testkit.WebCA().PEM, user)
	}
	file := func(name, user string) string { return s.Write(name, kubeconfigWith(user)) }
	plain := file("plain", "{token: "+marker+"}")
	proxied := s.Write("proxied",
		strings.Replace(kubeconfigWith("{}"), "server:", "proxy-url: http://127.0.0.1:1\n    server:", 1))
	pair := testkit.WebCA().Client("admin", time.Now().Add(time.Hour))
	exec := func(version string) string {
		return "{exec: {command: absent, interactiveMode: Never, " +
			"apiVersion: client.authentication.k8s.io/" + version + "}}"
	}
	list := func(paths ...string) string { return strings.Join(paths, string(os.PathListSeparator)) }
	type env = map[string]string
	for _, c := range []struct {
		env  env
		says string
	}{
		{env{}, ""},
		{env{"KUBE_HOST": "https://other", "KUBE_TOKEN": marker, "KUBE_INSECURE": "false", "KUBE_CTX": "absent"}, ""},
		{env{"KUBE_CLIENT_CERT_DATA": string(pair.Cert), "KUBE_CLIENT_KEY_DATA": string(pair.Key)}, ""},
		{env{"KUBE_CONFIG_PATH": plain}, ""},
		{env{"KUBE_CONFIG_PATH": "~/plain"}, ""},
		{env{"KUBE_CONFIG_PATH": s.Write("empty", "")}, ""},
		{env{"KUBE_CONFIG_PATH": file("exec", exec("v1"))}, ""},
		{env{"KUBE_CONFIG_PATH": file("oidc", "{auth-provider: {name: oidc}}")}, ""},
		{env{"KUBE_CONFIG_PATHS": list(s.Path("absent"), plain, proxied)}, ""},

		{env{"KUBE_INSECURE": "1"}, "KUBE_INSECURE is true"},
		{env{"KUBE_PROXY_URL": "http://a:" + marker + "@proxy"}, "KUBE_PROXY_URL is set"},
		{env{"KUBE_TLS_SERVER_NAME": "api"}, "KUBE_TLS_SERVER_NAME is set"},
		{env{"KUBE_PASSWORD": marker}, "KUBE_PASSWORD is set"},
		{env{"KUBE_CLIENT_CERT_DATA": string(pair.Cert)}, "not a valid pair"},
		{env{"KUBE_CONFIG_PATH": s.Path("absent")}, "is missing"},
		{env{"KUBE_CONFIG_PATH": s.Write("broken", "users: "+marker)}, "cannot be read"},
		{env{"KUBE_CONFIG_PATH": plain, "KUBE_CTX": "absent"}, "KUBE_CTX"},
		{env{"KUBE_CONFIG_PATH": proxied}, "proxy-url"},
		{env{"KUBE_CONFIG_PATH": plain, "KUBE_CONFIG_PATHS": list(proxied, plain)}, "KUBE_CONFIG_PATHS"},
		{env{"KUBE_CONFIG_PATH": file("basic", "{username: a, password: "+marker+"}")}, "password"},
		{env{"KUBE_CONFIG_PATH": file("as", "{as: root}")}, "impersonates"},
		{env{"KUBE_CONFIG_PATH": file("tokenFile", "{tokenFile: plain}")}, "tokenFile"},
		{env{"KUBE_CONFIG_PATH": file("alpha", exec("v1alpha1"))}, "exec plugin"},
		{env{"KUBE_CONFIG_PATH": file("gcp", "{auth-provider: {name: gcp}}")}, "auth-provider"},
	} {
		getenv := func(name string) string { return c.env[name] }
		var got string
		if err := config.CheckKubeVariables(
			"https://127.0.0.1:1",
			string(testkit.WebCA().PEM),
			"t",
			getenv,
		); err != nil {
			got = err.Error() + credential.HintOf(err)
		}
		if !strings.Contains(got, c.says) || (got == "") != (c.says == "") || strings.Contains(got, marker) {
			t.Errorf("%v: got %q, want %q", c.env, got, c.says)
		}
	}
}
