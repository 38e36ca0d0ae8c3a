package faultinjection

import (
	"fmt"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/web"
)

// tunnel is what a route has put in front of the gateway. The zero value is no tunnel.
type tunnel struct {
	bastion testkit.Bastion
	// flags are for `run` and the broker, and attributes for the provider block.
	flags      []string
	attributes string
}

func openSSM(r *rig) {
	const instance = "i-0123456789abcdef0"
	ssm := aws.NewSSM(r.t, r.cloud, web.Dial)
	ssm.SetNodes(aws.Node{ID: instance})
	ssm.Connect(r.sandbox)
	r.tunnel = tunnel{ssm, []string{"--cluster-proxy", "ssm://" + instance}, `cluster_proxy = "ssm://` + instance + `"`}
}

func openSSH(r *rig) {
	network := testkit.NewNetwork(r.t)
	sshd := testkit.StartSSHD(r.t, network)
	r.endpoint = network.Expose(r.t, r.gateway.url)
	r.tunnel = tunnel{sshd, sshd.Flags(r.sandbox), fmt.Sprintf("cluster_proxy = %q\nssh_key = %q\nssh_host_key = %q",
		sshd.Route, sshd.Key.Private, sshd.HostKeys[0].Fingerprint())}
}

var tunnelFaults = []*fault{
	{name: "tunnel-cut", midRun: true, notAtStart: true, begin: func(r *rig) []string {
		r.tunnel.bastion.Cut()
		return nil
	}},
	{name: "tunnel-silent", midRun: true, notAtStart: true, slow: true, begin: func(r *rig) []string {
		r.tunnel.bastion.Silence()
		return nil
	}},
	{name: "tunnel-down", midRun: true, begin: bastionDown},
	{name: "tunnel-down-opt-in", begin: withOptIn(bastionDown)},
	// The known endpoint cannot be reached, but a tunnel that is down does not show that the cluster is deleted.
	{name: "tunnel-down-not-found-opt-in", only: []*frontEnd{providerKnown}, begin: withOptIn(func(r *rig) []string {
		r.cloud.SetState(clusterName, testkit.Absent)
		return bastionDown(r)
	})},
}

func bastionDown(r *rig) []string {
	r.tunnel.bastion.SetDown(true)
	return nil
}
