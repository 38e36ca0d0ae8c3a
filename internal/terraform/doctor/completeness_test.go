package doctor_test

import (
	"strings"
	"testing"
)

const (
	eksToken = "data \"aws_eks_cluster_auth\" \"this\" { name = \"prod\" }\n"
	byToken  = "host = \"https://example.test\"\ntoken = data.aws_eks_cluster_auth.this.token"
	byPlugin = `host = "https://example.test"
exec {
api_version = "client.authentication.k8s.io/v1beta1"
command = "aws"
args = ["eks", "get-token", "--cluster-name", "prod"]
}
`
	adminProvider = "provider \"kubernetes\" {\nalias = \"admin\"\nconfig_path = \"~/.kube/east\"\n}\n"
	secretBody    = " {\nprovider = kubernetes.admin\nmetadata { name = \"tokens\" }\n}\n"
	eksCluster    = "resource \"aws_eks_cluster\" \"this\" { name = \"prod\" }\n"
	webIdentity   = `assume_role_with_web_identity {
role_arn = "arn:aws:iam::111122223333:role/ci"
web_identity_token_file = "token"
}
`
	optionalToken = `variable "fleet" { default = true }
data "google_client_config" "me" { count = var.fleet ? 1 : 0 }
`
	byOptionalToken = `host = var.fleet ? "https://example.test" : null
token = try(data.google_client_config.me[0].access_token, null)`
)

// withSettings is a configuration whose one resource uses a kubernetes provider with these settings.
func withSettings(rest, settings string) string {
	return rest + "\nprovider \"kubernetes\" {\n" + settings + "\n}\nresource \"kubernetes_namespace_v1\" \"app\" {}\n"
}

func withToken(token string) string { return "host = \"https://example.test\"\ntoken = " + token }

// withAnyCloud is a configuration that creates a cluster for which kubetoken has no source.
func withAnyCloud(token string) string {
	return withSettings(`resource "other_cluster" "this" {}`, "host = other_cluster.this.host\ntoken = "+token)
}

func withKubectl(settings string) string {
	return "provider \"kubectl\" {\n" + settings + "\n}\nresource \"kubectl_manifest\" \"app\" {}\n"
}

func withRoles(roles ...string) string {
	const start = "assume_role {\nrole_arn = \"arn:aws:iam::111122223333:role/a\"\n"
	return withSettings(eksToken+"provider \"aws\" {\n"+start+strings.Join(roles, "\n}\n"+start)+"\n}\n}", byToken)
}

// withConnection is a sound use of the kubetoken provider, but for what the ephemeral resource holds.
func withConnection(inside string) string {
	return withSettings(eksCluster+`terraform {
required_providers { kubetoken = { source = "kubetoken/kubetoken" } }
}
provider "kubetoken" {
eks = { cluster = aws_eks_cluster.this.name, account = "111122223333", region = "eu-west-1" }
}
ephemeral "kubetoken_connection" "this" {
`+inside+"\n}", "host = one(ephemeral.kubetoken_connection.this[*]).host")
}

func withScript(cluster, settings string) string {
	return withSettings(`resource "aws_eks_cluster" "this" { name = "prod" }
resource "terraform_data" "login" {
provisioner "local-exec" { command = "aws eks update-kubeconfig --name `+cluster+`" }
}`, "config_path = \"~/.kube/config\"\n"+settings)
}

func TestFixLeavesToAPersonWhatCouldBreakARunOrChangeItsIdentity(t *testing.T) {
	const otherRuns, otherIdentity = "cannot copy", "same cluster and identity"
	const notInState = "is not in the state now"
	for name, c := range map[string]struct{ content, step string }{
		"own token beside exec": {withSettings(`variable "token" {}`, byPlugin+"token = var.token"), otherIdentity},
		"certificate beside exec": {
			withSettings("", byPlugin+"client_certificate = file(\"a.crt\")\nclient_key = \"hunter2\""), otherIdentity,
		},
		"token for another cluster": {
			withSettings(strings.Replace(eksToken, "prod", "test", 1),
				byPlugin+"token = data.aws_eks_cluster_auth.this.token"), "the same cluster",
		},
		"token of either cloud": {
			withSettings(eksToken+`variable "aws" { default = true }
data "google_client_config" "me" {}
locals { token = var.aws ? data.aws_eks_cluster_auth.this.token : data.google_client_config.me.access_token }`,
				"host = \"https://example.test\"\ntoken = local.token"), otherRuns,
		},
		"token that a variable overrides": {
			withSettings(eksToken+`variable "token" { default = null }`,
				"host = \"https://example.test\"\ntoken = coalesce(var.token, data.aws_eks_cluster_auth.this.token)"),
			otherRuns,
		},
		"kubeconfig in other runs": {
			withSettings(eksToken+"variable \"kind\" { default = false }\n"+
				`resource "aws_eks_cluster" "this" { name = "prod" }`, `config_path = var.kind ? "kind.yaml" : null
host = var.kind ? null : aws_eks_cluster.this.endpoint
token = var.kind ? null : data.aws_eks_cluster_auth.this.token`), otherRuns,
		},
		"token in some runs, and a kubeconfig in the others": {
			withSettings(optionalToken, "config_path = var.fleet ? null : \"~/.kube/config\"\n"+byOptionalToken),
			"cannot copy config_path",
		},
		"token in some runs, and the home kubeconfig in the others": {
			optionalToken + withKubectl("load_config_file = !var.fleet\n"+byOptionalToken),
			"cannot copy load_config_file",
		},
		"token in some runs, and the shell's credential in the others": {
			withSettings(optionalToken, byOptionalToken), "cannot copy token",
		},
		"token with a part from a variable": {
			`variable "part" {}` + "\n" + withAnyCloud(`"${other_cluster.this.id}${var.part}"`), notInState,
		},
		"setting of the cloud provider that doctor does not know": {
			withSettings(eksToken+`provider "aws" { sts_region = "eu-west-1" }`, byToken), "cannot copy sts_region",
		},
		"settings with commas": {
			eksToken + `provider "helm" {
kubernetes = { host = "https://a", token = data.aws_eks_cluster_auth.this.token }
}
resource "helm_release" "app" {}`, "have commas",
		},
		"session name that no plan knows": {withRoles(`session_name = "ci-${timestamp()}"`), "FILL_IN_"},
		"host of either cluster": {
			withSettings(`variable "blue" { default = true }
data "google_client_config" "me" {}
provider "google" { region = "europe-west4" }
resource "google_container_cluster" "a" { name = "blue" }
resource "google_container_cluster" "b" { name = "green" }`,
				`token = data.google_client_config.me.access_token
host = "https://${var.blue ? google_container_cluster.a.endpoint : google_container_cluster.b.endpoint}"`),
			"in every run",
		},
		"token under another key": {
			withSettings(adminProvider+`data "kubernetes_secret_v1" "this"`+secretBody,
				"host = \"https://example.test\"\ntoken = data.kubernetes_secret_v1.this.data[\"staging\"]"),
			"under the key token",
		},
		"another context of the written kubeconfig": {
			withScript("prod", `config_context = "management"`), otherIdentity,
		},
		"kubeconfig written for another cluster": {withScript("management", ""), otherIdentity},
		"session tags":                           {withRoles(`tags = { team = "shop" }`), "cannot copy tags"},
		"two external ids": {
			withRoles(`external_id = "a"`, `external_id = "b"`), "cannot copy assume_role",
		},
		"kubectl proxy": {
			withSettings("", "host = \"http://localhost:8001\"\ntoken = \"hunter2\""), "`kubectl proxy`",
		},
		"context that a plan does not know": {
			withSettings(eksCluster, "config_path = \"~/.kube/config\"\nconfig_context = aws_eks_cluster.this.arn"),
			otherIdentity,
		},
		"path that a plan does not know": {
			withSettings(eksCluster, `config_paths = ["${aws_eks_cluster.this.id}.yaml"]`),
			otherIdentity,
		},
		"postcondition on the connection": {
			withConnection("lifecycle {\npostcondition { condition = self.host != null }\n}"),
			"Remove the precondition or postcondition",
		},
		"count of the connection": {withConnection("count = length(aws_eks_cluster.this.id)"), "count or for_each"},
		"web identity": {
			withSettings("provider \"aws\" {\n"+webIdentity+"}", byPlugin), "assume_role_with_web_identity",
		},
		"file of credentials": {
			withSettings(eksToken+`provider "aws" { shared_credentials_file = "ci.ini" }`, byToken),
			"shared_credentials_file",
		},
		"order after a Secret": {
			withSettings(adminProvider+`resource "kubernetes_secret_v1" "this"`+secretBody,
				"host = \"https://example.test\"\ntoken = kubernetes_secret_v1.this.data.token"),
			"depends_on = [kubernetes_secret_v1.this]",
		},
		"profile in the plugin's env": {
			withSettings(eksCluster, strings.NewReplacer(`"https://example.test"`, "aws_eks_cluster.this.endpoint",
				"args =", "env = { AWS_PROFILE = \"ops\" }\nargs =").Replace(byPlugin)), "cannot copy env",
		},
		"plugin whose role may not look the cluster up": {
			withSettings(eksCluster, strings.NewReplacer(`"https://example.test"`, "aws_eks_cluster.this.endpoint",
				`"prod"]`, `"prod", "--role-arn", "arn:aws:iam::111122223333:role/admin"]`).Replace(byPlugin)),
			"eks:DescribeCluster",
		},
		"login method from a variable": {
			withSettings(`variable "login" { default = "azurecli" }
resource "azurerm_kubernetes_cluster" "this" {
name = "prod"
resource_group_name = "shop"
}`, strings.NewReplacer(`"https://example.test"`, "azurerm_kubernetes_cluster.this.fqdn", `"aws"`, `"kubelogin"`,
				`"eks", "get-token", "--cluster-name", "prod"`, `"get-token", "--server-id", "a", "-l", var.login`).
				Replace(byPlugin)), "the cloud provider's identity",
		},
		"certificate that is base64 in some runs": {
			withSettings(`variable "ca" { default = null }
data "aws_eks_cluster" "this" { name = "prod" }`, byPlugin+
				"cluster_ca_certificate = var.ca != null ? var.ca : "+
				"data.aws_eks_cluster.this.certificate_authority[0].data"),
			"differs between runs",
		},
		"name from a counted block": {
			withSettings(`variable "on" { default = true }
resource "terraform_data" "name" { count = var.on ? 1 : 0 }
data "aws_eks_cluster_auth" "this" {
count = var.on ? 1 : 0
name = terraform_data.name[0].input
}`, "host = \"https://example.test\"\ntoken = one(data.aws_eks_cluster_auth.this[*].token)"), "FILL_IN_",
		},
		"lookup that fails the first plan": {
			withSettings(`resource "azurerm_kubernetes_cluster" "this" { name = "prod" }
locals { aks = azurerm_kubernetes_cluster.this.name }
data "azurerm_kubernetes_cluster" "this" { name = local.aks }`, `host = data.azurerm_kubernetes_cluster.this.fqdn
client_key = base64decode(data.azurerm_kubernetes_cluster.this.kube_config[0].client_key)`), "until the cluster exists",
		},
		"token that a variable selects from a map": {
			withSettings(eksToken+`variable "stage" { default = "a" }
data "aws_eks_cluster_auth" "b" { name = "b" }
locals { tokens = { a = data.aws_eks_cluster_auth.this.token, b = data.aws_eks_cluster_auth.b.token } }`,
				withToken("local.tokens[var.stage]")), otherRuns,
		},
		"token inside a conditional object": {
			withSettings(eksToken+`variable "own" { default = "" }
locals { login = var.own != "" ? { token = var.own } : { token = data.aws_eks_cluster_auth.this.token } }`,
				withToken("local.login.token")), otherRuns,
		},
		"token that a merge overrides": {
			withSettings(eksToken+`variable "own" { default = {} }`,
				withToken("merge({ token = data.aws_eks_cluster_auth.this.token }, var.own).token")), otherRuns,
		},
		"token as the default of a lookup": {
			withSettings(eksToken+`variable "own" { default = {} }`,
				withToken(`lookup(var.own, "token", data.aws_eks_cluster_auth.this.token)`)), otherRuns,
		},
		"token with a secret part":    {withAnyCloud(`"${other_cluster.this.id}.hunter2"`), "FILL_IN_"},
		"token with a secret default": {withAnyCloud(`lookup(other_cluster.this.tokens, "ci", "hunter2")`), "FILL_IN_"},
		"token that is decrypted":     {withAnyCloud("provider::kms::decrypt(other_cluster.this.sealed)"), notInState},
		"name from a variable that is null without an instance": {
			withSettings(`variable "cluster" { default = { name = "prod" } }
data "aws_eks_cluster_auth" "this" {
count = var.cluster == null ? 0 : 1
name = var.cluster.name
}`, withToken("one(data.aws_eks_cluster_auth.this[*].token)")), "FILL_IN_",
		},
		"second connection on the default block": {
			withConnection("depends_on = [aws_eks_cluster.this]") + `ephemeral "kubetoken_connection" "other" {}`,
			"uses the same provider block",
		},
		"role that the plugin lacks": {
			withSettings("provider \"aws\" {\nassume_role { role_arn = \"arn:aws:iam::111122223333:role/a\" }\n}",
				byPlugin), "the cloud provider's identity",
		},
		"command from a variable": {
			withSettings(eksCluster+`variable "plugin" { default = "aws" }`, strings.NewReplacer(
				`"https://example.test"`, "aws_eks_cluster.this.endpoint", `"aws"`, "var.plugin").Replace(byPlugin)),
			"cannot copy exec",
		},
		"kubeconfig that impersonates a user": {
			withSettings(eksCluster+eksToken+`resource "local_file" "admin" {
filename = "admin.yaml"
content = yamlencode({
clusters = [{ cluster = { server = aws_eks_cluster.this.endpoint } }]
users = [{ user = { token = data.aws_eks_cluster_auth.this.token, as = "viewer" } }]
})
}`, "config_path = local_file.admin.filename"), "cannot copy content",
		},
		"kubeconfig of a module that may use Entra ID": {
			withSettings(`module "aks" { source = "Azure/aks/azurerm" }
resource "local_file" "user" {
filename = "user.yaml"
content = module.aks.kube_config_raw
}`, "config_path = local_file.user.filename"), "runs no plugin",
		},
		"another kubeconfig in other runs": {
			withSettings(`variable "path" { default = "" }
resource "other_cluster" "this" {}
resource "local_file" "admin" {
filename = "admin.yaml"
content = other_cluster.this.kubeconfig
}`, `config_path = var.path != "" ? var.path : local_file.admin.filename`), "cannot copy config_path",
		},
		"certificate that is null in some runs": {
			withSettings(`data "aws_eks_cluster" "this" { count = var.on ? 1 : 0 }`, byPlugin+
				"cluster_ca_certificate = one(data.aws_eks_cluster.this[*].certificate_authority[0].data)"),
			"differs between runs",
		},
		"name that fails without an instance": {
			withSettings(`variable "names" { default = ["prod"] }
data "aws_eks_cluster_auth" "this" {
count = length(var.names)
name = element(var.names, 0)
}`, withToken("data.aws_eks_cluster_auth.this[0].token")), "FILL_IN_",
		},
		"write-only token": {withAnyCloud("other_cluster.this.token_wo"), notInState},
		"two clusters with the source's name": {
			strings.Replace(withConnection(""), "aws_eks_cluster.this.name, account = \"111122223333\"", `"prod"`, 1) +
				`resource "aws_eks_cluster" "other" { name = "prod" }`, "FILL_IN_",
		},
		"two connections that wait for different things": {
			`terraform {
required_providers { kubetoken = { source = "kubetoken/kubetoken" } }
}
resource "kubetoken_cluster" "this" { file = { path = "a" } }
provider "kubetoken" {
alias = "this"
cluster = kubetoken_cluster.this
}
` + numbered(2, `resource "terraform_data" "r$N" {}
ephemeral "kubetoken_connection" "c$N" {
provider = kubetoken.this
depends_on = [terraform_data.r$N]
}
provider "helm" {
alias = "h$N"
kubernetes = ephemeral.kubetoken_connection.c$N
}
resource "helm_release" "r$N" { provider = helm.h$N }
`), "Combine their values",
		},
		"login from the home kubeconfig": {withKubectl(`host = "https://example.test"`), "no credential of its own"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.Write(folder+"/main.tf", c.content)
			report := decode(t, s.Kubetoken("doctor", folder, "--fix", "-o", "json").Hides(secretMark).Exit(1))
			f := report.Findings[0].Fix
			if f == nil || f.Complete || !strings.Contains(strings.Join(f.Steps, " "), c.step) {
				t.Errorf("want an incomplete fix that says %q, got %+v", c.step, report.Findings)
			}
			if now := s.Read(folder + "/main.tf"); now != c.content {
				t.Errorf("--fix wrote\n%s", now)
			}
		})
	}
}

func TestFixKeepsWhatTheOldSettingsDid(t *testing.T) {
	const byAKS = `host = azurerm_kubernetes_cluster.this.kube_config[0].host
client_certificate = base64decode(azurerm_kubernetes_cluster.this.kube_config[0].client_certificate)`
	for name, c := range map[string]struct{ content, want string }{
		"the order that the token gave": {
			withSettings(`resource "aws_eks_cluster" "this" { name = "prod" }
resource "aws_eks_access_entry" "me" {}
resource "aws_eks_node_group" "this" {}
data "aws_eks_cluster_auth" "this" {
name = "prod"
depends_on = [aws_eks_cluster.this, aws_eks_access_entry.me, aws_eks_node_group.this]
}`, "host = aws_eks_cluster.this.endpoint\ntoken = data.aws_eks_cluster_auth.this.token"),
			"depends_on = [aws_eks_access_entry.me, aws_eks_node_group.this]",
		},
		"the second of two clusters": {
			withSettings(eksToken+"resource \"aws_eks_cluster\" \"all\" { count = 2 }\n"+
				`data "aws_eks_cluster" "this" { name = aws_eks_cluster.all[1].name }`,
				"host = data.aws_eks_cluster.this.endpoint\ntoken = data.aws_eks_cluster_auth.this.token"),
			"cluster_endpoint = data.aws_eks_cluster.this.endpoint",
		},
		"the order of a module that is not installed": {
			withSettings(eksCluster+eksToken+`module "addons" { source = "example/addons/kubernetes" }`,
				"host = aws_eks_cluster.this.endpoint\ntoken = data.aws_eks_cluster_auth.this.token"),
			"cluster_endpoint = aws_eks_cluster.this.endpoint",
		},
		"a name that is random, through the cluster's attribute": {
			withSettings(`resource "aws_eks_cluster" "this" {
name = "prod-${substr(uuid(), 0, 4)}"
lifecycle { ignore_changes = [name] }
}
data "aws_eks_cluster_auth" "this" { name = aws_eks_cluster.this.id }`,
				"host = aws_eks_cluster.this.endpoint\ntoken = data.aws_eks_cluster_auth.this.token"),
			"cluster = aws_eks_cluster.this.id",
		},
		"a name beside a value that changes in every run": {
			withSettings(`variable "stage" {}
locals { cluster = { name = var.stage, made = timestamp() } }
data "aws_eks_cluster_auth" "this" { name = local.cluster.name }`, byToken), `"--cluster", local.cluster.name`,
		},
		"the cluster's own address in place of a lookup": {
			withSettings(`resource "random_id" "suffix" {}
resource "aws_eks_cluster" "this" { name = "prod-${random_id.suffix.hex}" }
data "aws_eks_cluster" "this" { name = aws_eks_cluster.this.name }
data "aws_eks_cluster_auth" "this" { name = aws_eks_cluster.this.name }`,
				"host = data.aws_eks_cluster.this.endpoint\ntoken = data.aws_eks_cluster_auth.this.token"),
			"cluster_endpoint = aws_eks_cluster.this.endpoint",
		},
		"a cluster with a subcommand's name": {
			withSettings("", strings.Replace(byPlugin, "prod", "sts", 1)), `"--cluster-name", "sts"`,
		},
		"a condition that waits for nothing": {
			withSettings(`data "aws_eks_cluster" "this" {
name = "prod"
lifecycle {
postcondition { condition = self.status == "ACTIVE" }
}
}`, "host = data.aws_eks_cluster.this.endpoint"), "host = data.aws_eks_cluster.this.endpoint",
		},
		"a certificate that is in the state already": {
			withSettings(`resource "azurerm_kubernetes_cluster" "this" { name = "prod" }`, byAKS+"\nclient_key = "+
				"base64decode(azurerm_kubernetes_cluster.this.kube_config[0].client_key)\nusername = "+
				"azurerm_kubernetes_cluster.this.kube_config[0].username"), "kubetoken_cluster.this",
		},
		"a token that is decoded from the state": {
			withAnyCloud("yamldecode(other_cluster.this.kubeconfig).users[0].user.token"), "kubetoken_cluster.this",
		},
		"a local in the connection's depends_on": {
			withConnection("depends_on = [aws_eks_cluster.this, local.ready]") +
				"resource \"time_sleep\" \"ready\" {}\nlocals { ready = time_sleep.ready.id }\n",
			"depends_on = [aws_eks_cluster.this, local.ready] }",
		},
		"a context of the home kubeconfig": {
			withKubectl("host = \"https://example.test\"\nconfig_context = \"prod\""), `config_context = "prod" }`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.Write(folder+"/main.tf", c.content)
			s.Kubetoken("doctor", folder, "--fix").Exit(0)
			if now := s.Read(folder + "/main.tf"); !strings.Contains(strings.Join(strings.Fields(now), " "), c.want) {
				t.Errorf("no %q in\n%s", c.want, now)
			}
		})
	}
}

func TestFixCopiesNoNameThatChangesInEveryRun(t *testing.T) {
	const rest = `variable "stage" { default = "prod" }
module "naming" { source = "./naming" }
locals { random = "prod-${substr(uuid(), 0, 4)}" }
data "aws_eks_cluster_auth" "this" { name = NAME }`
	for name, stable := range map[string]bool{
		"local.random":                             false,
		"module.naming.names.random":               false,
		"module.naming.names.fixed":                true,
		`join("-", [for n in [local.random] : n])`: false,
		`var.stage == "prod" ? "a" : local.random`: false,
		`"${var.stage}-a"`:                         true,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.Write(folder+"/naming/main.tf", `output "names" { value = { random = "a${uuid()}", fixed = "a" } }`)
			s.Write(folder+"/main.tf", withSettings(strings.Replace(rest, "NAME", name, 1), byToken))
			if result := s.Kubetoken("doctor", folder, "--fix"); stable {
				result.Exit(0, `"--cluster", `+name)
			} else {
				result.Exit(1, "FILL_IN_CLUSTER")
			}
		})
	}
}

func TestFixConsidersTheOtherFiles(t *testing.T) {
	const ephemeralOutput = `resource "other_token" "this" {}
output "token" {
value = other_token.this.value
ephemeral = true
}`
	unknownHost := withAnyCloud("other_cluster.this.token")
	for name, c := range map[string]struct{ main, path, content, step string }{
		"required_providers that only OpenTofu reads": {
			unknownHost, "versions.tofu", "terraform {\nrequired_providers {}\n}", "both .tf and .tofu files",
		},
		"OpenTofu without ephemeral resources": {
			unknownHost + `terraform { required_version = "~> 1.10.0" }`,
			".terraform.lock.hcl", `provider "registry.opentofu.org/hashicorp/kubernetes" {}`, "OpenTofu 1.11",
		},
		"ephemeral output": {
			withAnyCloud("module.login.token") + `module "login" { source = "./login" }`,
			"login/main.tf", ephemeralOutput, "is not in the state now",
		},
		"module that is called twice": {
			"module \"a\" { source = \"./apps\" }\nmodule \"b\" { source = \"./apps\" }",
			"apps/main.tf", unknownHost, "several callers",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.Write(folder+"/main.tf", c.main)
			s.Write(folder+"/"+c.path, c.content)
			report := decode(t, s.Kubetoken("doctor", folder, "--fix", "-o", "json").Exit(1))
			if steps := strings.Join(report.Findings[0].Fix.Steps, " "); !strings.Contains(steps, c.step) {
				t.Errorf("no step says %q: %s", c.step, steps)
			}
			if len(report.Fixed.Files) > 0 {
				t.Errorf("--fix made this change:\n%s", report.Fixed.Diff)
			}
		})
	}
}
