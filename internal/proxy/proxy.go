// Package proxy is a Kubernetes API proxy for a cluster that is found by name, so
// that its own address can be known before the cluster exists.
//
// It asks a Backend for the cluster's address and for a credential, and retries
// transient errors. It also holds the rules that keep a live object in Terraform's
// state, which docs/state-safety.md explains. It knows no cloud.
package proxy

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Backend answers for one cluster and one identity. Its methods keep their own
// deadline, return soon after ctx ends, and may be called concurrently.
type Backend interface {
	// Locate finds the cluster. The error's kind is NotFound only if the cloud API says so.
	Locate(ctx context.Context) (kube.Target, error)
	// Mint returns a credential whose Expiry is when to ask again. Unless
	// rejected is zero, the cluster refused the one that was minted then.
	Mint(ctx context.Context, rejected time.Time) (credential.Credential, error)
}

// Failing is a Backend that fails every request with Err.
type Failing struct{ Err error }

// Locate returns Err.
func (f Failing) Locate(context.Context) (kube.Target, error) { return kube.Target{}, f.Err }

// Mint returns Err.
func (f Failing) Mint(context.Context, time.Time) (credential.Credential, error) {
	return credential.Credential{}, f.Err
}

// Config is what a Proxy serves.
type Config struct {
	// Label names the source and cluster in messages.
	Label   string
	Backend Backend
	// Timeout is how long a request retries transient errors.
	Timeout time.Duration

	// EmptyIfMissing is KUBETOKEN_IF_MISSING=empty: a cluster that is shown to be deleted is served as an empty one.
	EmptyIfMissing bool
	// Endpoint, if set, is an address that the cluster is known to have. See ValidEndpoint.
	// A lookup that finds a cluster without this address fails with ErrWrongCluster.
	Endpoint string
	// Via gives the proxy or tunnel through which Endpoint is tried when the lookup finds no cluster.
	// Its Dial, if set, opens every connection.
	Via kube.Target
	// Inline says that the address comes from the configuration, so no cloud API can report the cluster as deleted.
	Inline bool

	// WaitForCluster is for a run that may have just created the cluster. Until the cluster has served a resource,
	// every client then waits for a missing cluster and for a new grant. Terraform's providers always wait for a grant.
	WaitForCluster bool
	// FailsPlan promises that a Terraform plan fails if OnFailure was called during it.
	FailsPlan bool

	// LocateToMint is for a source that keeps the address beside the credential, as a file does.
	// A replaced cluster's credential must not go to the old one's address.
	LocateToMint bool
	// LastAddress, if set, is where the same cluster was found for another credential. It is used only while the
	// cloud API is slow or unreachable.
	LastAddress *kube.Target

	// Explain, if set, rewords an error before a client, OnFailure or the caller of Probe sees it.
	Explain func(error) error
	// OnFailure, if set, is called for each failed request before its client is answered. That includes a request
	// whose client gave up during retries, and a failure that is hidden from the helm provider.
	OnFailure func(error)
}

// Proxy is an http.Handler for requests that Guard has let in.
type Proxy struct {
	config      Config
	connect     func(kube.Target, credential.Credential) (*upstream, error)
	checkSilent func(context.Context, kube.Target) error

	// ctx ends at Close, and with it the backend's work and every connection to the cluster.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	principal principal
	readiness readiness
	wrote     atomic.Bool
	deleted   atomic.Pointer[error]
	// silent holds the servers that gave no answer since the cluster was last found.
	silent sync.Map

	mu sync.Mutex
	routes
}

// New asks the backend nothing until the first request. The backend's contexts carry ctx's values.
func New(ctx context.Context, config Config) *Proxy {
	p := &Proxy{config: config, checkSilent: checkSilent}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	p.connect = func(target kube.Target, cred credential.Credential) (*upstream, error) {
		if config.Via.Dial != nil {
			target.Dial = config.Via.Dial
		}
		return newUpstream(p.ctx, target, cred, config.Timeout)
	}
	return p
}

// Close cancels what the backend is doing, waits for it, and closes the connections to the cluster.
func (p *Proxy) Close() {
	// Under the lock, so that no worker starts after the wait has begun.
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.workers.Wait()
}

// Wrote reports whether the cluster has accepted a write. A dry run or an access review is not one.
func (p *Proxy) Wrote() bool { return p.wrote.Load() }

// Deleted returns why a request was answered as by an empty cluster, or nil if none was.
func (p *Proxy) Deleted() error {
	if err := p.deleted.Load(); err != nil {
		return p.explain(*err)
	}
	return nil
}

// Served reports whether the cluster has served a request for a resource, and not only for discovery.
func (p *Proxy) Served() bool { return p.readiness.served.Load() }

// outageError marks an error that has been retried for a whole timeout already.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// isTransient reports whether a retry may succeed.
func isTransient(err error) bool {
	kind := credential.KindOf(err)
	return (kind == credential.Unavailable || kind == credential.NotReady) && !source.IsFinal(err)
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

// WithHint adds a sentence after the hint that err has.
func WithHint(err error, hint string) error {
	if own := credential.HintOf(err); own != "" {
		hint = own + ". " + hint
	}
	return &credential.Error{Kind: credential.KindOf(err), Err: err, Hint: hint}
}
