package doctor_test

import (
	"fmt"
	"testing"
)

func TestAnAddressWithoutAValueIsNeverCalledSound(t *testing.T) {
	const variables = "variable \"required\" {}\nvariable \"empty\" { default = \"\" }"
	for settings, c := range map[string]struct {
		code int
		says string
	}{
		`host = ""`:                         {1, "no-provider"},
		"config_path = null":                {1, "no-provider"},
		"config_paths = []":                 {1, "no-provider"},
		"host = var.required":               {0, "Not checked: the host of kubernetes"},
		"host = var.empty":                  {0, "Not checked: the host of kubernetes"},
		`host = yamldecode(file("a")).host`: {0, "Not checked: the host of kubernetes"},
		"config_path = var.empty":           {0, "Not checked: the config_path of kubernetes"},
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.Write(folder+"/main.tf", withSettings(variables, settings))
			s.Kubetoken("doctor", folder).Exit(c.code, c.says)
		})
	}
}

func TestAContextThatClientGoRefusesIsAFault(t *testing.T) {
	const kubeconfig = `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {server: "https://example.test", %s}}], users: [{name: a, user: {%s}}]}`
	for name, c := range map[string]struct{ cluster, user, settings, says string }{
		"missing CA":          {cluster: "certificate-authority: gone", says: "certificate-authority file"},
		"missing certificate": {user: "client-certificate: gone, client-key: main.tf", says: "client-key file"},
		"missing token file":  {user: "tokenFile: gone", says: "tokenFile does not exist"},
		"insecure and a CA": {
			cluster: "certificate-authority: main.tf, insecure-skip-tls-verify: true", says: "insecure-skip-tls-verify",
		},
		"v1 plugin": {
			user: "exec: {apiVersion: client.authentication.k8s.io/v1, command: aws}", says: "interactiveMode",
		},
		"files beside the kubeconfig": {cluster: "certificate-authority: main.tf", user: "tokenFile: main.tf"},
		"CA that the block replaces": {
			cluster: "certificate-authority: gone", settings: `cluster_ca_certificate = "a"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.Write(folder+"/admin.yaml", fmt.Sprintf(kubeconfig, c.cluster, c.user))
			s.Write(folder+"/main.tf", withSettings("", "config_path = \"admin.yaml\"\n"+c.settings))
			if result := s.Kubetoken("doctor", folder, "-o", "json"); c.says == "" {
				result.OK()
			} else {
				result.Exit(1, "kubeconfig-unusable", c.says)
			}
		})
	}
}

func TestACredentialInTheKubeconfigDisablesTheBlocksPlugin(t *testing.T) {
	for _, user := range []string{"token: hunter2", "client-certificate-data: YQ==", "username: hunter2"} {
		s := newSandbox(t)
		s = s.With("KUBE_CONFIG_PATH", s.Write("admin.yaml", `{current-context: a, users: [{name: a, user: {`+user+`}}],
  contexts: [{name: a, context: {user: a}}]}`))
		s.Write("main.tf", withSettings("", byPlugin))
		s.Kubetoken("doctor").Exit(1, "exec-disabled").Hides(secretMark)
		s.Write("main.tf", withSettings(eksToken, byToken))
		s.Kubetoken("doctor", "--fix").Exit(1, "exec-disabled", "nothing was changed")
	}
}
