//go:build cloudproviders && linux

package cloudproviders

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// The stand-ins have no EC2, so this example is only checked against the real providers' schemas.
func TestPrivateExampleIsValid(t *testing.T) {
	t.Parallel()
	s := testkit.NewSandbox(t)
	s.OfferProvider("clouds")
	testkit.Must(t, os.CopyFS(s.Path("examples"), os.DirFS(filepath.Join(testkit.Root(), "examples"))))
	s.Terraform("terraform", "examples/private", "get").OK()
	s.Terraform("terraform", "examples/private", "validate").Exit(0, "The configuration is valid")
}
