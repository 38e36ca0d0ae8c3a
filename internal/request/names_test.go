package request_test

import (
	"fmt"
	"testing"

	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestRenamingChangesWholeNamesOutsideCommands(t *testing.T) {
	names := request.Names{"--cluster": "-i", "A_B": "C", "--timeout": "KUBETOKEN_TIMEOUT"}
	err := names.Error(fmt.Errorf("eks: %w",
		credential.Errorf(credential.Denied, "--cluster, --cluster-id (A_B) and A_B_C for é").
			WithHint("run `x --cluster y`, or raise --timeout.")))
	const want = "12 eks: -i, --cluster-id (C) and A_B_C for é | run `x --cluster y`, or raise KUBETOKEN_TIMEOUT."
	if got := fmt.Sprintf("%d %v | %s", credential.KindOf(err), err, credential.HintOf(err)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
