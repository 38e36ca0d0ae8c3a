// Package run gives one command a proxy of its own and a temporary kubeconfig that
// leads to it. It needs no HOME, fixed port or daemon, and no cloud credential
// reaches a file or the command.
package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Options say what to run, and against what.
type Options struct {
	Request request.Request
	// Command is a program and its arguments.
	Command []string
	// NoCheck starts the command even if the cluster does not exist or answer yet.
	NoCheck bool
}

// Command returns the command's exit code. The error says why it did not start,
// or that it exited with 0 although one of its requests failed.
func Command(ctx context.Context, o Options) (code int, err error) {
	cmd, err := prepare(o.Command)
	if err != nil {
		return 0, err
	}
	// Under --no-cache, one login still serves the whole run.
	ctx = callctx.WithMemory(ctx)
	call, err := auth.Open(ctx, o.Request)
	if err != nil {
		return 0, err
	}
	// This records the current context or subscription, which the run then keeps.
	backend := &auth.Backend{Request: o.Request}
	if _, err := backend.Describe(ctx); err != nil {
		return 0, err
	}
	var firstFailure atomic.Pointer[error]
	p := proxy.New(ctx, proxy.Config{
		Label: call.Label(), Backend: backend, Timeout: call.Timeout,
		EmptyIfMissing: call.EmptyIfMissing(), LocateToMint: len(call.Definition.Variables) == 0,
		OnFailure: func(err error) { firstFailure.CompareAndSwap(nil, &err) },
	})
	defer p.Close()
	if err := o.connect(ctx, call, p); err != nil {
		return 0, err
	}
	private, err := proxy.Listen(p)
	if err != nil {
		return 0, fmt.Errorf("cannot listen on loopback: %w", err)
	}
	ended, err := withKubeconfig(cmd, call, private)
	private.Close()
	// After Ctrl-C, a shell continues its script unless SIGINT killed the program. No signal kills process 1.
	if ended.interrupted && os.Getpid() != 1 {
		host.EndBy(os.Interrupt)
	}
	switch failure := firstFailure.Load(); {
	case failure == nil || err != nil:
	case ended.code == 0:
		return 0, fmt.Errorf("the command exited with 0, but one of its requests failed: %w", *failure)
	default:
		// The command may have hidden the cause, as the helm provider does in an install.
		warn(fmt.Errorf("one of the command's requests failed: %w", *failure))
	}
	return ended.code, err
}

func warn(err error) { fmt.Fprintln(os.Stderr, "kubetoken:", redact.Line(proxy.WithNextStep(err))) }

// connect has a person log in while the terminal is still free, and checks the cluster.
func (o Options) connect(parent context.Context, call *auth.Call, p *proxy.Proxy) error {
	ctx, cancel := call.Start(parent, call.Timeout)
	defer cancel()
	if err := call.RequireCluster(ctx); err != nil || o.NoCheck && credential.TerminalFrom(ctx) == nil {
		return err
	}
	_, target, err := call.Find(ctx)
	if err == nil {
		var cred credential.Credential
		if cred, err = call.Credential(ctx, time.Time{}); err == nil {
			p.Renew(proxy.Findings{Target: &target, Credential: &cred})
		}
	}
	switch {
	case o.NoCheck && !call.NeedsPerson(ctx, err):
		return nil
	// Only the proxy decides whether a missing cluster was deleted.
	case err == nil || credential.KindOf(err) == credential.NotFound:
		err = p.Check(parent)
	}
	if errors.Is(err, proxy.ErrDeleted) {
		warn(err)
		return nil
	}
	if kind := credential.KindOf(err); kind == credential.NotFound || kind == credential.NotReady {
		return proxy.WithHint(err, "--no-check starts a command that creates the cluster")
	}
	return err
}
