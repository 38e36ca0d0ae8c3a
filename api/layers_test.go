package api

import (
	"slices"
	"strings"
	"testing"
)

// layers lists the packages from the top down, as docs/architecture.md does. A name also stands for the packages
// below its folder. A package may import those of its own layer and of lower ones.
var layers = []string{
	"cmd",
	"internal/sourcetable",
	"pkg/providers",
	"internal/cli",
	"internal/fleet internal/whoami",
	"internal/terraform",
	"internal/compat internal/broker internal/run",
	"internal/auth internal/cmdline",
	"internal/proxy internal/request internal/worker",
	"internal/kube internal/tunnel",
	"internal/kubeconfig",
	"internal/source internal/failure internal/awsconfig",
	"pkg/cache",
	"internal/web internal/host internal/redact internal/callctx internal/diff internal/ini",
	"pkg/credential",
}

func layerOf(path string) int {
	return slices.IndexFunc(layers, func(layer string) bool {
		return slices.ContainsFunc(strings.Fields(layer), func(name string) bool {
			return strings.HasPrefix(path+"/", module+name+"/")
		})
	})
}

// The sources are listed above the front ends, so that no front end can know a source by name. They may import only
// the layer of kube and those below it.
func TestImportsPointDown(t *testing.T) {
	t.Parallel()
	sources, highestForSources := layerOf(module+"pkg/providers"), layerOf(module+"internal/kube")
	for _, line := range goList(t, "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./cmd/...") {
		paths := slices.DeleteFunc(
			strings.Fields(line),
			func(path string) bool { return !strings.HasPrefix(path, module) },
		)
		if !strings.HasPrefix(line, module) {
			continue
		}
		highest := layerOf(paths[0])
		if highest < 0 {
			t.Errorf("%s is in no layer", paths[0])
		} else if highest == sources {
			highest = highestForSources
		}
		for _, imported := range paths[1:] {
			if layerOf(imported) < highest {
				t.Errorf("%s must not import %s", paths[0], imported)
			}
		}
	}
}
