package proxy

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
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
	// A 401 or a new login seldom means a replaced cluster, so the next lookup holds requests up only this long.
	lookupPatience = 2 * time.Second
)

var (
	errOverdue    = errors.New("the cloud gave no answer")
	errSlowLookup = errors.New("the lookup is still under way")
)

// route is a cluster and a credential for it. It never changes.
type route struct {
	*upstream
	cred   credential.Credential
	minted time.Time
	// doubtedUntil is when the lookup that this route did not wait for will have ended.
	doubtedUntil time.Time
}

func (r *route) isDoubted() bool { return time.Now().Before(r.doubtedUntil) }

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
	// epoch counts renewals and rejections, so that a refresh can tell that one overtook it.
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

// refresh is one attempt at a new route: what it starts from, and how it ended.
type refresh struct {
	epoch    int
	old      *route
	stale    staleness
	supplied Findings

	done    chan struct{}
	route   *route
	err     error
	located bool
	ended   time.Time
}

// Findings are answers that were got outside the proxy, as at a terminal, where a person could log in.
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

// Address returns the one in use, or nil.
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

// unreachable reports a dial or certificate failure.
func (p *Proxy) unreachable(used *route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == used && p.running == nil && time.Since(p.located) > askAgainAfter {
		p.stale.address = true
	}
}

// rejected reports a 401. The cluster may be a new one at the old address, so it is located too:
// briefly at first, and in full if that left the address in doubt.
func (p *Proxy) rejected(used *route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if used.minted.After(p.rejectedAt) {
		p.epoch++
		p.rejectedAt, p.supplied = time.Now(), Findings{}
		p.stale = staleness{address: p.stale.address || used.isDoubted(), credential: true, rejected: used.minted}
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
	// A 404 removes an object from the state, so each one rests on a lookup of its own.
	if last := p.lastFailed; last != nil && !isTransient(last.err) && time.Since(last.ended) < failureLife &&
		(!IsMissing(last.err) || !p.config.EmptyIfMissing) {
		return nil, last.err
	}
	return nil, nil
}

// startRefresh starts one that only Close cancels, since many requests wait for it.
func (p *Proxy) startRefresh() {
	r := &refresh{epoch: p.epoch, old: p.current, stale: p.stale, supplied: p.supplied, done: make(chan struct{})}
	if time.Since(p.suppliedAt) > addressLife {
		r.supplied.Target, r.supplied.Outage = nil, nil
	}
	var pause time.Duration
	if last := p.lastFailed; last != nil && isTransient(last.err) {
		pause = askAgainAfter - time.Since(last.ended)
	}
	p.running, p.stale, p.supplied = r, staleness{}, Findings{}
	p.workers.Go(func() {
		callctx.Sleep(p.ctx, pause)
		r.route, r.err = p.newRoute(r)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.finishRefresh(r)
	})
}

func (p *Proxy) finishRefresh(r *refresh) {
	defer close(r.done)
	p.running, r.ended = nil, time.Now()
	if r.err != nil {
		p.stale.address, p.stale.credential = p.stale.address || r.stale.address, true
		if p.stale.rejected.IsZero() {
			p.stale.rejected = r.stale.rejected
		}
		if r.epoch == p.epoch {
			p.lastFailed = r
			if p.supplied.Credential == nil {
				p.supplied, p.supplied.Outage = r.supplied, nil
			}
		}
		return
	}
	if r.old != nil && r.old.upstream != r.route.upstream {
		r.old.closeIdle()
	}
	if r.old != nil && !r.old.leadsTo(r.route.target) {
		p.readiness.served.Store(false)
	}
	p.current, p.lastFailed = r.route, nil
	p.silent.Clear()
	if r.located {
		p.located = r.ended
	} else if time.Since(p.located) > addressLife {
		p.recheckAddress()
	}
}

// recheckAddress looks the cluster up beside the requests, which go on at the known
// address: a cloud that throttles the lookup must not hold them up.
func (p *Proxy) recheckAddress() {
	if p.rechecking || p.ctx.Err() != nil {
		return
	}
	p.rechecking = true
	p.workers.Go(func() { p.finishRecheck(p.lookUp()) })
}

func (p *Proxy) finishRecheck(target kube.Target, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rechecking, p.located = false, time.Now()
	unanswered := isTransient(err) || credential.KindOf(err) == credential.LoginRequired
	if err == nil && (p.current == nil || !p.current.leadsTo(target)) || err != nil && !unanswered {
		p.stale.address = true
	}
}

// locateBriefly lets a slow lookup go on as a recheck. Cancelling it could lose a login that is being renewed.
func (p *Proxy) locateBriefly(supplied Findings) (kube.Target, error) {
	var target kube.Target
	var err error
	answered, abandoned := make(chan struct{}), make(chan struct{})
	p.workers.Go(func() {
		target, err = p.locate(supplied)
		select {
		case answered <- struct{}{}:
		case <-abandoned:
			p.finishRecheck(target, err)
		}
	})
	select {
	case <-answered:
		return target, err
	case <-time.After(lookupPatience):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rechecking = true
	close(abandoned)
	return kube.Target{}, errSlowLookup
}

func (p *Proxy) newRoute(r *refresh) (*route, error) {
	var next route
	var target kube.Target
	old, hasGuess := r.old, true
	switch {
	case old != nil:
		next, target = *old, old.target
	case p.config.LastAddress != nil && !p.config.LocateToMint:
		target = *p.config.LastAddress
	default:
		hasGuess = false
	}
	needsAddress, locate := !hasGuess || r.stale.address || p.config.LocateToMint, p.locateBriefly
	if needsAddress {
		locate = p.locate
	}
	if r.located = needsAddress || old == nil || !r.stale.rejected.IsZero(); r.located {
		found, err := locate(r.supplied)
		next.doubtedUntil = time.Time{}
		switch kind := credential.KindOf(err); {
		case err == nil:
			target = found
		case errors.Is(err, errSlowLookup):
			r.located, next.doubtedUntil = false, time.Now().Add(p.config.Timeout)
			// If minting fails, the next refresh waits, so that lookups do not pile up.
			r.stale.address = true
		// While the cloud's API is down, the last known address is the best guess.
		case kind != credential.Unavailable || !hasGuess:
			return nil, err
		}
	}

	if old == nil || r.stale.credential || !old.leadsTo(target) || !time.Now().Before(old.cred.Expiry) {
		cred, err := p.mint(r.supplied, r.stale.rejected)
		// Only a lookup can say that the cluster is missing.
		if credential.KindOf(err) == credential.NotFound && !r.located {
			r.stale.address, r.supplied = true, Findings{}
			return p.newRoute(r)
		}
		if err != nil {
			return nil, err
		}
		next.cred, next.minted = cred, time.Now()
	}

	if old != nil && old.leadsTo(target) && bytes.Equal(old.cred.ClientCertificate, next.cred.ClientCertificate) {
		return &next, nil
	}
	var err error
	next.upstream, err = p.connect(target, next.cred)
	return &next, err
}

func (p *Proxy) locate(supplied Findings) (kube.Target, error) {
	switch {
	case supplied.Target != nil:
		return *supplied.Target, nil
	case supplied.Outage != nil:
		return kube.Target{}, outageError{supplied.Outage}
	}
	return p.lookUp()
}

func (p *Proxy) mint(supplied Findings, rejected time.Time) (credential.Credential, error) {
	usable := supplied.Credential != nil && time.Now().Before(supplied.Credential.Expiry)
	switch {
	case usable && rejected.IsZero():
		return *supplied.Credential, nil
	case supplied.Credential == nil && supplied.Outage != nil:
		return credential.Credential{}, outageError{supplied.Outage}
	}
	// Whoever supplied a credential knew of no rejection, so it may be the rejected one.
	// Where only a person can mint, it is still the best there is.
	cred, err := p.config.Backend.Mint(p.ctx, rejected)
	if usable && credential.KindOf(err) == credential.LoginRequired {
		return *supplied.Credential, nil
	}
	return cred, err
}
