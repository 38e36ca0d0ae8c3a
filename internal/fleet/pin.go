package fleet

import (
	"context"
	"maps"
	"strings"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Pinned is a request that reaches the same cluster in any shell, and can be written to a file.
type Pinned struct {
	Request request.Request
	// Variables are the settings that have no flag.
	Variables map[string]string
	// FollowsFile is true only for Terraform blocks whose kubeconfig file does not exist yet. Terraform may be about to
	// write that file, so its server cannot be known.
	FollowsFile bool
}

// Pin pins the call's request to its cluster, or fails. found has the flags that a lookup gave, if there was one.
// It uses the network only if neither those flags nor this machine's settings identify the cluster.
func (g Generator) Pin(ctx context.Context, call *auth.Call, found map[string]string) (p Pinned, err error) {
	r, pins, err := call.Pin(ctx)
	if err != nil {
		return p, err
	}
	// A lookup overrides a variable, which may be stale, but not a flag.
	found = maps.Clone(found)
	maps.DeleteFunc(found, func(name, value string) bool { return value == "" || call.Has(name) })
	p.Variables = pins.Env
	if p.Request, err = r.With(found); err != nil || pins.Missing == "" || p.Request.Has(pins.Missing) {
		return p, err
	}
	found, err = call.FindPins(ctx)
	switch {
	case g.ForTerraform && credential.KindOf(err) == credential.NotReady:
		p.FollowsFile = true
		return p, nil
	case err != nil:
		return p, credential.Errorf(credential.KindOf(err), "cannot pin --%s: %w", pins.Missing, err).
			WithHint("%s", strings.TrimSuffix("give --"+pins.Missing+"; or "+credential.HintOf(err), "; or "))
	case found[pins.Missing] == "":
		return p, credential.Errorf(credential.Usage,
			"%s: without --%s, the result could reach another cluster with the same name", call.Label(), pins.Missing).
			WithHint("give --%s", pins.Missing)
	}
	p.Request, err = p.Request.WithDefaults(found)
	return p, err
}
