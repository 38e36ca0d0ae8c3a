package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// A cluster can be replaced while the old one still answers, so an address this old is checked again.
	addressLife = time.Minute
	// However many requests retry a transient error, the backend is asked again only this often.
	askAgainAfter = 500 * time.Millisecond
	// Requests share a failure that is not transient for this long.
	failureLife = time.Second
	// A backend that ran out of time gets this long to say what it was waiting for.
	answerGrace = 5 * time.Second
)

var errOverdue = errors.New("the cloud gave no answer")

// route is a cluster and a credential for it. It never changes.
type route struct {
	*upstream
	cred   credential.Credential
	minted time.Time
	// unconfirmedUntil is the deadline of a slow lookup, if the route reuses the old address meanwhile.
	unconfirmedUntil time.Time
}

func (r *route) isUnconfirmed() bool { return time.Now().Before(r.unconfirmedUntil) }

// routes is the state that turns the backend's answers into routes, under Proxy.mu.
// Requests share one refresh at a time.
type routes struct {
	current *route
	// located is when the backend was last asked for current's address.
	located time.Time
	stale   staleness
	// supplied is what Renew brought and no route uses yet.
	supplied   Findings
	suppliedAt time.Time

	running, lastFailed *refresh
	rechecking          bool
	// epoch counts renewals and rejections, so that a refresh that began before the latest one is not used.
	epoch int
	// rejectedAt is when a rejection was last acted on.
	rejectedAt time.Time
}

// staleness says what is wrong with the current route.
type staleness struct {
	address, credential bool
	// rejected is when the credential that the cluster refused was minted.
	rejected time.Time
}

// Findings are results from outside the proxy, such as a login at a terminal.
type Findings struct {
	Credential *credential.Credential
	Target     *kube.Target
	// Outage is a transient error that has been retried until the timeout.
	Outage error
	// SameIdentity says that the address in use was found for this very identity, so that it still holds.
	SameIdentity bool
}

// Renew has the next request use found, and ask the backend for what found lacks. After a new login or a change of
// the default project, the same name can stand for another cluster, and both may accept the same token.
func (p *Proxy) Renew(found Findings) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !found.SameIdentity || found.Target != nil || p.lastFailed != nil && IsMissing(p.lastFailed.err) {
		p.lastFailed = nil
	}
	if !found.SameIdentity {
		p.epoch++
	}
	p.supplied, p.suppliedAt = found, time.Now()
	p.stale.credential = true
	p.stale.address = p.stale.address || !found.SameIdentity || found.Target != nil
}

// HasAddress reports whether the next request needs no lookup.
func (p *Proxy) HasAddress() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current != nil && !p.stale.address && p.stale.rejected.IsZero()
}

// Address returns the cluster's address in use, or nil.
func (p *Proxy) Address() *kube.Target {
	if current := p.currentRoute(); current != nil {
		return new(current.target)
	}
	return nil
}

// currentRoute is nil until the cluster has been found once.
func (p *Proxy) currentRoute() *route {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// unreachable records a dial or certificate failure.
func (p *Proxy) unreachable(used *route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == used && p.running == nil && time.Since(p.located) > askAgainAfter {
		p.stale.address = true
	}
}

// rejected records a 401. The cluster may be a new one at the old address, so it is looked up too.
// The first lookup is brief. If it does not finish, the next 401 waits for a whole lookup.
func (p *Proxy) rejected(used *route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if used.minted.After(p.rejectedAt) {
		p.epoch++
		p.rejectedAt, p.supplied = time.Now(), Findings{}
		p.stale = staleness{address: p.stale.address || used.isUnconfirmed(), credential: true, rejected: used.minted}
	}
}

// route returns where to send a request, and with what. A refresh can take several
// timeouts, one for each question, so the request stops waiting soon after giveUp.
func (p *Proxy) route(ctx context.Context, giveUp time.Time) (*route, error) {
	p.mu.Lock()
	arrived, began := p.epoch, time.Now()
	for {
		if p.running == nil {
			if known, err := p.knownRoute(); known != nil || err != nil {
				p.mu.Unlock()
				return known, err
			}
			p.startRefresh()
		}
		r := p.running
		p.mu.Unlock()
		select {
		case <-ctx.Done():
			if waited := time.Since(began); waited > answerGrace {
				return nil, p.overdue(waited.Round(time.Second))
			}
			return nil, ctx.Err()
		case <-time.After(max(time.Until(giveUp), 0) + answerGrace):
			return nil, p.overdue(p.config.Timeout)
		case <-r.done:
		}
		if r.epoch >= arrived {
			return r.route, r.err
		}
		p.mu.Lock()
	}
}

func (p *Proxy) overdue(waited time.Duration) error {
	return credential.Errorf(credential.Unavailable, "%s: %w within %s", p.config.Label, errOverdue, waited).
		WithHint("raise --timeout, or see with `kubetoken wait --debug` which step waits")
}

// knownRoute returns the answer that needs no refresh, if there is one.
func (p *Proxy) knownRoute() (*route, error) {
	if p.ctx.Err() != nil {
		return nil, errors.New("the proxy is closed")
	}
	if p.current != nil && p.stale == (staleness{}) && time.Now().Before(p.current.cred.Expiry) {
		return p.current, nil
	}
	// A 404 removes an object from the state, so each 404 needs a new lookup.
	if last := p.lastFailed; last != nil && !isTransient(last.err) && time.Since(last.ended) < failureLife &&
		(!IsMissing(last.err) || !p.config.EmptyIfMissing) {
		return nil, last.err
	}
	return nil, nil
}
