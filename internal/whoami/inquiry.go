package whoami

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/transport"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// optionalTimeout is for each step that only adds to the answer.
const optionalTimeout = 15 * time.Second

// inquiry collects a Report.
type inquiry struct {
	Report
	timeout time.Duration
	// namespace is where the right to read is tried. It is "" if the caller named none.
	namespace string

	// call is nil for a context that kubetoken cannot follow.
	call *auth.Call
	cred credential.Credential
}

// OfSource reports on a source's flags. If they name no cluster, it reports only the identity.
func OfSource(parent context.Context, r request.Request, namespace string) (Report, error) {
	call, err := auth.Open(parent, r)
	if err != nil {
		return Report{}, err
	}
	q := &inquiry{timeout: r.Timeout, namespace: namespace, call: call}
	// Under --no-cache, one login still serves every step.
	err = q.followSource(callctx.WithMemory(parent))
	q.finish(err)
	return q.Report, err
}

func (q *inquiry) followSource(parent context.Context) (err error) {
	ctx, cancel := q.call.Start(parent, q.timeout)
	defer cancel()
	if q.cred, err = q.call.Credential(ctx, time.Time{}); err != nil {
		q.cred = credential.Credential{}
	}
	q.identify(parent)
	if err != nil {
		return err
	}
	if q.call.Cluster == "" {
		q.note("The flags name no cluster, so no cluster was asked.")
		return nil
	}
	ctx, cancel = q.call.Start(parent, q.timeout)
	defer cancel()
	found, target, err := q.call.Find(ctx)
	if err != nil {
		return err
	}
	q.place(ctx, found)
	verdict, err := q.askDirectly(ctx, target)
	if err != nil {
		return fmt.Errorf("%s: %w", q.call.Label(), err)
	}
	return q.judge(parent, verdict)
}

func (q *inquiry) askDirectly(ctx context.Context, target kube.Target) (verdict, error) {
	base, err := target.Transport(q.cred)
	if err != nil {
		return verdict{}, err
	}
	defer base.CloseIdleConnections()
	var via http.RoundTripper = base
	if q.cred.Token != "" {
		via = transport.NewBearerAuthRoundTripper(q.cred.Token, base)
	}
	return apiServer{web.NewClient(via), target.Server}.examine(ctx, q.namespace)
}

// optional gives a step a deadline of its own, and no terminal.
func (q *inquiry) optional(parent context.Context) (context.Context, context.CancelFunc) {
	return callctx.WithTimeout(credential.WithTerminal(parent, nil), min(q.timeout, optionalTimeout))
}

// identify fills in the login, the roles and the principal, and the cluster as the flags name it.
func (q *inquiry) identify(parent context.Context) {
	ctx, cancel := q.optional(parent)
	defer cancel()
	identity, err := q.call.Identify(ctx, q.cred)
	// Without a credential, the error from getting one is enough.
	if err != nil && (q.cred.Token != "" || q.cred.ClientKey != nil) {
		q.note("Not all of the identity could be read: %s.", err)
	}
	q.Source, q.Identity, q.Expiry = q.call.Definition.Name, identity, cmp.Or(q.Expiry, q.cred.Expiry)
	q.setPlace(q.call.Request)
}

// place completes what is known of the cluster with what its lookup found.
func (q *inquiry) place(ctx context.Context, found source.Found) {
	q.Cluster.Server = found.Server
	// Pin fails for values that must not be written to a file, which does not matter here.
	pinned, _, _ := q.call.Pin(ctx)
	if pinned, err := pinned.With(found.Pins); err == nil {
		q.setPlace(pinned)
	}
}

func (q *inquiry) setPlace(r request.Request) {
	if name := q.call.Cluster; name != "" {
		place := r.Place()
		q.Cluster.Name, q.Cluster.Account, q.Cluster.Area = name, place.Account, place.Area
	}
}

func (q *inquiry) note(format string, args ...any) {
	q.Notes = append(q.Notes, fmt.Sprintf(format, args...))
}
