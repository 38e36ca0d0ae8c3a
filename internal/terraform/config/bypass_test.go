package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

const connected = `ephemeral "kubetoken_connection" "this" {}
variable "input" { default = null }
locals {
  c     = ephemeral.kubetoken_connection.this
  input = var.input
  plain = { a = local.c }
  mixed = { a = merge(local.c, { insecure = true }) }
  gaps  = { a = local.c, b = null }
  both  = { own = local.c, other = { host = "https://a", insecure = true } }
  cycle = ({ again = local.cycle.again })
}
`

// loadMain reads a root module as the provider does. child is the module in ./child.
func loadMain(t *testing.T, text, child string) *Config {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"main.tf": {Data: []byte(text + "\n")}, "child/main.tf": {Data: []byte(child + "\n")},
	}); err != nil {
		t.Fatal(err)
	}
	cfg, err := (&Reader{ForRun: true}).Load(dir, func(string) string { return "" })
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
		// These have no instance, unless -var sets input.
		many   = "ephemeral.kubetoken_connection.many"
		others = `ephemeral "kubetoken_connection" "many" { count = var.input == null ? 0 : 2 }
ephemeral "kubetoken_connection" "optional" {
  lifecycle { enabled = var.input }
}
resource "terraform_data" "name" {}
locals { name = terraform_data.name.output }
locals { named = { (local.name) = local.c } }
ephemeral "echo" "copy" { input = local.c }
module "child" {
  source = "./child"
  count  = var.input == null ? 0 : 1
}
module "waits" {
  source     = "./child"
  depends_on = [terraform_data.name]
}
provider "flux" { kubernetes = merge(local.c, { insecure = true }) }
`
		child = `ephemeral "kubetoken_connection" "inner" {}
output "connection" { value = ephemeral.kubetoken_connection.inner }
output "named" { value = { prod = ephemeral.kubetoken_connection.inner } }`
	)
	mixed := func(first, second string) string {
		return strings.ReplaceAll(hostAndCA, "local.c.", first+".") + "token = " + second + ".token\n}"
	}
	for settings, want := range map[string]string{
		"= ephemeral.kubetoken_connection.this":            "",
		"= " + many + "[each.key]":                         "",
		"= module.child[0].connection":                     "",
		"= module.waits.named.prod":                        "",
		"= local.plain[var.input]":                         "",
		"= local.both.own":                                 "",
		"= local.both.other":                               "",
		"= local.cycle.again":                              "",
		"= " + all + "insecure = false\nproxy_url = null}": "",
		"= { host = \"https://a\", insecure = true }":      "",
		// Version 2 of the provider reports a failure.
		all + "insecure = true\n}": "",

		"= " + all + "insecure = true}":               "insecure can keep",
		"= " + all + "insecure = var.input}":          "insecure can keep",
		"= " + all + "tls_server_name = local.input}": "tls_server_name can keep",
		"= " + all + "config_paths = [\"absent\"]}":   "config_paths can keep",
		"= " + all + "exec = { command = \"a\" }}":    "exec can keep",

		"= " + hostAndCA + "}":                                         "token does not come",
		"= " + hostAndCA + "token = var.input}":                        "token does not come",
		"= " + hostAndCA + "token = local.c.host}":                     "token does not come",
		"= " + hostAndCA + "token = upper(local.c.token)}":             "token does not come",
		"= " + hostAndCA + "token = var.input ? local.c.token : null}": "token does not come",

		"= merge(local.c, { proxy_url = var.input })":               computed,
		"= merge(" + many + "[0], { insecure = true })":             computed,
		"= merge(module.child[0].connection, { insecure = true })":  computed,
		"= merge(module.child[var.input].connection, {})":           computed,
		"= merge(ephemeral.echo.copy.output, { insecure = true })":  computed,
		"= [for c in [local.c] : merge(c, { insecure = true })][0]": computed,
		"= var.input ? local.c : { config_path = \"a\" }":           computed,
		"= var.input ? local.c : null":                              computed,
		"= one(" + many + "[*])":                                    computed,
		"= try(" + many + "[0], null)":                              computed,
		"= ephemeral.kubetoken_connection.optional":                 computed,
		"= local.mixed[var.input]":                                  computed,
		"= local.gaps[var.input]":                                   computed,
		"= " + all + "(var.input) = true}":                          computed,
		"= " + many + "[terraform_data.name.output]":                computed,
		"= local.named[\"prod\"]":                                   computed,
		"= module.child[local.name].connection":                     computed,
		"= local.name == \"a\" ? " + many + "[0] : " + many + "[1]": computed,

		"= " + strings.ReplaceAll(all, "local.c.", many+"[var.input].") + "}":    "",
		"= " + mixed(many+"[0]", many+"[1]"):                                     "These settings could come from",
		"= " + mixed("module.child[0].connection", "module.child[1].connection"): "These settings could come from",
	} {
		found := loadMain(t, connected+others+"provider \"helm\" {\nkubernetes "+settings+"\n}", child).
			HelmProviders()[0].helmBypasses()
		if want == "" && len(found) > 0 ||
			want != "" && (len(found) != 1 || !strings.HasPrefix(found[0].Problem, want)) {
			t.Errorf("%s: got %v, want %q", settings, found, want)
		}
	}
}

func TestAVariablesTypeCannotChangeTheHelmSettings(t *testing.T) {
	const own = "host = string, cluster_ca_certificate = string, token = string"
	for kind, want := range map[string]int{
		"any": 0, "map(string)": 0, "object({ " + own + " })": 0,
		"object({ host = string, token = string })":                1,
		"object({ " + own + ", insecure = optional(bool, true) })": 1,
	} {
		for _, value := range []string{
			"local.c",
			"{ host = local.c.host, cluster_ca_certificate = local.c.cluster_ca_certificate, token = local.c.token }",
		} {
			found := loadMain(t, connected+"module \"child\" {\nsource = \"./child\"\nconnection = "+value+"\n}",
				`variable "connection" { type = `+kind+` }
provider "helm" { kubernetes = var.connection }`).HelmProviders()[0].helmBypasses()
			if len(found) != want {
				t.Errorf("%s as %s: got %v", value, kind, found)
			}
		}
	}
}

func TestAReleaseBesideAConnectionMustBeToldItsCluster(t *testing.T) {
	const (
		main    = connected + "provider \"helm\" { kubernetes = local.c }\n"
		aliased = connected + "provider \"helm\" {\nalias = \"blue\"\nkubernetes = local.c\n}\n"
		release = "resource \"helm_release\" \"app\" {}\n"
		second  = "resource \"helm_release\" \"second\" {}\n"
		empty   = "provider \"helm\" {}\n"
		call    = "module \"child\" {\nsource = \"./child\"\n"
		passes  = call + "providers = { helm = helm.blue }\n}"
		helm2   = "terraform {\nrequired_providers {\nhelm = { version = \"2.17.0\" }\n}\n}\n"
	)
	for _, c := range []struct {
		root, child string
		want        int
	}{
		{release, "", 0},
		{connected + release, "", 1},
		{connected + release + helm2, "", 0},
		{aliased + release, "", 1},
		{aliased + release + empty, "", 1},
		{aliased + release + `provider "helm" { kubernetes = null }`, "", 1},
		{aliased + release + `provider "helm" { kubernetes = {} }`, "", 0},
		{aliased + release + `provider "helm" { kubernetes = var.input }`, "", 0},
		{aliased + call + "count = 0\n}", release + second, 1},
		{aliased + passes, release, 0},
		{aliased + passes, release + empty, 0},
		{main + call + "}", release, 0},
		{main + call + "}", release + empty, 1},
		{main + call + "}", release + `provider "helm" { debug = true }`, 1},
	} {
		if found := loadMain(t, c.root, c.child).HelmBypasses(); len(found) != c.want {
			t.Errorf("%s\nwith the child %s: got %v", strings.TrimPrefix(c.root, connected), c.child, found)
		}
	}
}

func TestHelmNamespaces(t *testing.T) {
	const (
		providers = connected + `
variable "namespace" { default = "input" }
resource "terraform_data" "grant" {}
provider "helm" { kubernetes = local.c }
provider "helm" { alias = "other" }
resource "helm_release" "other" {
  provider  = helm.other
  namespace = "elsewhere"
}
module "off" {
  source = "./child"
  count  = 0
}
`
		shop = `resource "helm_release" "shop" { namespace = "shop" }` + "\n"
	)
	for text, want := range map[string]string{
		"":                                      `[]`,
		shop + `resource "helm_release" "a" {}`: `["default" "shop"]`,
		shop + `ephemeral "kubetoken_connection" "second" {}`:                 `["shop"]`,
		`resource "helm_release" "a" { namespace = var.namespace }`:           `["input"]`,
		`resource "helm_release" "a" { namespace = terraform_data.grant.id }`: `[""]`,
	} {
		namespaces := loadMain(t, providers+text, `resource "helm_release" "off" {}`).HelmNamespaces()
		if got := fmt.Sprintf("%q", namespaces); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
