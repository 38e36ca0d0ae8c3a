package doctor_test

import (
	"strings"
	"testing"
)

func TestAFaultIsFoundHoweverItIsSpelt(t *testing.T) {
	const lookedUp = `resource "azurerm_kubernetes_cluster" "this" {
name = "prod"
resource_group_name = "shop"
local_account_disabled = true
azure_active_directory_role_based_access_control { azure_rbac_enabled = true }
}
data "azurerm_kubernetes_cluster" "this" {
name = azurerm_kubernetes_cluster.this.name
resource_group_name = "shop"
}`
	byCertificate := func(attribute string) string {
		from := "data.azurerm_kubernetes_cluster.this." + attribute + "[0]"
		return withSettings(lookedUp,
			"host = "+from+".host\nclient_certificate = base64decode("+from+".client_certificate)")
	}
	for name, c := range map[string]struct{ content, want string }{
		"no admin, through a lookup": {byCertificate("kube_admin_config"), "has local accounts disabled"},
		"Entra, through a lookup":    {byCertificate("kube_config"), "uses Entra ID"},
		"a bare name with a port": {
			withSettings(`data "google_container_cluster" "this" { name = "prod" }`,
				"host = \"${data.google_container_cluster.this.endpoint}:443\"\ntoken = \"hunter2\""),
			"plain-http",
		},
		"a bare name in a variable's domain": {
			withSettings(`variable "domain" {}`, "host = \"api.${var.domain}\"\ntoken = \"hunter2\""),
			"plain-http",
		},
		"a kubeconfig that a script writes to a computed path": {
			withSettings(`variable "stage" {}
resource "terraform_data" "login" {
provisioner "local-exec" { command = "aws eks update-kubeconfig --kubeconfig ${path.module}/kc-${var.stage}" }
}`, `config_path = "${path.module}/kc-${var.stage}"`), "kubeconfig-from-same-state",
		},
		"a missing kubeconfig, beside a script that writes another": {
			withScript("prod --kubeconfig /other.yaml", ""), "kubeconfig-unusable",
		},
		"two sources": {
			strings.Replace(withConnection(""), "eks = {", "file = { path = \"a\" }\neks = {", 1),
			"conflicts with",
		},
		"an endpoint without TLS": {
			strings.Replace(withConnection(""), "eks = {", "cluster_endpoint = \"http://a\"\neks = {", 1),
			"https:// URL",
		},
		"a source without a cluster": {
			strings.Replace(withConnection(""), "cluster = aws_eks_cluster.this.name,", "", 1),
			"eks.cluster is required",
		},
		"a file's content as its path": {
			withSettings(`data "local_file" "this" { filename = "kubeconfig" }`,
				"config_path = data.local_file.this.content"), "a kubeconfig's text",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.Write(folder+"/main.tf", c.content)
			s.Kubetoken("doctor", folder).Exit(1, c.want)
		})
	}
}

func TestAContextFromTheEnvironmentIsLookedFor(t *testing.T) {
	s := newSandbox(t)
	s.Write(folder+"/kubeconfig", `{contexts: [{name: otter, context: {cluster: a}}],
  clusters: [{name: a, cluster: {server: "https://example.test"}}]}`)
	s.Write(folder+"/main.tf", withSettings("", `config_path = "kubeconfig"`))
	s.With("KUBE_CTX", "otter").Kubetoken("doctor", folder).OK()
	s.With("KUBE_CTX", "beaver").Kubetoken("doctor", folder, "--fix").Exit(1, "the name in KUBE_CTX", `"otter"`)
	s.Write(folder+"/main.tf", withSettings("", ""))
	s.With("KUBE_CTX", "Otter", "KUBE_CONFIG_PATH", s.Path(folder+"/kubeconfig")).
		Kubetoken("doctor", folder, "--fix").Exit(1, "the name in KUBE_CTX")
}

func TestFixNeedsNoInstanceThatForEachMayLeaveOut(t *testing.T) {
	s := newSandbox(t)
	s.Write(folder+"/eks/main.tf", `variable "name" {}
resource "aws_eks_cluster" "this" { name = var.name }
output "name" { value = var.name }
output "server" { value = aws_eks_cluster.this.endpoint }`)
	s.Write(folder+"/main.tf", withSettings(`variable "on" { default = true }
module "eks" {
for_each = var.on ? toset(["a"]) : toset([])
source = "./eks"
name = "otter"
}
data "aws_eks_cluster_auth" "this" {
count = var.on ? 1 : 0
name = module.eks["a"].name
}`, `host = var.on ? module.eks["a"].server : ""
token = var.on ? data.aws_eks_cluster_auth.this[0].token : ""`))
	s.Kubetoken("doctor", folder, "--fix").Exit(1, "FILL_IN_CLUSTER", "nothing was changed")
}

func TestTheBrokersFixPinsTheAccount(t *testing.T) {
	const settings = "host = aws_eks_cluster.this.endpoint\ntoken = data.aws_eks_cluster_auth.this.token"
	s := newSandbox(t)
	s.Write(folder+"/main.tf", withSettings(eksCluster+eksToken, settings))
	s.Kubetoken("doctor", folder, "--cure", "broker").Exit(1, `"--account", FILL_IN_ACCOUNT`)
}
