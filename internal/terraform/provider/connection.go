package provider

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/mint"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// A run that needs nothing from a cluster that is out of reach loses no more than this to the check.
const checkLimit = 10 * time.Second

// engineLog is the stderr that the process starts with, whose lines the engines log at the level that they name.
// Serving puts a pipe in its place, and what is written there is logged as a warning at most.
var engineLog = os.Stderr

// connection is a proxy for one phase of a run, which remembers the first request that it had to fail.
type connection struct {
	*proxy.Private
	proxy *proxy.Proxy

	mu      sync.Mutex
	failure error
}

func openConnection(s *settings, backend proxy.Backend) (*connection, error) {
	c := &connection{}
	config := proxy.Config{
		Label: "the cluster", Backend: backend, Timeout: s.timeout, EmptyIfMissing: s.declaredGone,
		Endpoint: s.Endpoint, Inline: s.isInline(), WaitForCluster: true, FailsPlan: true,
		Explain: s.explain, OnFailure: c.fail,
	}
	if s.call != nil {
		config.Label, config.LocateToMint = s.call.Label(), !s.isInline() && len(s.call.Definition.Variables) == 0
	}
	config.Via.ProxyURL = s.Proxy
	if server, ok := kubeconfig.ServerURL(s.Endpoint); ok {
		// An error here is one in HTTPS_PROXY, which the lookup reports.
		config.Via, _ = kube.Resolve(credential.Cluster{Server: server, ProxyURL: s.Proxy})
	}
	c.proxy = proxy.New(context.Background(), config)
	var err error
	c.Private, err = proxy.Listen(c.proxy)
	return c, err
}

// check tries the cluster once, without waiting for it. The first request then uses what was found.
func (c *connection) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	return c.proxy.Probe(ctx)
}

func (c *connection) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil {
		return
	}
	c.failure = err
	// Neither engine shows Close's error once a resource has failed. TF_LOG and `kubetoken doctor` show these.
	fmt.Fprintln(engineLog, "[ERROR]", summary(err))
	if home, homeErr := host.Home(); homeErr == nil {
		mint.LogFailure(home, "terraform-provider-kubetoken", err)
	}
}

// close returns the first failure, if there was one.
func (c *connection) close() error {
	c.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}
