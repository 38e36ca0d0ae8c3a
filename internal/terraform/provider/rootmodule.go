package provider

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// helmUse is what the configuration's files say about the helm provider.
type helmUse struct {
	// possible is true if there is a helm provider block.
	possible   bool
	namespaces []string
}

// checkRootModule refuses the blocks that keep a client from reaching its connection. The connection would see no
// failed request, and the helm provider would remove its releases from the state. OpenTofu may not even open the
// connection, but it does configure the provider, whose working directory is the root module.
func checkRootModule(diags *diag.Diagnostics) helmUse {
	const reason = "A helm provider that cannot connect removes its releases from the state."
	underTerraform := sync.OnceValue(func() bool { return isTerraform(executableOf(os.Getppid())) })
	root, err := (&config.Reader{ForRun: true, IgnoresTofuFiles: underTerraform}).Load(".", os.Getenv)
	if err == nil && root.Incomplete {
		if err = root.Unreadable; err == nil {
			err = fmt.Errorf("%s: %s. If the file changed during this run, correct it and run again",
				config.Place(root.Broken[0].At), root.Broken[0].Summary)
		}
	}
	if err != nil {
		diags.AddError("kubetoken: cannot check how the configuration uses kubetoken_connection",
			paragraphs(redact.String(err.Error()), reason))
		return helmUse{}
	}
	for _, bypass := range root.HelmBypasses() {
		diags.AddError("kubetoken: "+config.Place(bypass.At.Whole)+": "+bypass.Problem, paragraphs(reason, bypass.Fix))
	}
	if found := root.UnsafeConnections(); len(found) > 0 && !underTerraform() {
		for _, unsafe := range found {
			diags.AddError("kubetoken: "+config.Place(unsafe.At.Whole)+" is not safe under OpenTofu",
				paragraphs(unsafe.Problem, unsafe.Fix))
		}
	}
	return helmUse{len(root.HelmProviders()) > 0, root.HelmNamespaces()}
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
