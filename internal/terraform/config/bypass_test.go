package config

import (
	"fmt"
	"os"
	"testing"
)

func TestHelmBypasses(t *testing.T) {
	const host = "host = ephemeral.kubetoken_connection.this.host\n"
	for settings, want := range map[string]string{
		"= ephemeral.kubetoken_connection.this":                  "",
		"= {\n" + host + "insecure = false\nproxy_url = null\n}": "",
		"= {\n" + host + "config_path = \"empty\"\n}":            "",
		"= {\nhost = \"https://a\"\ninsecure = true\n}":          "",
		"= {\n" + host + "insecure = true\n}":                    "insecure true",
		"{\n" + host + "proxy_url = \"socks5://localhost:1\"\n}": "proxy_url true",
		"{\n" + host + "config_path = \"absent\"\n}":             "config_path true",
		"= {\n" + host + "tls_server_name = var.name\n}":         "tls_server_name false",
		"= {\n" + host + "tls_server_name = local.name\n}":       "tls_server_name false",
	} {
		t.Chdir(t.TempDir())
		for name, content := range map[string]string{"empty": "", "main.tf": `ephemeral "kubetoken_connection" "this" {}
variable "name" { default = "api" }
locals { name = var.name }
provider "helm" {
kubernetes ` + settings + "\n}"} {
			if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		cfg, err := new(Reader).Load(".", func(string) string { return "" })
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for _, bypass := range cfg.HelmBypasses() {
			got += fmt.Sprint(bypass.Name, " ", bypass.Certain)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", settings, got, want)
		}
	}
}
