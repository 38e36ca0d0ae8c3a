package auth

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Backend answers a proxy. It opens the source anew for each question, so that nothing stale is reused. Each question
// has the request's timeout, and none prompts. A Backend is safe for concurrent use.
type Backend struct {
	Request request.Request
	// Worker says where the source runs. If it is zero, the source runs in this process, with this process's variables.
	Worker Worker
	// Defaults are from a Description. If there are none, the Backend keeps the first ones that it finds.
	Defaults request.RawStrings

	mu sync.Mutex
}

// Describe has the source check the request, in the request's environment. It uses no network.
func (b *Backend) Describe(ctx context.Context) (Description, error) {
	return describe(ctx, b.ask)
}

// Find looks the cluster up.
func (b *Backend) Find(ctx context.Context) (source.Found, kube.Target, error) {
	a, err := b.ask(ctx, question{Kind: askCluster})
	a.Target.Dial = b.Via().Dial
	return a.Found, a.Target, err
}

// Locate is Find for a proxy.
func (b *Backend) Locate(ctx context.Context) (kube.Target, error) {
	found, target, err := b.Find(ctx)
	target.OtherAddresses = found.OtherAddresses
	return target, err
}

// Mint is Call.Credential.
func (b *Backend) Mint(ctx context.Context, rejected time.Time) (credential.Credential, error) {
	a, err := b.ask(ctx, question{Kind: askCredential, Rejected: rejected, RejectionSeen: true})
	return a.Credential, err
}

// Principal names the identity for a message, or returns "".
func (b *Backend) Principal(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, principalTimeout)
	defer cancel()
	cred, err := b.Mint(ctx, time.Time{})
	if err != nil {
		return ""
	}
	return principal(ctx, b.ask, cred)
}

func (b *Backend) ask(ctx context.Context, q question) (a answer, err error) {
	ctx, cancel := callctx.WithTimeout(credential.WithTerminal(ctx, nil), b.Request.Timeout)
	defer cancel()
	b.mu.Lock()
	q.Defaults = b.Defaults
	b.mu.Unlock()
	if b.Worker.Pool == nil {
		a, err = askAnew(ctx, b.Request, q)
	} else {
		a, err = remote{b.Request, b.Worker}.ask(ctx, q)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.Defaults) == 0 {
		b.Defaults = a.Defaults
	}
	return a, err
}

// askAnew opens the source for one question.
//
// A default that has changed since it was recorded is set as an option. The others stay unset, because an option is
// binding, while a default such as the account in a variable may be a guess.
func askAnew(ctx context.Context, r request.Request, q question) (answer, error) {
	l, err := openLocal(r)
	if err != nil {
		return answer{}, err
	}
	// Whatever fails here also fails the question itself, which reports it.
	pinned, err := l.ask(ctx, question{Kind: askPins})
	if ctx.Err() != nil && err != nil {
		return answer{}, err
	}
	current, changed := assignments(pinned.Pins.Flags), map[string]string{}
	for _, assignment := range q.Defaults {
		if name, value, _ := strings.Cut(assignment, "="); !slices.Contains(current, assignment) {
			changed[name] = value
		}
	}
	if len(changed) > 0 {
		if r, err = r.WithDefaults(changed); err == nil {
			l, err = openLocal(r)
		}
		if err != nil {
			return answer{}, err
		}
	}
	a, err := l.ask(ctx, q)
	if len(q.Defaults) == 0 {
		a.Defaults = current
	}
	return a, err
}
