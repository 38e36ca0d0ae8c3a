package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const gatewayHint = "check any proxy or load balancer in front of the API server"

// exchange is one request on its way to the cluster. A write is repeated only where the
// cluster cannot have acted on it: no connection was made, or the answer was 401 or 403.
type exchange struct {
	*Proxy
	req  *http.Request
	path apiPath
	body *heldBody
	// accept, if set, can turn an answer into an error.
	accept func(*http.Response) error
	giveUp time.Time

	via      *route
	reminted bool
	start    startWait
}

// forward sends req to the cluster, and retries transient errors until the timeout.
func (p *Proxy) forward(req *http.Request) (*http.Response, error) { return p.exchange(req, nil) }

func (p *Proxy) exchange(req *http.Request, accept func(*http.Response) error) (*http.Response, error) {
	body, err := holdBody(req)
	if err != nil {
		return nil, fmt.Errorf("%s: reading the request: %w", p.config.Label, err)
	}
	ctx, arrived := req.Context(), time.Now()
	x := &exchange{
		Proxy: p, req: req, path: parsePath(req.URL.Path), body: body, accept: accept,
		giveUp: arrived.Add(p.config.Timeout),
	}
	retry := web.Retry{Until: x.giveUp, Longest: time.Second}
	var lastErr error
	for {
		resp, again, err := x.attempt()
		if again && x.waitsForAccess() {
			retry.Until = p.readiness.waitUntil(arrived, p.config.Timeout)
		}
		if again && body.replayable() && retry.Wait(ctx) {
			if lastErr = cmp.Or(err, lastErr); resp != nil {
				_ = resp.Body.Close()
			}
			continue
		}
		switch {
		// An attempt that was cut short says less than the one before it.
		case errors.Is(err, errOverdue) || err != nil && ctx.Err() != nil:
			err = cmp.Or(lastErr, err)
		case err == nil && resp.StatusCode == http.StatusForbidden && x.waitsForAccess() && x.path.needsGrant():
			p.explainForbidden(resp, x.via)
		}
		return resp, err
	}
}

// waitsForAccess leaves out kubectl and Helm, where a person expects a refusal at once.
func (x *exchange) waitsForAccess() bool {
	return (x.config.WaitForCluster || fromTerraform(x.req)) && !x.readiness.served.Load()
}

// attempt returns an answer or an error, and whether another attempt may do better.
func (x *exchange) attempt() (resp *http.Response, again bool, err error) {
	ctx, read := x.req.Context(), isRead(x.req)
	if x.via, err = x.route(ctx, x.giveUp); err != nil {
		awaited := IsMissing(err) && x.config.WaitForCluster && !x.config.EmptyIfMissing && x.waitsForAccess()
		return nil, awaited || isTransient(err) && !is[outageError](err), err
	}
	sent := time.Now()
	resp, connected, err := x.via.send(x.req, x.body)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, false, ctx.Err()
	case err != nil:
		err = x.connectionFailed(err, connected)
		return nil, !connected && isTransient(err), err
	case resp.StatusCode == http.StatusUnauthorized && x.isRejection():
		_ = resp.Body.Close()
		return x.remint()
	case !x.via.fromAPIServer(x.req, resp):
		_ = resp.Body.Close()
		return nil, read, credential.Errorf(credential.Unavailable,
			"%s: what answers %s %s with HTTP %d is not the API server", x.config.Label, x.req.Method,
			x.req.URL.Path, resp.StatusCode).WithHint("%s; if the cluster was deleted, remove its contents with "+
			"`terraform state rm RESOURCE`", gatewayHint)
	}
	status := resp.StatusCode
	if forbidden := status == http.StatusForbidden; !x.path.isForService() {
		// A 401 gets here if the grant arrived just before isRejection asked.
		refused := forbidden || status == http.StatusUnauthorized && x.path.needsGrant()
		again = refused && x.waitsForAccess() || (forbidden || read && status >= http.StatusInternalServerError) &&
			x.start.shouldRetry(ctx, x.via, status, sent, x.config.Timeout)
	}
	if x.accept != nil {
		if err := x.accept(resp); err != nil {
			return nil, again || isTransient(err), err
		}
	}
	x.noteServed(status)
	return resp, again, nil
}

func (x *exchange) noteServed(status int) {
	succeeded := status < http.StatusMultipleChoices
	if x.path.needsGrant() && (succeeded || status == http.StatusNotFound) {
		x.readiness.served.Store(true)
	}
	if succeeded && isWrite(x.req) {
		x.wrote.Store(true)
	}
}

func (x *exchange) connectionFailed(cause error, connected bool) error {
	x.unreachable(x.via)
	x.start = startWait{}
	err := fmt.Errorf("%s: %w", x.config.Label,
		kube.ExplainCertificate(web.Unreachable(x.req.Context(), x.via.server.Host, cause)))
	dial, isNetwork := errors.AsType[*net.OpError](cause)
	switch {
	case connected:
		return fmt.Errorf("%w; the cluster may have acted on the request, so it was not repeated", err)
	// The failure of a proxy or tunnel says nothing about the cluster.
	case x.config.Inline && !x.config.EmptyIfMissing && x.via.target.IsDirect() && isNetwork && dial.Op == "dial":
		return WithHint(err, deletedHint)
	}
	return err
}

// isRejection reports whether a 401 is the API server's. A service, a kubelet or an
// aggregated API can send one too. Only a service may have acted on the request first.
func (x *exchange) isRejection() bool {
	mayBeOthers := x.path.isForService() || x.reminted && x.path.groupVersion != ""
	return !mayBeOthers || x.via.answersAPIWith(x.req.Context(), http.StatusUnauthorized)
}

// remint repeats the request at once with a new credential, unless that was done already.
func (x *exchange) remint() (resp *http.Response, again bool, err error) {
	if x.reminted {
		if again = x.via.isUnconfirmed() || x.waitsForAccess(); again {
			x.rejected(x.via)
		}
		return nil, again, x.rejection(x.via)
	}
	x.rejected(x.via)
	if x.reminted = true; x.body.replayable() {
		return x.attempt()
	}
	return nil, false, credential.Errorf(credential.Unavailable,
		"%s: the credential expired during a request too large to repeat", x.config.Label).WithHint("send it again")
}
