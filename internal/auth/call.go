// Package auth answers a request: it has the source mint a credential or look the cluster up, within a deadline.
//
// A Call serves one command, and a Backend serves a proxy for as long as that runs. Sources and the cloud SDKs read
// the variables of their process, so a request with any other environment is answered in a worker process.
package auth

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/worker"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Call is an opened request. Its source may remember what it looks up, so a Call is for one short command.
type Call struct {
	request.Request
	// Cluster is the cluster's short name, or "" if the request names no cluster.
	Cluster string

	// ask has the source answer, in this process or in a worker.
	ask      func(context.Context, question) (answer, error)
	prompted atomic.Bool
}

// Open has the source check the request's options. It uses no network.
func Open(ctx context.Context, r request.Request) (*Call, error) {
	// A source gets the client's request as a value, so that variable does not count.
	if r.Env().Without(source.ExecInfoVariable).Equal(host.ProcessEnvironment().Without(source.ExecInfoVariable)) {
		local, err := openLocal(r)
		if err != nil {
			return nil, err
		}
		return &Call{Request: r, Cluster: local.cluster, ask: local.ask}, nil
	}
	remote := remote{r, Worker{Pool: new(worker.Pool), Stderr: os.Stderr}}
	ctx, cancel := callctx.WithTimeout(ctx, r.Timeout)
	defer cancel()
	opened, err := remote.ask(ctx, question{Kind: askOpen})
	if err != nil {
		return nil, err
	}
	return &Call{Request: r, Cluster: opened.Cluster, ask: remote.ask}, nil
}

// Label names the source and the cluster in messages.
func (c *Call) Label() string { return c.LabelFor(c.Cluster) }

// Start returns the context for one step: its deadline and, if there is one, its terminal.
func (c *Call) Start(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return start(parent, c.Request, timeout, &c.prompted)
}

// Start is Call.Start for work that opens no source.
func Start(parent context.Context, r request.Request) (context.Context, context.CancelFunc) {
	return start(parent, r, r.Timeout, new(atomic.Bool))
}

func start(
	parent context.Context, r request.Request, timeout time.Duration, prompted *atomic.Bool,
) (context.Context, context.CancelFunc) {
	ctx, cancel := callctx.WithTimeout(withChildVariables(parent, r), timeout)
	if allowed := r.Client.Spec.Interactive; (allowed == nil || *allowed) && isTerminal(os.Stdin) {
		ctx = credential.WithTerminal(callctx.WithMemory(ctx), patientTerminal{console{}, ctx, prompted})
	}
	return ctx, cancel
}

// withChildVariables is for a source that runs kubetoken for another cluster. That call must honour --no-cache too,
// and must answer with a credential, not with a broker's ticket.
func withChildVariables(ctx context.Context, r request.Request) context.Context {
	variables := []string{request.VariableFor("broker") + "=", request.VariableFor("if-missing") + "="}
	if r.NoCache {
		variables = append(variables, request.VariableFor("no-cache")+"=true")
	}
	return host.WithChildVariables(ctx, variables)
}

// NeedsPerson reports whether the person at the terminal should see err now. A proxy that met the same error later
// could only say that it has no terminal.
func (c *Call) NeedsPerson(ctx context.Context, err error) bool {
	kind := credential.KindOf(err)
	return err != nil && credential.TerminalFrom(ctx) != nil && (kind == credential.LoginRequired ||
		kind == credential.Usage || c.prompted.Load() && (kind == credential.Denied || c.NoCache))
}

// Credential returns a credential whose Expiry is when to ask again. Unless rejected is zero, the cluster refused the
// credential that was handed out at that time.
func (c *Call) Credential(ctx context.Context, rejected time.Time) (credential.Credential, error) {
	a, err := c.ask(ctx, question{Kind: askCredential, Rejected: rejected, RejectionSeen: true})
	return a.Credential, err
}

// Find looks the cluster up. The target says how the request's environment reaches it.
func (c *Call) Find(ctx context.Context) (source.Found, kube.Target, error) {
	a, err := c.ask(ctx, question{Kind: askCluster})
	a.Target.Dial = dialerFor(c.Request, Worker{}, nil)
	return a.Found, a.Target, err
}

// RequireCluster fails if the request names no cluster. The source's own error says which option is missing.
func (c *Call) RequireCluster(ctx context.Context) error {
	if c.Cluster != "" {
		return nil
	}
	_, _, err := c.Find(ctx)
	return err
}

// Identify says who cred stands for. With an error, it still returns what was learnt.
func (c *Call) Identify(ctx context.Context, cred credential.Credential) (source.Identity, error) {
	a, err := c.ask(ctx, question{Kind: askIdentity, Credential: cred})
	return a.Identity, err
}

// Explain returns the likeliest cause of a refusal. The explanation is empty if the source has none.
func (c *Call) Explain(ctx context.Context, refusal source.Refusal) source.Explanation {
	a, _ := c.ask(ctx, question{Kind: askExplanation, Refusal: refusal})
	return a.Explanation
}

// List runs the source's Lister, in this process.
func List(ctx context.Context, r request.Request, report func(source.Scope)) error {
	_, err := withinDeadline(ctx, r.Label(), func(ctx context.Context) (answer, error) {
		return answer{}, r.Bind().List(ctx, sourceEnv(r), report)
	})
	return err
}

// OpenCache returns the user's cache.
func OpenCache(logger *slog.Logger) (*cache.Cache, error) {
	home, err := host.Home()
	if err != nil {
		return nil, err
	}
	return cache.New(filepath.Join(home, "cache"), logger), nil
}

func sourceEnv(r request.Request) source.Env {
	env := source.Env{Logger: newLogger(r.Debug), ClusterInfo: r.Client.Spec.Cluster}
	if !r.NoCache {
		var err error
		if env.Cache, err = OpenCache(env.Logger); err != nil {
			env.Logger.Debug("cache not used", "reason", err)
		}
	}
	return env
}

func newLogger(debug bool) *slog.Logger {
	if !debug {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{
		Level: slog.LevelDebug,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
				attr.Value = slog.StringValue(redact.String(attr.Value.String()))
			}
			return attr
		},
	}))
}
