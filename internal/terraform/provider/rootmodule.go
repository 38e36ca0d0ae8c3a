package provider

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// checkRootModule refuses the blocks that keep a client from reaching its connection. The connection would see no
// failed request, and the helm provider would remove its releases from the state. OpenTofu may not even open the
// connection, but it does configure the provider, whose working directory is the root module.
func checkRootModule(diags *diag.Diagnostics) {
	root, err := new(config.Reader).Load(".", os.Getenv)
	if err != nil {
		diags.AddWarning("kubetoken: cannot check how the configuration uses kubetoken_connection", summary(err))
		return
	}
	for _, bypass := range root.HelmBypasses() {
		report := diags.AddWarning
		if bypass.Certain {
			report = diags.AddError
		}
		report("kubetoken: "+config.Place(bypass.Value.Whole)+": "+bypass.Name+" keeps the helm provider from using "+
			"the connection", "The helm provider would then remove its releases from the state. Remove "+bypass.Name+
			". To reach the cluster through a proxy, set cluster_proxy.")
	}
	if found := root.UnsafeConnections(); len(found) > 0 && !isTerraform(executableOf(os.Getppid())) {
		for _, unsafe := range found {
			diags.AddError("kubetoken: "+config.Place(unsafe.At.Whole)+" is not safe under OpenTofu",
				paragraphs(unsafe.Problem, unsafe.Fix))
		}
	}
}

// isTerraform is false when in doubt. The plugin protocol does not name its client, and OpenTofu is sometimes
// installed under Terraform's name. Some packagers' builds have no build information that can be read.
func isTerraform(executable string) bool {
	if build, err := buildinfo.ReadFile(executable); err == nil {
		return build.Path == "github.com/hashicorp/terraform"
	}
	resolved, err := filepath.EvalSymlinks(executable)
	return err == nil && strings.HasPrefix(strings.ToLower(filepath.Base(resolved)), "terraform")
}
