package broker

import (
	"context"
	"net"
	"os"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/worker"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// backend answers a registration's proxy, by repeating its latest plugin call.
type backend struct {
	// foreign says that the caller sees other files. A worker would find this machine's credentials in place of the
	// caller's, so none is run.
	foreign bool
	workers *worker.Pool

	mu     sync.Mutex
	latest registerRequest
}

func (b *backend) update(request registerRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.latest = request
}

func (b *backend) request() registerRequest {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.latest
}

func (b *backend) Locate(ctx context.Context) (kube.Target, error) {
	if b.foreign {
		return *b.request().Target, nil
	}
	return b.inWorker().Locate(ctx)
}

func (b *backend) Mint(ctx context.Context, rejected time.Time) (credential.Credential, error) {
	if !b.foreign {
		return b.inWorker().Mint(ctx, rejected)
	}
	request := b.request()
	if rejected.IsZero() && time.Now().Before(request.Credential.Expiry) {
		return *request.Credential, nil
	}
	return credential.Credential{}, credential.Errorf(
		credential.LoginRequired,
		"%s: %w%s, and the broker cannot see the caller's files to get a new credential",
		request.Call.Label,
		kube.ErrRejected,
		source.Aside(b.Principal(ctx)),
	).WithHint("try again, or %s; %s", runHint, source.WhoamiHint)
}

func (b *backend) Principal(ctx context.Context) string {
	if b.foreign {
		return auth.NamedIn(*b.request().Credential)
	}
	return b.inWorker().Principal(ctx)
}

// via dials as the latest call would. The tunnel's worker is outside the broker's pool, where a long watch
// would hold one of the limited places, and it outlives the registration.
func (b *backend) via(call Call) (via kube.Target) {
	if call.Request.HasTunnel() && !b.foreign {
		via.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			latest := b.inWorker()
			latest.Worker.Pool = nil
			return latest.Via().Dial(ctx, network, address)
		}
	}
	return via
}

// inWorker outlives the caller's folder and its binary, which a finished job or an upgrade may have deleted.
func (b *backend) inWorker() *auth.Backend {
	call := b.request().Call
	executable, dir := string(call.Executable), string(call.Dir)
	if _, err := os.Stat(executable); err != nil {
		if own, err := thisExecutable(); err == nil {
			executable = own
		}
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		dir = rootOf(executable)
	}
	return &auth.Backend{
		Request:  call.Request,
		Defaults: call.Defaults,
		Worker:   auth.Worker{Pool: b.workers, Program: executable, Dir: dir},
	}
}
