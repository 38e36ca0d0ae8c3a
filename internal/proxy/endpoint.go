package proxy

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// ErrWrongCluster is in the chain of the error for a cluster that has the expected name but not Config.Endpoint.
var ErrWrongCluster = errors.New("is not the cluster at cluster_endpoint")

type endpoint struct{ host, port, path string }

func parseEndpoint(text string) (endpoint, bool) {
	if ip, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil {
		return endpoint{host: ip.String()}, true
	}
	server, ok := kubeconfig.ServerURL(text)
	parsed, err := url.Parse(server)
	if !ok || err != nil {
		return endpoint{}, false
	}
	e := endpoint{strings.TrimSuffix(strings.ToLower(parsed.Hostname()), "."), parsed.Port(), parsed.Path}
	if e.port == "" && strings.Contains(text, "://") {
		e.port = "443"
	}
	return e, true
}

// ValidEndpoint accepts an address as the clouds' resources give it: an https:// URL, a host name or an IP address.
func ValidEndpoint(text string) bool {
	_, ok := parseEndpoint(text)
	return ok
}

// SameEndpoint compares two valid addresses. A port or a path counts only if both state one.
func SameEndpoint(first, second string) bool {
	agree := func(x, y string) bool { return x == y || x == "" || y == "" }
	a, aValid := parseEndpoint(first)
	b, bValid := parseEndpoint(second)
	return aValid && bValid && a.host == b.host && agree(a.port, b.port) && agree(a.path, b.path)
}

func (p *Proxy) checkEndpoint(found kube.Target) error {
	expected := p.config.Endpoint
	isExpected := func(address string) bool { return SameEndpoint(expected, address) }
	if expected == "" || isExpected(found.Server) || slices.ContainsFunc(found.OtherAddresses, isExpected) {
		return nil
	}
	identity := source.Aside(p.principalOf(credential.Credential{}))
	if identity != "" {
		identity = ", as found by this identity" + identity
	}
	return credential.Errorf(credential.Denied, "%s, at %s%s, %w, %s", p.config.Label,
		strings.TrimPrefix(found.Server, "https://"), identity, ErrWrongCluster,
		strings.TrimPrefix(expected, "https://")).
		WithHint("no request was sent to it. Give kubetoken the account, region and role of the " +
			"cloud's own provider block, which kubetoken cannot see")
}

// endpointTarget returns Config.Endpoint as something to connect to, or nil.
func (p *Proxy) endpointTarget(endpoint string) *kube.Target {
	e, ok := parseEndpoint(endpoint)
	if !ok {
		return nil
	}
	target := p.config.Via
	target.Server = "https://" + net.JoinHostPort(e.host, cmp.Or(e.port, "443")) + e.path
	return &target
}
