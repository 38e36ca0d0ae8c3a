package e2e

import (
	"strings"
	"testing"
)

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
	f.write("providers.tf", "provider \"kubetoken\" {\n"+inPlace+`
}
ephemeral "kubetoken_connection" "prod" {}
variable "insecure" { default = false }
provider "helm" {
  kubernetes = merge(ephemeral.kubetoken_connection.prod, { insecure = var.insecure })
}`)
	f.keeps(func() {
		f.run("destroy", "-var=insecure=true").Exit(1, "providers.tf:7: insecure can keep the helm provider")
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
	f.write("inner/main.tf", requireKubetoken+`ephemeral "kubetoken_connection" "prod" {}
output "connection" {
  value     = ephemeral.kubetoken_connection.prod
  ephemeral = true
  sensitive = true
}`)
	for _, form := range [][2]string{
		{"Move depends_on", `ephemeral "kubetoken_connection" "prod" { depends_on = [terraform_data.pending] }` +
			throughConnection},
		{"through a module's output", `module "inner" { source = "./inner" }
provider "helm" { kubernetes = module.inner.connection }`},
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
