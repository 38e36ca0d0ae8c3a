package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// upstream is the connections to one cluster under one client certificate.
type upstream struct {
	target kube.Target
	server *url.URL
	// Upgrades need HTTP/1.1, and a connection each.
	pooled, upgrades http.RoundTripper
	// closeIdle leaves watches running; their connections go once they fall idle.
	closeIdle func()

	restarts restartSigns
	// audited is set once an answer had auditHeader, and stripped while the API server's answers arrive without it.
	audited, stripped atomic.Bool
}

// newUpstream's connections are closed when life ends.
func newUpstream(
	life context.Context, target kube.Target, cred credential.Credential, timeout time.Duration,
) (*upstream, error) {
	server, err := target.URL()
	if err != nil {
		return nil, err
	}
	pooled, err := target.Transport(cred)
	if err != nil {
		return nil, err
	}
	u := &upstream{
		target:    target,
		server:    server,
		pooled:    &sharedDial{next: pooled},
		closeIdle: pooled.CloseIdleConnections,
	}
	if target.Dial == nil {
		pooled.TLSHandshakeTimeout = min(pooled.TLSHandshakeTimeout, timeout)
	}
	dial := pooled.DialContext
	pooled.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		u.restarts.noteInterruption()
		defer context.AfterFunc(life, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return boundConn{conn, context.AfterFunc(life, func() { _ = conn.Close() })}, nil
	}
	u.upgrades = &http.Transport{
		Proxy: pooled.Proxy, DialContext: pooled.DialContext, TLSClientConfig: pooled.TLSClientConfig.Clone(),
		TLSHandshakeTimeout: pooled.TLSHandshakeTimeout, DisableKeepAlives: true, DisableCompression: true,
	}
	return u, nil
}

func (u *upstream) leadsTo(other kube.Target) bool {
	t := u.target
	return t.Server == other.Server && t.TLSServerName == other.TLSServerName && t.ProxyURL == other.ProxyURL &&
		t.InsecureSkipTLSVerify == other.InsecureSkipTLSVerify &&
		bytes.Equal(t.CertificateAuthority, other.CertificateAuthority) && bytes.Equal(t.ExtraRoots, other.ExtraRoots)
}

// boundConn is a connection that closes when the proxy closes.
type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

// send makes one attempt. For anything but a read, connected says whether it may have left this process.
func (r *route) send(req *http.Request, body *heldBody) (resp *http.Response, connected bool, err error) {
	ctx := req.Context()
	var onWire atomic.Bool
	if !isRead(req) {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			// The transport asks for another connection only when it knows that the first was not used.
			GetConn: func(string) { onWire.Store(false) },
			GotConn: func(httptrace.GotConnInfo) { onWire.Store(true) },
		})
	}
	out := req.Clone(ctx)
	body.attach(out)
	if resp, err = r.roundTrip(out); ctx.Err() == nil {
		r.restarts.noteOutcome(resp, err)
	}
	return resp, onWire.Load(), err
}

// roundTrip changes out, whose URL is a path.
func (r *route) roundTrip(out *http.Request) (*http.Response, error) {
	send := r.pooled.RoundTrip
	switch {
	case isUpgrade(out):
		send = r.upgrades.RoundTrip
	case isDocument(out):
		send = r.getDocument
	}
	out.Host, out.URL.Scheme, out.URL.Host = "", r.server.Scheme, r.server.Host
	if r.server.Path != "" {
		out.URL.Path, out.URL.RawPath = r.server.Path+out.URL.Path, r.server.EscapedPath()+out.URL.EscapedPath()
	}
	if r.cred.Token != "" {
		out.Header["Authorization"] = []string{"Bearer " + r.cred.Token}
	}
	resp, err := send(out)
	if err == nil && resp.Header.Get(auditHeader) != "" {
		r.audited.Store(true)
	}
	return resp, err
}

func (r *route) get(ctx context.Context, path string) (status int, body []byte) {
	return r.ask(ctx, http.MethodGet, path, nil)
}

// ask makes one small request of the proxy's own. The status is 0 if there was no answer.
func (r *route) ask(ctx context.Context, method, path string, content []byte) (status int, body []byte) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req := &http.Request{Method: method, URL: &url.URL{Path: path}, Header: http.Header{"User-Agent": {"kubetoken"}}}
	if content != nil {
		req.Header.Set("Content-Type", "application/json")
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(content)), int64(len(content))
	}
	resp, err := r.roundTrip(req.WithContext(ctx))
	if err != nil {
		return 0, nil
	}
	defer resp.Body.Close()
	body, _ = io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	return resp.StatusCode, body
}

// answersAPIWith asks the API server itself, for a path that every authenticated user may read.
func (r *route) answersAPIWith(ctx context.Context, want int) bool {
	status, _ := r.get(ctx, kube.AccessPath)
	return status == want
}
