package auth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Stage is what a wait is waiting for.
type Stage string

const (
	found     Stage = "the cluster to be found"
	ready     Stage = "the cluster to be ready"
	minted    Stage = "a credential"
	answering Stage = "the API server to answer"
	accepted  Stage = "the cluster to accept this identity"
)

// Wait returns once the cluster exists, answers and accepts this identity, and reports each failed attempt.
func (c *Call) Wait(parent context.Context, report func(Stage, error)) error {
	ctx, cancel := callctx.WithTimeout(parent, c.Timeout)
	defer cancel()
	w, retry := waiter{Call: c}, web.Retry{Shortest: 200 * time.Millisecond}
	var stage Stage
	var failure error
	for {
		reached, err := w.try(parent, min(request.DefaultTimeout, callctx.Remaining(ctx, 0)))
		if !isWorthWaitingFor(err) {
			return err
		}
		// An attempt that the deadline cut short says less than the one before it.
		if failure == nil || callctx.Remaining(ctx, 0) > 0 {
			stage, failure = reached, err
		}
		report(stage, failure)
		if !retry.Wait(ctx) {
			return fmt.Errorf("gave up after %s waiting for %s: %w", c.Timeout, stage, failure)
		}
	}
}

// isWorthWaitingFor includes a refusal, because a new grant takes time to work.
func isWorthWaitingFor(err error) bool {
	switch credential.KindOf(err) {
	case credential.NotFound, credential.NotReady, credential.Unavailable, credential.Denied:
		return !source.IsFinal(err)
	}
	return false
}

type waiter struct {
	*Call
	// rejected is when the cluster last refused a credential.
	rejected time.Time
}

// try goes through every stage anew, since the cluster may be replaced meanwhile.
func (w *waiter) try(parent context.Context, timeout time.Duration) (Stage, error) {
	ctx, cancel := w.Start(parent, timeout)
	defer cancel()
	cluster, target, err := w.Find(ctx)
	if err == nil && cluster.Unfinished != nil {
		err = fmt.Errorf("%s: %w", w.Label(), cluster.Unfinished)
	}
	if credential.KindOf(err) == credential.NotReady {
		return ready, err
	} else if err != nil {
		return found, err
	}
	cred, err := w.Credential(ctx, w.rejected)
	if err != nil {
		return minted, err
	}

	status, err := target.Status(ctx, cred, kube.AccessPath)
	if err == nil {
		err = kube.JudgeAccess(status, cred, func() string { return principal(ctx, w.ask, cred) })
	}
	if err == nil {
		if status, err = target.Status(ctx, cred, "/readyz"); web.Transient(status) {
			err = credential.Errorf(credential.NotReady, "the cluster answers /readyz with HTTP %d", status)
		}
	}
	switch {
	case errors.Is(err, kube.ErrRejected):
		w.rejected = time.Now()
		return accepted, fmt.Errorf("%s: %w", w.Label(), err)
	case err != nil:
		return answering, fmt.Errorf("%s: %w", w.Label(), err)
	}
	return "", nil
}
