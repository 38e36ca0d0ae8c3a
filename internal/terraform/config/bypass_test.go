package config

import (
	"os"
	"strings"
	"testing"
)

const connected = `ephemeral "kubetoken_connection" "this" {}
variable "input" { default = null }
locals {
  c     = ephemeral.kubetoken_connection.this
  input = var.input
  plain = { a = local.c }
  mixed = { a = merge(local.c, { insecure = true }) }
}
`

func loadMain(t *testing.T, text string) *Config {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("main.tf", []byte(text+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := new(Reader).Load(".", func(string) string { return "" })
	if err != nil || len(cfg.Broken) > 0 {
		t.Fatalf("%s does not load: %v", text, err)
	}
	return cfg
}

func TestHelmBypasses(t *testing.T) {
	const (
		hostAndCA = "{\nhost = local.c.host\ncluster_ca_certificate = local.c.cluster_ca_certificate\n"
		all       = hostAndCA + "token = local.c.token\n"
		computed  = "These settings are computed"
	)
	for settings, want := range map[string]string{
		"= ephemeral.kubetoken_connection.this":            "",
		"= ephemeral.kubetoken_connection.many[each.key]":  "",
		"= one(ephemeral.kubetoken_connection.many[*])":    "",
		"= local.plain[var.input]":                         "",
		"= " + all + "insecure = false\nproxy_url = null}": "",
		"= { host = \"https://a\", insecure = true }":      "",
		"= merge(local.c, { proxy_url = null }, {})":       "",
		"= var.input ? local.c : { config_path = \"a\" }":  "",
		all + "}": "",

		"= " + all + "insecure = true}":                       "insecure can keep",
		"= " + all + "insecure = var.input}":                  "insecure can keep",
		"= " + all + "tls_server_name = local.input}":         "tls_server_name can keep",
		all + "config_paths = [\"absent\"]\n}":                "config_paths can keep",
		all + "exec {}\n}":                                    "exec can keep",
		"= merge(local.c, { proxy_url = var.input })":         "proxy_url can keep",
		"= merge(local.c, var.input ? { username = 1 } : {})": "username can keep",
		"= var.input ? " + all + "insecure = true} : null":    "insecure can keep",
		"= merge(var.input, local.c)":                         computed,
		"= local.mixed[var.input]":                            computed,
		"= " + all + "(var.input) = true}":                    computed,
		hostAndCA + "}":                                       "token is missing",
		hostAndCA + "token = var.input\n}":                    "token does not come from",

		hostAndCA + "token = ephemeral.kubetoken_connection.many[0].token\n}": "token does not come from",
	} {
		found := loadMain(t, connected+`ephemeral "kubetoken_connection" "many" { count = 1 }
provider "flux" { kubernetes = merge(local.c, { insecure = true }) }
provider "helm" {
kubernetes `+settings+"\n}").HelmProviders()[0].HelmBypasses()
		if want == "" && len(found) > 0 ||
			want != "" && (len(found) != 1 || !strings.HasPrefix(found[0].Problem, want)) {
			t.Errorf("%s: got %v, want %q", settings, found, want)
		}
	}
}

func TestHelmNamespaces(t *testing.T) {
	const releases = connected + `
variable "namespace" { default = "overridden" }
provider "helm" { kubernetes = local.c }
provider "helm" { alias = "other" }
resource "helm_release" "a" {}
resource "helm_release" "b" { namespace = "shop" }
resource "helm_release" "c" { namespace = "shop" }
resource "helm_release" "d" { namespace = var.namespace }
resource "helm_release" "e" {
  provider  = helm.other
  namespace = "elsewhere"
}
`
	for text, want := range map[string]string{
		releases: "default shop", releases + `ephemeral "kubetoken_connection" "second" {}`: "",
	} {
		if got := strings.Join(loadMain(t, text).HelmNamespaces(), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
