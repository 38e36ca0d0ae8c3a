// Package web is kubetoken's only access to the network. Its client follows no redirect and limits the size of each
// response, whichever SDK uses it.
package web

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// MaxBody is the most that is read of any answer.
const MaxBody = 4 << 20

// Dial opens every connection that kubetoken makes.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	// A Unix socket, such as ssh-agent's, is on this machine.
	if guard != nil && network != "unix" {
		guard(address)
	}
	dialer := net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}
	return dialer.DialContext(ctx, network, address)
}

// DefaultClient returns the client for a cloud's APIs. It is created on first use, so a cache hit does not pay for it.
var DefaultClient = sync.OnceValue(func() *http.Client { return NewClient(NewTransport(nil)) })

// NewTransport honours the proxy variables. Nil roots mean the system's.
func NewTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		Proxy: func(req *http.Request) (*url.URL, error) {
			if isInstanceAddress(req.URL.Hostname()) {
				return nil, nil
			}
			return http.ProxyFromEnvironment(req)
		},
		DialContext:         Dial,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
	}
}

// isInstanceAddress matches the clouds' metadata services. Through a proxy, they would return the credentials of the
// proxy's machine.
func isInstanceAddress(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && (address.IsLinkLocalUnicast() || address.String() == "fd00:ec2::254")
}

// NewClient returns a client over transport whose errors for a redirect and for
// an answer over MaxBody are Unavailable.
func NewClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: bounded{transport}}
}

// NewDirectClient is for metadata services. It uses no proxy, because a proxy would see the credential, or answer with
// the credential of the proxy's machine.
func NewDirectClient() *http.Client {
	transport := NewTransport(nil)
	transport.Proxy, transport.DisableKeepAlives = nil, true
	return NewClient(transport)
}

type bounded struct{ next http.RoundTripper }

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := b.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	// A redirect would resend the secrets in the body to wherever it points.
	if resp.StatusCode >= 300 && resp.StatusCode < 400 {
		_ = resp.Body.Close()
		return nil,
			credential.Errorf(credential.Unavailable,
				"%s answered with a redirect (HTTP %d), which is never followed with credentials", req.URL.Host,
				resp.StatusCode).
				WithHint("check the endpoint, and whether a proxy or a captive portal is in the way")
	}
	resp.Body = &boundedBody{ReadCloser: resp.Body, left: MaxBody, host: req.URL.Host}
	return resp, nil
}

type boundedBody struct {
	io.ReadCloser
	left int
	host string
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.left -= n; b.left < 0 {
		return 0, credential.Errorf(credential.Unavailable, "%s answered with more than %d MiB", b.host, MaxBody>>20)
	}
	return n, err
}

// IsLoopback reports whether host, which has no port, can only mean this machine.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// ParseEndpoint accepts a URL that is safe to send credentials to: https, or
// http on loopback. name is the flag or variable that gave it.
func ParseEndpoint(name, raw string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" || (u.Scheme != "https" && (u.Scheme != "http" || !IsLoopback(u.Hostname()))) {
		return nil, credential.Errorf(credential.Usage, "%s must be an https:// URL", name)
	}
	return u, nil
}
