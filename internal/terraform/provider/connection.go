package provider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// checkLimit bounds the check at Open, so that an unreachable cluster does not hold up a run that does not need it.
	checkLimit = 10 * time.Second
	// A new instance can take bastionWait to connect to Session Manager. A login gets longer than checkLimit.
	bastionWait, tunnelCheckLimit = 6 * time.Minute, 45 * time.Second
)

// terraformLog is the stderr that the process starts with. Terraform logs each line at the level that the line names.
// Serving puts a pipe in its place, and what is written there is logged as a warning at most.
var terraformLog = os.Stderr

// connection is a proxy for one phase of a run, which remembers the first request that it had to fail.
type connection struct {
	*proxy.Private
	proxy *proxy.Proxy
	// checked, if set, gets the result of a check that Open did not wait for.
	checked chan error

	mu      sync.Mutex
	failure error
}

// openConnection fails every request with unusable, unless that is nil.
func openConnection(s *settings, backend *auth.Backend, unusable error) (*connection, error) {
	c := &connection{}
	config := proxy.Config{
		Label: s.label, Backend: backend, Timeout: s.request.Timeout, EmptyIfMissing: s.request.EmptyIfMissing(),
		Endpoint: s.Endpoint, Inline: s.isInline(), WaitForCluster: true, FailsPlan: true,
		LocateToMint: !s.isInline() && len(s.request.Definition.Variables) == 0, Explain: s.explain, OnFailure: c.fail,
	}
	if unusable != nil {
		config.Backend, config.Explain = proxy.Failing{Err: unusable}, nil
	}
	config.Via.ProxyURL = s.Proxy
	if server, ok := kubeconfig.ServerURL(s.Endpoint); ok {
		// An error here is one in HTTPS_PROXY, which the lookup reports.
		config.Via, _ = kube.Resolve(credential.Cluster{Server: server, ProxyURL: s.Proxy})
	}
	config.Via.Dial = backend.Via().Dial
	c.proxy = proxy.New(context.Background(), config)
	var err error
	c.Private, err = proxy.Listen(c.proxy)
	return c, err
}

// check tries the cluster once, without waiting for it. The first request then uses what was found.
//
// It does wait for a bastion, which this apply may have just created. A request could not wait that long, because
// the other providers have short timeouts.
func (c *connection) check(ctx context.Context, a *alias) error {
	limit := checkLimit
	if a.request.HasTunnel() {
		limit = tunnelCheckLimit
	}
	retry := web.Retry{Until: time.Now().Add(a.request.WithDefaultTimeout(bastionWait).Timeout)}
	for {
		attempt, cancel := context.WithTimeout(ctx, limit)
		err := c.proxy.Probe(attempt, a.helm.namespaces)
		cancel()
		failed, isTunnel := errors.AsType[*tunnel.Error](err)
		kind := credential.KindOf(err)
		transient := kind == credential.NotReady || kind == credential.Unavailable
		if !isTunnel || !transient || failed.Unreachable || !a.bastionMayBeNew() || !retry.Wait(ctx) {
			return err
		}
	}
}

// hasAddress reports whether endpoint is one of the found cluster's addresses, such as its public or its private one.
func (c *connection) hasAddress(endpoint string) bool {
	found := c.proxy.Address()
	return found != nil && slices.ContainsFunc(append([]string{found.Server}, found.OtherAddresses...),
		func(address string) bool { return proxy.SameEndpoint(endpoint, address) })
}

func (c *connection) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil {
		return
	}
	c.failure = err
	// Terraform hides Close's error once a resource has failed. TF_LOG and `kubetoken doctor` show these.
	fmt.Fprintln(terraformLog, "[ERROR]", summary(err))
	if home, homeErr := host.Home(); homeErr == nil {
		failure.Log(home, "terraform-provider-kubetoken", err)
	}
}

// close returns the first failure, if there was one.
func (c *connection) close() error {
	c.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}
