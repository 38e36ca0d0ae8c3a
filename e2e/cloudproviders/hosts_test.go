//go:build cloudproviders && linux

package cloudproviders

import (
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/web"
)

// proxyHosts returns the URL of a proxy, for HTTPS_PROXY, that serves each of a cloud's host names from its stand-in.
// The names are only compared, and never resolved or dialled. A request for any other host fails the test.
func proxyHosts(t testing.TB, standIns map[string]*testkit.Server) string {
	// The stand-ins' certificates lack the names, so every tunnel ends at this server, whose certificate has them.
	transport := &http.Transport{DialContext: web.Dial, TLSClientConfig: &tls.Config{RootCAs: testkit.WebCA().Pool()}}
	t.Cleanup(transport.CloseIdleConnections)
	front := testkit.NewServer(t, &httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			standIn, _ := url.Parse(standIns[r.In.TLS.ServerName].URL)
			r.SetURL(standIn)
			r.Out.Host = r.In.Host
		},
	}, slices.Collect(maps.Keys(standIns))...)
	frontURL, _ := url.Parse(front.URL)

	return testkit.NewPlainServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, port, _ := net.SplitHostPort(r.Host)
		if r.Method != http.MethodConnect || standIns[host] == nil || port != "443" {
			t.Errorf("the proxy has no stand-in for %s %s", r.Method, r.Host)
			http.Error(w, "tests reach loopback only", http.StatusForbidden)
			return
		}
		server, err := web.Dial(r.Context(), "tcp", frontURL.Host)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Errorf("the proxy cannot open a tunnel: %v", err)
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	})).URL
}
