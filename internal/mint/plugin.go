package mint

import (
	"context"
	"os"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// ForClient is Credential for the process that ran this one. If that is a Kubernetes
// client and asks again early, its last credential may have been rejected.
func (c *Call) ForClient(ctx context.Context, src credential.Source) (credential.Credential, error) {
	home, err := host.Home()
	// A script that asks twice has had nothing rejected.
	if err != nil || c.NoCache || c.Client.APIVersion == "" {
		return c.Credential(ctx, src, time.Time{})
	}
	caller := currentCaller(home, os.Args)
	if answered, ok := caller.repeats(); ok {
		ctx = callctx.WithRejection(ctx, callctx.Rejection{HandedOut: answered})
	}
	cred, err := c.Credential(ctx, src, time.Time{})
	if err == nil {
		caller.answered(cred.Expiry)
	}
	return cred, err
}
