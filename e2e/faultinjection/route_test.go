package faultinjection

import (
	"net/http"
	"slices"
)

// route is the way from kubetoken to the API server. Each route has its own faults.
type route struct {
	name   string
	faults []*fault
	// open, if set, changes the gateway or puts a tunnel in front of it.
	open func(*rig)
	// clients are those that the route is tested with. Only the direct route is tested in every scenario.
	clients []string
}

var (
	direct = &route{name: "direct", faults: slices.Concat(gatewayFaults, cloudFaults, shellFaults)}

	routes = []*route{
		direct,
		{
			// kubetoken must tell the gateway's answers from the API server's by their content. A gateway that sends
			// one Status of its own cannot be told from the API server in that way.
			name: "no-audit-id", clients: []string{"kubernetes", "helm3", "kubectl"},
			faults: append(faultsNamed("404-page", "200-page", "200-json", "cut-body"),
				&fault{name: "404-status", answer: notFoundStatus, spans: []*span{toTheEnd}}),
			open: func(r *rig) { r.gateway.stripsAuditID = true },
		},
		{
			// Before Kubernetes 1.27, a client discovers each API group with a request of its own.
			name: "group-discovery", clients: []string{"kubectl"}, faults: gatewayFaults,
			open: func(r *rig) { r.gateway.rewrite = withoutAggregatedDiscovery },
		},
		{
			name:    "ssm",
			clients: []string{"helm3", "kubectl"},
			open:    openSSM,
			faults:  slices.Concat(tunnelFaults, cloudFaults),
		},
		{name: "ssh", clients: []string{"helm3", "kubectl"}, open: openSSH, faults: tunnelFaults},
	}
)

func (r *route) covers(s scenario) bool {
	return r == direct || s.program == "tofu" && slices.Contains(r.clients, s.client.name) &&
		slices.Contains([]*frontEnd{providerKnown, run, broker}, s.frontEnd) &&
		slices.Contains([]string{"refresh", "saved-upgrade", "saved-destroy"}, s.operation.name)
}

func faultsNamed(names ...string) []*fault {
	return slices.DeleteFunc(
		slices.Clone(gatewayFaults),
		func(f *fault) bool { return !slices.Contains(names, f.name) },
	)
}

func withoutAggregatedDiscovery(r *http.Request) {
	if r.URL.Path == "/api" || r.URL.Path == "/apis" {
		r.Header.Set("Accept", "application/json")
	}
}
