package gcp

import (
	"net/http"
	"net/netip"
	"net/url"
	"sync"

	"github.com/kubetoken/kubetoken/internal/web"
)

// client is created on first use, so a cache hit does not pay for it.
var client = sync.OnceValue(func() *http.Client {
	transport := web.NewTransport(nil)
	transport.Proxy = proxyFor
	return web.NewClient(transport)
})

func proxyFor(req *http.Request) (*url.URL, error) {
	if isInstanceAddress(req.URL.Hostname()) {
		return nil, nil
	}
	return http.ProxyFromEnvironment(req)
}

// isInstanceAddress matches other clouds' metadata services. Through a proxy, they would return the credentials of the
// proxy's machine.
func isInstanceAddress(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && (address.IsLinkLocalUnicast() || address.String() == "fd00:ec2::254")
}
