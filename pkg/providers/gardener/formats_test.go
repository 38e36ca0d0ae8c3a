package gardener

import (
	"slices"
	"testing"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

func FuzzGardenloginFormats(f *testing.F) {
	f.Add("accessLevel: viewer\ngardens: [{identity: live, name: l, kubeconfig: ~/a, context: b}]")
	f.Add(`{"shootRef":{"namespace":"garden-shop","name":"prod"},"gardenClusterIdentity":"live"}`)
	f.Fuzz(func(t *testing.T, text string) {
		found, access, err := findGarden([]byte(text), "live")
		if credential.KindOf(err) == credential.Unexpected ||
			(err == nil && (found.Kubeconfig == "" || !slices.Contains(accessLevels, access))) {
			t.Fatalf("got %+v, %q, %v", found, access, err)
		}
		o := Options{Shoot: "flag", Project: "flag"}
		if err := o.fillFromExtension([]byte(text)); credential.KindOf(err) == credential.Unexpected ||
			o.Shoot != "flag" || o.Namespace != "" {
			t.Fatalf("got %+v, %v", o, err)
		}
	})
}
