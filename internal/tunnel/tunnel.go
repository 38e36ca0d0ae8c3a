// Package tunnel reaches a private cluster through AWS Session Manager, SSH or a command.
//
// A tunnel carries TCP connections and opens no local port, so TLS runs from the caller to the API server under the
// server's own name. A tunnel never repeats what a connection has sent, and never connects directly.
package tunnel

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// answerTimeout is how long the cluster may take to send the first byte of a connection.
	answerTimeout = 20 * time.Second

	loginTimeout = 30 * time.Second
	// A session sends a keep-alive this often, and is dead when it has received nothing for silenceLimit.
	keepAliveInterval = 10 * time.Second
	silenceLimit      = 25 * time.Second
	// After a session that received no data, the next login waits. The pause doubles each time.
	firstPause, longestPause = 250 * time.Millisecond, 4 * time.Second
)

var (
	errSilent = errors.New("no answer to keep-alives for " + silenceLimit.String())
	errUnused = errors.New("the session is no longer used")
)

// Options are what a route needs besides its own text.
type Options struct {
	// SSHKey is a private key's text, and SSHKeyFile is read for each login. Without either, ssh-agent's keys are used.
	SSHKey, SSHKeyFile string
	// SSHHostKey is a SHA256: fingerprint or "any". Without it, the bastion must be in known_hosts.
	SSHHostKey string
	// AWS returns the credentials, region, SSM endpoint and *http.Client for a route's
	// profile and region, which may be empty. It is called for each login.
	AWS    func(ctx context.Context, profile, region string) (aws.Config, error)
	Logger *slog.Logger
}

// Error is in the chain of every failure of a tunnel. Such a failure says nothing about whether the cluster exists.
type Error struct {
	Err error
	// Unreachable means that the tunnel itself works, and the bastion reports that it cannot connect to the address.
	Unreachable bool
}

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// Failure returns err with the type Error in its chain. The kind stays outermost, where web.Unreachable keeps it.
func Failure(err error, unreachable bool) error {
	return &credential.Error{Kind: credential.KindOf(err), Err: &Error{err, unreachable}}
}

// connector opens the sessions of one kind of route.
type connector interface {
	// connect logs in within ctx. The session calls fail when it is dead.
	connect(ctx context.Context, address string, fail func(cause error)) (session, error)
	// perAddress means that a session leads to one address, and cannot report whether it has connected.
	// Such a session is replaced after a connection that got no answer.
	perAddress() bool
}

// session is one login, which carries many connections.
type session interface {
	open(ctx context.Context, address string) (io.ReadWriteCloser, error)
	close()
}

// Tunnel shares one session among its connections, and replaces the session when it fails.
type Tunnel struct {
	route     Route
	connector connector
	logger    *slog.Logger
	life      context.Context
	stop      context.CancelCauseFunc
	running   sync.WaitGroup

	mu     sync.Mutex
	newest *link
}

// link is one login attempt and, if the login succeeds, its session.
type link struct {
	address string
	ctx     context.Context
	end     context.CancelCauseFunc
	// ready is closed once session is set.
	ready   chan struct{}
	session session
	// answered is set when any connection has received data.
	answered atomic.Bool
	// previousFailure is reported to a caller that times out before this login ends.
	previousFailure error
	pause           time.Duration

	// The other fields are guarded by Tunnel.mu.
	users int
	// failure stops new connections from using the link.
	failure  error
	failedAt time.Time
}

// New does no I/O: the first Dial logs in.
func New(route Route, options Options) *Tunnel {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler)).With("tunnel", route.String())
	t := &Tunnel{route: route, connector: route.connector(options), logger: options.Logger}
	t.life, t.stop = context.WithCancelCause(context.Background())
	return t
}

// Close ends every connection and session, and returns when the sessions have been ended at the other side too.
func (t *Tunnel) Close() {
	t.mu.Lock()
	t.stop(net.ErrClosed)
	t.mu.Unlock()
	t.running.Wait()
}

// Dial connects to a TCP address that the bastion resolves. It makes one attempt, which concurrent callers share.
// An error of the kind Unavailable or NotReady is worth another attempt.
//
// With ssm:// and command:, a failure to reach the address is reported by the connection's first Read or Write.
func (t *Tunnel) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	if !isAddress(address) {
		return nil, t.explain(credential.Errorf(credential.Malformed,
			"the cluster's address is not a valid host name or IP address with a port"))
	}
	l, err := t.acquire(address)
	if err != nil {
		return nil, t.explain(err)
	}
	stream, err := l.open(ctx, address)
	if err != nil {
		t.release(l, nil)
		return nil, t.explain(err)
	}
	return t.newConn(l, stream, address), nil
}

// explain gives err the type Error, and a kind that cannot be read as a deleted cluster.
func (t *Tunnel) explain(err error) error {
	kind := credential.KindOf(err)
	if kind == credential.Unexpected || kind == credential.NotFound {
		kind = credential.Unavailable
	}
	report, isReport := errors.AsType[*Error](err)
	return Failure(credential.Errorf(kind, "the tunnel through %s: %w", t.route, err), isReport && report.Unreachable)
}

func (t *Tunnel) acquire(address string) (*link, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.life.Err() != nil {
		return nil, net.ErrClosed
	}
	l := t.newest
	if l != nil && l.address != address && t.connector.perAddress() {
		l.retire(errUnused)
	}
	if l == nil || l.failure != nil {
		l = t.startLink(address, l)
		t.newest = l
	}
	l.users++
	return l, nil
}

// release undoes acquire. A failure also retires the link.
func (t *Tunnel) release(l *link, failure error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.users--
	l.retire(failure)
}

// retire keeps new connections off the link, unless cause is nil. A retired link ends with its last connection.
func (l *link) retire(cause error) {
	if l.failure == nil && cause != nil {
		l.failure, l.failedAt = cause, time.Now()
	}
	if l.failure != nil && l.users == 0 {
		l.end(l.failure)
	}
}

// startLink does not use the caller's context: other callers wait for the same
// login, and the caller's httptrace hooks must not see the requests to AWS.
func (t *Tunnel) startLink(address string, previous *link) *link {
	l := &link{address: address, ready: make(chan struct{})}
	l.ctx, l.end = context.WithCancelCause(t.life)
	var wait time.Duration
	if previous != nil && !previous.answered.Load() && time.Since(previous.failedAt) < time.Minute {
		l.previousFailure, l.pause = previous.failure, min(max(2*previous.pause, firstPause), longestPause)
		wait = l.pause - time.Since(previous.failedAt)
	}
	fail := func(cause error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		l.retire(cause)
		l.end(cause)
	}
	t.running.Go(func() {
		if callctx.Sleep(l.ctx, wait) {
			t.runLink(l, fail)
		}
	})
	return l
}

func (t *Tunnel) runLink(l *link, fail func(error)) {
	t.logger.Debug("opening a session")
	ctx, cancel := callctx.WithTimeout(l.ctx, loginTimeout)
	opened, err := t.connector.connect(ctx, l.address, fail)
	cancel()
	if err != nil {
		t.logger.Debug("could not open a session", "cause", redact.Line(err.Error()))
		fail(err)
		return
	}
	l.session = opened
	close(l.ready)
	<-l.ctx.Done()
	t.logger.Debug("closing the session", "cause", redact.Line(context.Cause(l.ctx).Error()))
	opened.close()
}

func (l *link) open(ctx context.Context, address string) (io.ReadWriteCloser, error) {
	select {
	case <-l.ready:
	case <-l.ctx.Done():
		return nil, context.Cause(l.ctx)
	case <-ctx.Done():
		return nil, cmp.Or[error](l.previousFailure,
			credential.Errorf(credential.Unavailable, "the login did not finish in time: %w", context.Cause(ctx)))
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	stream, err := l.session.open(ctx, address)
	if err != nil {
		return nil, cmp.Or(context.Cause(l.ctx), err)
	}
	return stream, nil
}
