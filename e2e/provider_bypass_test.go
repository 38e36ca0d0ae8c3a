package e2e

import (
	"strings"
	"testing"
)

const connectionInModule = requireKubetoken + `ephemeral "kubetoken_connection" "prod" {}
output "connection" {
  value     = ephemeral.kubetoken_connection.prod
  ephemeral = true
  sensitive = true
}`

// keepWithKubeVariables has settings that the helm provider merges with the connection.
func keepWithKubeVariables(_ *testing.T, f *folder) {
	c := f.create(clusterName, "only").publish()
	f.connectWith(inPlace)
	f.writeRelease("")
	other := f.Read(f.file("only.kubeconfig"))
	f.Env["KUBE_CONFIG_PATH"], f.Env["KUBE_INSECURE"] = f.Write("other", other), "false"
	f.Env["KUBE_HOST"], f.Env["KUBE_TOKEN"] = "https://127.0.0.1:1", "another-token"
	f.run("apply").OK()

	for variable, value := range map[string]string{
		"KUBE_INSECURE": "true", "KUBE_CONFIG_PATH": f.Path("absent"),
		"KUBE_CONFIG_PATHS": f.Write("proxied",
			strings.Replace(other, "server:", "proxy-url: http://127.0.0.1:1\n    server:", 1)),
	} {
		before := f.Env[variable]
		f.Env[variable] = value
		f.keeps(func() { f.run("destroy").Exit(1, "kubetoken: "+variable+" ", "unset "+variable) })
		f.Env[variable] = before
	}
	// The optional connections have no instance, unless -var gives them one.
	for settings, problem := range map[string]string{
		"{ host = local.c.host, cluster_ca_certificate = local.c.cluster_ca_certificate, token = local.c.token, " +
			"insecure = var.on }": "insecure can keep the helm provider",
		"ephemeral.kubetoken_connection.optional[terraform_data.index.output]": "These settings are computed",
		"var.on ? null : local.c": "These settings are computed",
		"merge(ephemeral.kubetoken_connection.optional[0], { insecure = true })": "These settings are computed",
		"merge(module.optional[0].connection, { insecure = true })":              "These settings are computed",
	} {
		f.write("providers.tf", `provider "helm" { kubernetes = `+settings+` }
provider "kubetoken" { `+inPlace+` }
variable "on" { default = false }
resource "terraform_data" "index" { input = 0 }
locals { c = ephemeral.kubetoken_connection.prod }
ephemeral "kubetoken_connection" "prod" {}
ephemeral "kubetoken_connection" "optional" { count = tobool(var.on) ? 1 : 0 }
module "optional" {
  source = "./inner"
  count  = tobool(var.on) ? 1 : 0
}`)
		f.write("inner/main.tf", connectionInModule)
		f.run("get").OK()
		f.keeps(func() { f.run("destroy", "-var=on=true").Exit(1, "providers.tf:1: "+problem) })
	}

	f.connectWith(inPlace)
	f.write(
		"providers.tf",
		strings.Replace(f.Read(f.file("providers.tf")), "  kubernetes =", "alias = \"blue\"\nkubernetes =", 1),
	)
	f.keeps(func() { f.run("destroy").Exit(1, "helm_release.app has no helm provider block") })
	f.write("empty.tf", `provider "helm" {}`)
	f.keeps(func() { f.run("apply").Exit(1, "helm_release.app has no helm provider block") })
	// This is the error's advice for a cluster that the environment names.
	f.write("empty.tf", `provider "helm" { kubernetes = {} }`)
	delete(f.Env, "KUBE_HOST")
	delete(f.Env, "KUBE_TOKEN")
	f.run("plan").Exit(0, "No changes")
	f.write("empty.tf", "")

	// The files that count are those of the folder in which the program runs, and not Terragrunt's older copy.
	f.write("terragrunt.hcl", "")
	f.write(".terragrunt-cache/a/b/main.tf", "")

	// Each program is judged by the files that it reads. A file that kubetoken cannot read stops the run.
	f.connectWith(inPlace)
	f.write("providers.tofu", f.Read(f.file("providers.tf")))
	f.write(map[string]string{"terraform": "providers.tf", "tofu": "providers.tofu"}[f.program],
		strings.Replace(f.Read(f.file("providers.tf")), "= ephemeral.kubetoken_connection.prod",
			"= merge(ephemeral.kubetoken_connection.prod, { insecure = true })", 1))
	f.keeps(func() { f.run("destroy").Exit(1, "These settings are computed") })
	f.write("deep.tf", "locals { deep = "+strings.Repeat("(", 300)+"1"+strings.Repeat(")", 300)+" }")
	f.keeps(func() {
		f.run("destroy").Exit(1, "cannot check how the configuration uses", "deep.tf:1: Nested deeper")
	})
	c.require("app")
}

// keepWithUnsafeBlocks has the blocks that keep a connection from opening under OpenTofu. Terraform opens it.
func keepWithUnsafeBlocks(_ *testing.T, f *folder) {
	f.create(clusterName, "only").publish()
	f.connectWith(inPlace)
	f.writeRelease("")
	f.run("apply").OK()

	f.write("pending.tf", `resource "terraform_data" "pending" {}`)
	f.write("inner/main.tf", connectionInModule)
	f.write("relay/main.tf", `variable "connection" { ephemeral = true }
output "connection" {
  value     = var.connection
  ephemeral = true
  sensitive = true
}`)
	for _, form := range [][2]string{
		{"Move depends_on", `ephemeral "kubetoken_connection" "prod" { depends_on = [terraform_data.pending] }` +
			throughConnection},
		{"through a module's output", `module "inner" { source = "./inner" }
provider "helm" { kubernetes = module.inner.connection }`},
		{"through a module's output", `ephemeral "kubetoken_connection" "prod" {}
module "relay" {
  source     = "./relay"
  connection = ephemeral.kubetoken_connection.prod
}
provider "helm" { kubernetes = module.relay.connection }`},
	} {
		f.write("providers.tf", "provider \"kubetoken\" {\n"+inPlace+"\n}\n"+form[1])
		f.run("get").OK()
		if f.program == "tofu" {
			f.keeps(func() { f.run("destroy").Exit(1, "is not safe under OpenTofu", form[0]) })
		} else {
			f.run("plan").Exit(0, "1 to add, 0 to change")
		}
	}
}
