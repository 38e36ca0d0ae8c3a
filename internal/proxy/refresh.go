package proxy

import (
	"bytes"
	"errors"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// A 401 or a new login seldom means a replaced cluster, so the next lookup holds requests up only this long.
const briefLookupLimit = 2 * time.Second

var errSlowLookup = errors.New("the lookup is still under way")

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

// startRefresh starts a refresh that only Close cancels, since many requests wait for it.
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
	case <-time.After(briefLookupLimit):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rechecking = true
	close(abandoned)
	return kube.Target{}, errSlowLookup
}

// newRoute reuses each part of the old route that is still good: its address, its credential and its connections.
func (p *Proxy) newRoute(r *refresh) (*route, error) {
	var next route
	if r.old != nil {
		next = *r.old
	}
	target, err := p.addressFor(r, &next)
	if err != nil {
		return nil, err
	}
	moved := r.old == nil || !r.old.leadsTo(target)
	if moved || r.stale.credential || !time.Now().Before(next.cred.Expiry) {
		next.cred, err = p.mint(r.supplied, r.stale.rejected)
		// Only a lookup can say that the cluster is missing.
		if credential.KindOf(err) == credential.NotFound && !r.located {
			r.stale.address, r.supplied = true, Findings{}
			return p.newRoute(r)
		}
		if err != nil {
			return nil, err
		}
		next.minted = time.Now()
	}
	if moved || !bytes.Equal(r.old.cred.ClientCertificate, next.cred.ClientCertificate) {
		next.upstream, err = p.connect(target, next.cred)
	}
	return &next, err
}

// addressFor looks the cluster up if need be. It marks next as unconfirmed if it did not wait for the lookup.
func (p *Proxy) addressFor(r *refresh, next *route) (kube.Target, error) {
	var known *kube.Target
	if r.old != nil {
		known = &r.old.target
	} else if !p.config.LocateToMint {
		known = p.config.LastAddress
	}
	locate := p.locateBriefly
	if known == nil || r.stale.address || p.config.LocateToMint {
		locate = p.locate
	} else if r.old != nil && r.stale.rejected.IsZero() {
		return *known, nil
	}
	found, err := locate(r.supplied)
	r.located, next.unconfirmedUntil = true, time.Time{}
	switch {
	case errors.Is(err, errSlowLookup):
		// If minting then fails, the next refresh waits for its lookup, so that lookups do not pile up.
		r.located, r.stale.address, next.unconfirmedUntil = false, true, time.Now().Add(p.config.Timeout)
		return *known, nil
	// While the cloud API is down, the last known address is the best guess.
	case known != nil && credential.KindOf(err) == credential.Unavailable:
		return *known, nil
	}
	return found, err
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
	// The supplied credential may be the one that the cluster rejected, so get a new one.
	// If that needs a login, the supplied credential is used after all.
	cred, err := p.config.Backend.Mint(p.ctx, rejected)
	if usable && credential.KindOf(err) == credential.LoginRequired {
		return *supplied.Credential, nil
	}
	return cred, err
}
