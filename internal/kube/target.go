package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/transport"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const userAgent = "kubetoken"

// Target is a cluster together with what one environment says about reaching
// it, so that another process can connect as that environment would.
type Target struct {
	credential.Cluster
	// OtherAddresses are the cluster's host names or URLs beside Server, such as its private one.
	OtherAddresses []string `json:",omitempty"`
	// ExtraRoots join the system's when the cluster has no CA of its own.
	ExtraRoots []byte
	// PrivateEndpoint says that the cloud reports no public endpoint.
	PrivateEndpoint bool `json:",omitempty"`
	// Dial, if set, opens every connection to the cluster, through the tunnel that ProxyURL then names.
	// Without Dial such a ProxyURL is refused, so a target never goes around its tunnel.
	Dial DialFunc `json:"-"`
}

// Resolve applies this process's proxy and certificate variables to cluster.
func Resolve(cluster credential.Cluster) (Target, error) {
	target := Target{Cluster: cluster}
	server, err := target.URL()
	if err != nil {
		return Target{}, err
	}
	if target.ProxyURL == "" {
		proxy, err := http.ProxyFromEnvironment(&http.Request{URL: server})
		if err != nil {
			return Target{}, credential.Errorf(credential.Usage, "HTTPS_PROXY is not a URL")
		}
		if proxy != nil {
			target.ProxyURL = proxy.String()
		}
	}
	if len(cluster.CertificateAuthority) == 0 {
		target.ExtraRoots = rootsFromEnvironment()
	}
	return target, nil
}

func rootsFromEnvironment() []byte {
	paths := []string{os.Getenv("SSL_CERT_FILE")}
	for _, dir := range filepath.SplitList(os.Getenv("SSL_CERT_DIR")) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	var roots []byte
	for _, path := range paths {
		if data, err := host.ReadText(path, 4<<20); err == nil {
			roots = append(append(roots, data...), '\n')
		}
	}
	return roots
}

// URL returns the server's address, with no trailing slash.
func (t Target) URL() (*url.URL, error) {
	server, err := url.Parse(strings.TrimRight(t.Server, "/"))
	if err != nil || server.Scheme != "https" || server.Hostname() == "" || server.User != nil {
		return nil, credential.Errorf(credential.Malformed, "the cluster's address is not a plain https:// URL")
	}
	return server, nil
}

// ParseProxy accepts the kinds of proxy that a kubeconfig's proxy-url does.
func ParseProxy(raw string) (*url.URL, error) {
	if proxy, ok := kubeconfig.ProxyURL(raw); ok {
		return proxy, nil
	}
	return nil, credential.Errorf(credential.Usage, "the cluster's proxy must be an http://, https:// or socks5:// URL")
}

// Transport verifies the target and presents cred's certificate, if it has one.
// It reads no variable, and leaves the token to the caller.
//
// client-go gives the TLS settings. Its own round tripper is shared through a global
// cache and hides the http.Transport, which the proxy must tune and close.
func (t Target) Transport(cred credential.Credential) (*http.Transport, error) {
	config, err := t.tlsConfig(cred)
	if err != nil {
		return nil, err
	}
	base := web.NewTransport(nil)
	if base.DialContext = t.dialDirectly; t.Dial != nil {
		// A command may still be logging in during the handshake. The tunnel has a limit too, and a better message.
		base.DialContext, base.TLSHandshakeTimeout = t.Dial, 30*time.Second
	}
	if config != nil {
		base.TLSClientConfig = config
	}
	if len(t.CertificateAuthority) == 0 && len(t.ExtraRoots) > 0 {
		base.TLSClientConfig.RootCAs = systemRootsWith(t.ExtraRoots)
	}
	base.DisableCompression, base.ForceAttemptHTTP2, base.MaxIdleConnsPerHost = true, true, 64
	// Pings find a connection whose peer vanished without a word, as a replaced cluster's does.
	base.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 10 * time.Second}
	if base.Proxy = nil; t.ProxyURL != "" && t.Dial == nil {
		proxy, err := ParseProxy(t.ProxyURL)
		if err != nil {
			return nil, err
		}
		base.Proxy = http.ProxyURL(proxy)
	}
	return base, nil
}

// tlsConfig is nil where the defaults will do.
func (t Target) tlsConfig(cred credential.Credential) (*tls.Config, error) {
	settings := transport.TLSConfig{
		ServerName: t.TLSServerName, Insecure: t.InsecureSkipTLSVerify,
		CertData: cred.ClientCertificate, KeyData: cred.ClientKey,
	}
	if !t.InsecureSkipTLSVerify {
		settings.CAData = t.CertificateAuthority
	}
	config, err := transport.TLSConfigFor(&transport.Config{TLS: settings})
	switch {
	case err == nil:
		return config, nil
	case len(settings.CAData) > 0 && !x509.NewCertPool().AppendCertsFromPEM(settings.CAData):
		return nil, malformed("the cluster's certificate authority holds no PEM certificate")
	}
	return nil, malformed("the client certificate and its key are unusable")
}

func systemRootsWith(extra []byte) *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(extra)
	return pool
}

// Probe returns the status of one GET.
func Probe(ctx context.Context, via http.RoundTripper, server *url.URL, path, token string) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.String()+path, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("User-Agent", userAgent)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := via.RoundTrip(req)
	if err != nil {
		return 0, web.Unreachable(ctx, server.Host, err)
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(resp.Body, 64<<10))
	return resp.StatusCode, nil
}
