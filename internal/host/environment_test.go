package host_test

import (
	"slices"
	"testing"

	"github.com/kubetoken/kubetoken/internal/host"
)

func TestEnvironmentIsCopiedOnEachChange(t *testing.T) {
	first := host.Environment{}.With("A=1", "AB=x=y", `=C:=C:\`, `=D:=D:\`, "B=2")
	second := first.With("A=3", "C=").Without("AB*", "D")
	if want := []string{"A=3", `=C:=C:\`, `=D:=D:\`, "B=2", "C="}; !slices.Equal(second.List(), want) {
		t.Errorf("got %q, want %q", second.List(), want)
	}
	if first.Get("A") != "1" || first.Get("AB") != "x=y" {
		t.Errorf("the original became %q", first.List())
	}
	if first.Equal(second) || !first.Equal(first.Without("A").With("A=1")) {
		t.Error("only the order may differ between equal environments")
	}
}
