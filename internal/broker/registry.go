package broker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/worker"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	mostRegistrations = 1024
	mostWorkers       = 32
	// A request may be on its way when its ticket's reported expiry passes.
	longestGrace = 30 * time.Second
	// A client uses a new ticket at once. One that has not by now is not waited for.
	firstUseWithin = 10 * time.Second
)

// registry holds the registrations, in memory only, and knows when the broker is idle.
type registry struct {
	signer     signer
	view       string
	ticketLife time.Duration
	onFailure  func(error)
	closing    sync.WaitGroup
	workers    worker.Pool

	mu      sync.Mutex
	entries map[registrationID]*entry
	// A client is known to be alive by its open connection, or by a ticket that it has only just got.
	connected map[net.Conn]ticket
	unused    map[ticket]time.Time

	lastBusy         time.Time
	draining, closed bool
}

// entry is one registration.
type entry struct {
	proxy   *proxy.Proxy
	backend *backend
	label   string
	// row is the same for registrations that differ only in their credential or timeout.
	row                  string
	validUntil, lastUsed time.Time
	open                 int
}

func newRegistry(ticketLife time.Duration, onFailure func(error)) *registry {
	return &registry{
		signer: signer(rand.Text() + rand.Text()), view: thisView(), ticketLife: ticketLife, onFailure: onFailure,
		entries: map[registrationID]*entry{}, connected: map[net.Conn]ticket{}, unused: map[ticket]time.Time{},
		lastBusy: time.Now(), workers: worker.Pool{Limit: mostWorkers},
	}
}

func (r *registry) idOf(call Call) (registrationID, error) {
	if call.Identity != nil {
		text := fmt.Appendf(nil, "%q %q %v %v", call.Identity, call.View, call.Request.Timeout, call.Request.IfMissing)
		return registrationID(r.signer.sign("identity", text)), nil
	}
	text, err := json.Marshal(call)
	return registrationID(r.signer.sign("call", text)), err
}

// register gives no ticket, and no reason, if the registry has closed.
func (r *registry) register(request registerRequest) (registerResponse, error) {
	id, err := r.idOf(request.Call)
	if err != nil {
		return registerResponse{}, err
	}
	foreign := request.Call.View != r.view && request.Call.Failure == nil

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return registerResponse{}, nil
	}
	e := r.entries[id]
	if foreign && (request.Target == nil || request.Credential == nil) ||
		request.MayLocate && (e == nil || request.Call.Identity == nil || !e.proxy.HasAddress()) {
		return registerResponse{NeedsTarget: true, View: r.view}, nil
	}
	if e == nil {
		if len(r.entries) >= mostRegistrations && !r.makeRoom() {
			return registerResponse{}, cannotStart("all %d of the broker's registrations are busy", mostRegistrations).
				WithHint("try again, or %s", runHint)
		}
		e = r.add(id, request.Call, foreign)
	}
	e.backend.update(request)
	e.proxy.Renew(proxy.Findings{
		Credential: request.Credential, Target: request.Target, Outage: request.Outage.Err(),
		SameIdentity: request.Call.Identity != nil,
	})

	// Whole seconds on the wall clock, which is what the client compares.
	expiry := time.Unix(time.Now().Add(r.ticketLife).Unix()+1, 0).UTC()
	validUntil := expiry.Add(min(r.ticketLife, longestGrace))
	if e.lastUsed = time.Now(); validUntil.After(e.validUntil) {
		e.validUntil = validUntil
	}
	t := newTicket(id, validUntil)
	r.unused[t] = e.lastUsed
	return registerResponse{Ticket: r.signer.encode(t), Expiry: expiry, View: r.view}, nil
}

func (r *registry) add(id registrationID, call Call, foreign bool) *entry {
	e := &entry{backend: &backend{foreign: foreign, workers: &r.workers}, label: call.Label, row: string(id[:])}
	if call.Settings != nil {
		e.row = call.View + string(call.Settings)
	}
	var last *kube.Target
	if call.Pinned {
		last = r.lastAddress(e.row)
	}
	var backend proxy.Backend = e.backend
	if call.Failure != nil {
		// With this kind the error is not retried, and never stands for a missing cluster.
		backend = proxy.Failing{Err: &credential.Error{Kind: credential.Unexpected, Err: call.Failure.Err()}}
	}
	e.proxy = proxy.New(context.Background(), proxy.Config{
		Label:          call.Label,
		Backend:        backend,
		Timeout:        call.Request.Timeout,
		EmptyIfMissing: call.Request.EmptyIfMissing(),
		LocateToMint:   len(call.Request.Definition.Variables) == 0,
		LastAddress:    last,
		OnFailure:      r.onFailure,
		Via:            e.backend.via(call),
	})
	r.entries[id] = e
	return e
}

// lastAddress lets a job whose keys were renewed, which looks like a new identity, go on while the cloud API is down.
func (r *registry) lastAddress(row string) (address *kube.Target) {
	var latest time.Time
	for _, e := range r.entries {
		if e.row != row || e.lastUsed.Before(latest) {
			continue
		}
		if known := e.proxy.Address(); known != nil {
			address, latest = known, e.lastUsed
		}
	}
	return address
}

// makeRoom removes the registration that was used longest ago, and one whose client is
// still connected only if it must. Its ticket gets 401, and so a new plugin call.
func (r *registry) makeRoom() bool {
	held := map[registrationID]bool{}
	for _, t := range r.connected {
		held[t.registration()] = true
	}
	var oldestID registrationID
	var oldest *entry
	for id, e := range r.entries {
		if e.open == 0 && (oldest == nil || held[oldestID] && !held[id] ||
			held[oldestID] == held[id] && e.lastUsed.Before(oldest.lastUsed)) {
			oldestID, oldest = id, e
		}
	}
	if oldest != nil {
		r.remove(oldestID)
	}
	return oldest != nil
}

func (r *registry) remove(id registrationID) {
	r.closing.Go(r.entries[id].proxy.Close)
	delete(r.entries, id)
}

// enter returns the ticket's registration, kept alive until leave, or nil if the ticket is not valid.
func (r *registry) enter(text string, conn net.Conn) *entry {
	t, ok := r.signer.decode(text)
	if !ok || !t.isLive() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[t.registration()]
	if e != nil {
		e.open++
		e.lastUsed, r.connected[conn] = time.Now(), t
		delete(r.unused, t)
	}
	return e
}

func (r *registry) leave(e *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e.open--
}

func (r *registry) disconnected(conn net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.connected, conn)
}

// sweep removes registrations that have no valid ticket and no open request. If none has been
// left for idle, or it is draining and has no client, it closes the registry and reports true.
// One lock covers both, so no ticket is issued by a broker that has decided to exit.
func (r *registry) sweep(idle time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, open := time.Now(), 0
	for id, e := range r.entries {
		r.lastBusy = now
		if open += e.open; e.open == 0 && now.After(e.validUntil) {
			r.remove(id)
		}
	}
	maps.DeleteFunc(r.connected, func(_ net.Conn, t ticket) bool { return !t.isLive() })
	maps.DeleteFunc(r.unused, func(_ ticket, issued time.Time) bool { return now.Sub(issued) > firstUseWithin })
	r.closed = r.closed || (len(r.entries) == 0 && now.Sub(r.lastBusy) >= idle) ||
		(r.draining && open+len(r.connected)+len(r.unused) == 0)
	return r.closed
}

// drain has the registry close once it has no client, and reports whether that is now.
func (r *registry) drain() bool {
	r.mu.Lock()
	r.draining = true
	r.mu.Unlock()
	return r.sweep(never)
}

func (r *registry) isDraining() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.draining
}

// close returns once no worker of the broker is left.
func (r *registry) close() {
	r.mu.Lock()
	r.closed = true
	for id := range r.entries {
		r.remove(id)
	}
	r.mu.Unlock()
	r.closing.Wait()
	r.workers.Close()
}

func (r *registry) summary() (labels []string, open int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rows := map[string]string{}
	for _, e := range r.entries {
		rows[e.row], open = e.label, open+e.open
	}
	return append([]string{}, slices.Sorted(maps.Values(rows))...), open
}
