package provider

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// helmUse is what the configuration's files say about the helm provider.
type helmUse struct {
	// possible is false only if all files were read, and none has a helm provider block.
	possible   bool
	namespaces []string
}

// checkRootModule refuses the blocks that keep a client from reaching its connection. The connection would see no
// failed request, and the helm provider would remove its releases from the state. OpenTofu may not even open the
// connection, but it does configure the provider, whose working directory is the root module.
func checkRootModule(diags *diag.Diagnostics) helmUse {
	root, err := new(config.Reader).Load(".", os.Getenv)
	if err != nil {
		diags.AddWarning("kubetoken: cannot check how the configuration uses kubetoken_connection", summary(err))
		return helmUse{possible: true}
	}
	providers := root.HelmProviders()
	for _, provider := range providers {
		for _, bypass := range provider.HelmBypasses() {
			diags.AddError("kubetoken: "+config.Place(bypass.At.Whole)+": "+bypass.Problem, paragraphs(
				"A helm provider that cannot connect removes its releases from the state.", bypass.Fix))
		}
	}
	if found := root.UnsafeConnections(); len(found) > 0 && !isTerraform(executableOf(os.Getppid())) {
		for _, unsafe := range found {
			diags.AddError("kubetoken: "+config.Place(unsafe.At.Whole)+" is not safe under OpenTofu",
				paragraphs(unsafe.Problem, unsafe.Fix))
		}
	}
	return helmUse{len(providers) > 0 || root.Incomplete, root.HelmNamespaces()}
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
