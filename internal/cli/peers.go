package cli

import (
	"errors"
	"os"

	"github.com/kubetoken/kubetoken/internal/compat"
)

// nativeArguments lets kubetoken run with the arguments of the plugin that it
// replaces. The process then looks like a native call to all that follows.
func nativeArguments(args []string) ([]string, error) {
	translation, err := compat.Translate("kubetoken", args, os.Getenv)
	if errors.Is(err, compat.ErrNotPeer) {
		return args, nil
	}
	if err != nil {
		return nil, err
	}
	return translation.Args, translation.Apply()
}
