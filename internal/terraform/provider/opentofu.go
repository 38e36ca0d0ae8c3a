package provider

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// checkRootModule refuses the blocks that keep a connection from opening under OpenTofu. OpenTofu does not call the
// ephemeral resource then, but it does configure the provider, whose working directory is the root module.
func checkRootModule(diags *diag.Diagnostics) {
	if isTerraform(executableOf(os.Getppid())) {
		return
	}
	found, err := config.FindUnsafeConnections(".", os.Getenv)
	if err != nil {
		diags.AddWarning("kubetoken: cannot check how the configuration uses kubetoken_connection", summary(err))
	}
	for _, unsafe := range found {
		diags.AddError("kubetoken: "+config.Place(unsafe.At.Whole)+" is not safe under OpenTofu",
			paragraphs(unsafe.Problem, unsafe.Fix))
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
