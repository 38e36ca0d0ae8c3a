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
	for name, value := range translation.Env {
		if value == "" {
			err = errors.Join(err, os.Unsetenv(name))
		} else {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	os.Args = append(os.Args[:1:1], translation.Args...)
	return translation.Args, err
}
