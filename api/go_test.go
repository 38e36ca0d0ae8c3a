package api

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const module = "github.com/kubetoken/kubetoken/"

// A type from an SDK or from an internal package would tie the library's users to it.
func TestGoAPIUsesOnlyItsOwnAndStandardTypes(t *testing.T) {
	t.Parallel()
	exports := map[string]string{}
	for _, line := range goList(t, "-export", "-f", "{{.ImportPath}} {{.Export}}", "./pkg/...") {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	for path := range exports {
		pkg, err := compiled.Import(path)
		testkit.Must(t, err)
		for _, name := range pkg.Scope().Names() {
			for _, object := range exportedParts(pkg.Scope().Lookup(name)) {
				types.TypeString(object.Type(), func(used *types.Package) string {
					host, _, _ := strings.Cut(used.Path(), "/")
					if strings.Contains(host, ".") && !strings.HasPrefix(used.Path(), module+"pkg/") {
						t.Errorf("%s: %s exposes a type from %s", path, object.Name(), used.Path())
					}
					return ""
				})
			}
		}
	}
}

// exportedParts returns an exported object and, for a type, its exported fields and methods.
func exportedParts(object types.Object) []types.Object {
	parts := []types.Object{object}
	if _, isType := object.(*types.TypeName); isType && object.Exported() {
		if structure, ok := object.Type().Underlying().(*types.Struct); ok {
			for field := range structure.Fields() {
				parts = append(parts, field)
			}
		}
		for _, receiver := range []types.Type{object.Type(), types.NewPointer(object.Type())} {
			for method := range types.NewMethodSet(receiver).Methods() {
				parts = append(parts, method.Obj())
			}
		}
	}
	return slices.DeleteFunc(parts, func(part types.Object) bool { return !part.Exported() })
}
