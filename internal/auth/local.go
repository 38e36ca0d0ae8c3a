package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/kubetoken/kubetoken/internal/awsconfig"
	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// local is a source that was opened in this process.
type local struct {
	request request.Request
	binding source.Binding
	src     credential.Source
	cluster string
}

func openLocal(r request.Request) (*local, error) {
	l := &local{request: r, binding: r.Bind()}
	var err error
	if l.src, err = l.binding.New(sourceEnv(r)); err != nil {
		return nil, err
	}
	// Only now, because New may fill options from the client's request.
	l.cluster = l.binding.Label()
	return l, nil
}

func (l *local) ask(ctx context.Context, q question) (answer, error) {
	ctx = withChildVariables(ctx, l.request)
	a, err := withinDeadline(ctx, l.request.LabelFor(l.cluster), func(ctx context.Context) (a answer, err error) {
		switch q.Kind {
		case askPins:
			a.Pins, err = l.pins()
		case askMissingPins:
			if finder, ok := l.src.(source.PinFinder); ok {
				a.Pins.Flags, err = finder.FindPins(ctx)
			}
		case askCredential:
			a.Credential, err = l.credential(ctx, q)
		case askCluster:
			if a.Found, err = source.Find(ctx, l.src); err == nil {
				a.Found.ProxyURL = cmp.Or(l.request.ClusterProxy, a.Found.ProxyURL)
				a.Target, err = kube.Resolve(a.Found.Cluster)
				a.Target.PrivateEndpoint = a.Found.PrivateEndpoint
				err = cmp.Or(err, tunnel.CheckTrust(l.request.SSHHostKey, a.Found.Cluster))
			}
		case askAWS:
			if a.AWS, _ = l.src.(awsconfig.Provider); a.AWS == nil {
				env := sourceEnv(l.request)
				a.AWS = awsconfig.Default(env.Cache, env.Logger)
			}
		case askIdentity:
			if identifier, ok := l.src.(source.Identifier); ok {
				a.Identity, err = identifier.Identify(ctx, q.Credential)
			}
			a.Identity.Principal = cmp.Or(a.Identity.Principal, NamedIn(q.Credential))
		case askExplanation:
			if explainer, ok := l.src.(source.Explainer); ok {
				a.Explanation = explainer.Explain(ctx, q.Refusal)
			}
		}
		return a, err
	})
	a.Cluster = l.cluster
	return a, err
}

func (l *local) pins() (pins source.Pins, err error) {
	if l.binding.Pin != nil {
		pins, err = l.binding.Pin()
	}
	maps.DeleteFunc(pins.Env, func(_, value string) bool { return value == "" })
	if pins.Env == nil {
		pins.Env = map[string]string{}
	}
	return pins, err
}

func (l *local) credential(ctx context.Context, q question) (credential.Credential, error) {
	if !q.Rejected.IsZero() {
		ctx = callctx.WithRejection(ctx, callctx.Rejection{HandedOut: q.Rejected, Seen: q.RejectionSeen})
	}
	cred, err := l.src.Credential(ctx)
	if err != nil {
		return credential.Credential{}, err
	}
	redact.Add(cred.Token)
	switch {
	case cred.Token == "" && len(cred.ClientKey) == 0:
		err = errors.New("the source returned an empty credential")
	case cred.Token != "" && !source.IsToken(cred.Token):
		err = credential.Errorf(credential.Malformed, "the token has a character that is not allowed in an HTTP header")
	default:
		cred.Expiry, err = reportedExpiry(cred.Expiry, time.Now())
	}
	if err != nil {
		return credential.Credential{}, err
	}
	return cred, nil
}

// A library gets this long after the deadline to say what it was waiting for.
const deadlineGrace = 500 * time.Millisecond

// withinDeadline returns at ctx's deadline even if work ignores it, as a read from a FIFO or from a dead network
// mount does. It puts the label before an error.
func withinDeadline(ctx context.Context, label string, work func(context.Context) (answer, error)) (answer, error) {
	type outcome struct {
		answer answer
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		a, err := work(ctx)
		done <- outcome{a, err}
	}()
	var result outcome
	select {
	case result = <-done:
	case <-ctx.Done():
		select {
		case result = <-done:
		case <-time.After(deadlineGrace):
			result.err = ctx.Err()
		}
	}
	if result.err == nil {
		return result.answer, nil
	}
	if _, explained := errors.AsType[*credential.Error](result.err); !explained && ctx.Err() != nil {
		result.err = timedOut(ctx)
	}
	return result.answer, fmt.Errorf("%s: %w", label, result.err)
}

func timedOut(ctx context.Context) error {
	limit := callctx.Timeout(ctx).Round(time.Millisecond)
	return credential.Errorf(credential.Unavailable, "no answer within %s", limit).
		WithHint("raise --timeout, or see with --debug which step waits")
}
