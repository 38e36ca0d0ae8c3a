package cli

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// translatePeer recognises the arguments of a plugin that kubetoken replaces. The error is compat.ErrNotPeer for
// kubetoken's own arguments.
func translatePeer(args []string) (compat.Translation, error) {
	translation, err := compat.Translate("kubetoken", args, os.Getenv)
	if errors.Is(err, compat.ErrNotPeer) && os.Getenv(source.ExecInfoVariable) != "" && compat.MayBeGKEPlugin(args) {
		return translation, credential.Errorf(credential.Usage,
			"the exec plugin's arguments name no source, such as eks, aks or gke").
			WithHint("if it ran %s before, run `kubetoken convert --write`, or start its args with: "+
				"gke --login gcloud", compat.GKEPlugin)
	}
	return translation, err
}

// runAsPeer is the exec plugin for another plugin's arguments.
func runAsPeer(ctx context.Context, t compat.Translation) error {
	for _, value := range t.Env {
		if isVariableReference(value) {
			return literalVariable(t.Peer+": a secret", value, true).
				WithHint("pass the value in the plugin's env, for example as AZURE_CLIENT_SECRET")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Options)) {
		if value := t.Options[name][0]; isVariableReference(value) {
			return t.Names.Error(literalVariable("--"+name, value, false))
		}
	}
	r, err := t.Request(host.ProcessEnvironment())
	if err == nil {
		err = runPlugin(ctx, r)
	}
	return t.Names.Error(err)
}
