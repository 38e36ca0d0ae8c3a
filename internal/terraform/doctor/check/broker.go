package check

import (
	"bytes"
	"cmp"
	"net"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// brokerAddress returns the host and port, if the block's host is certainly a broker's.
func (c *Connection) brokerAddress(machine Machine) string {
	rest, secure := strings.CutPrefix(c.Settings.Get("host").Beginning(), "https://")
	addr, path, hasPath := strings.Cut(rest, "/")
	_, whole := c.Settings.Get("host").KnownText()
	name, _, _ := net.SplitHostPort(addr)
	if !secure || (!whole && !hasPath) || (name != "localhost" && !net.ParseIP(name).IsLoopback()) {
		return ""
	}
	ca := c.Settings.Get("cluster_ca_certificate").ArgumentOf("file")
	ca = config.FirstSet(ca.ArgumentOf("pathexpand"), ca)
	if addr == machine.BrokerAddr || addr == request.DefaultBrokerAddr || strings.HasPrefix(path, "clusters/") ||
		ca.EndsWith("kubetoken/ca.crt") || (c.Call.Source() != "" && c.Call.Has("broker")) {
		return addr
	}
	return ""
}

// callSetting returns a setting of kubetoken, from its flag or else from its variable.
func (k *checker) callSetting(call *Call, flag, variable string) (value string, known bool) {
	if call.Has(flag) {
		return call.Known(call.Value(flag))
	} else if call.Sets(variable) {
		return call.Env[variable].KnownText()
	}
	return k.Getenv(variable), call.OtherArgs.Absent() && call.OtherEnv.Absent()
}

// asksForTicket is unknown if an argument that the files do not determine could be --broker.
func (k *checker) asksForTicket(call *Call) (asks, known bool) {
	if call == nil || call.Program != "kubetoken" {
		return false, call == nil || (call.Program != "" && !isShell(call.Program))
	}
	if slices.Contains(call.Args, "--broker") {
		return true, true
	}
	for i, arg := range call.Args {
		if !call.Part(arg).Absent() && (i == 0 || !strings.HasPrefix(call.Args[i-1], "-")) {
			return false, false
		}
	}
	value, known := k.callSetting(call, "broker", "KUBETOKEN_BROKER")
	return value == "1" || strings.EqualFold(value, "true"), known
}

// checkBroker leaves every fault to a person, except for a missing CA file.
func (k *checker) checkBroker(c *Connection) {
	first := len(c.Faults)
	k.checkBrokerSettings(c)
	for i := first; i < len(c.Faults); i++ {
		if fault := &c.Faults[i]; fault.Kind == MissingDependency {
			fault.Step = "Give each resource that uses this provider a depends_on for the cluster."
		} else if fault.Kind != BrokerCA || fault.Wanted.Value.Absent() {
			fault.Step = "Correct the block. `kubetoken kubeconfig SOURCE --broker -o terraform` prints a correct one."
		}
	}
}

func (k *checker) checkBrokerSettings(c *Connection) {
	host, addr := c.Settings.Get("host"), c.brokerAddress(k.Machine)
	asks, known := k.asksForTicket(c.Call)
	_, hostKnown := host.KnownText()
	c.Brokered = addr != "" || (asks && c.Call.Has("broker"))
	switch {
	case addr == "":
		if c.Brokered && (hostKnown || !c.Cluster().Absent()) {
			c.add(BrokerMismatch, host, "The call has --broker and host is not the broker's, so the cluster gets "+
				"a ticket in place of a credential, and answers Unauthorized.")
		}
		return
	case known && !asks && !c.Opaque:
		c.add(BrokerMismatch, host, "host is the broker's, and no call of kubetoken has --broker. "+
			"So nothing starts the broker, and a running one refuses the credential.")
	case asks:
		told, known := k.callSetting(c.Call, "broker-addr", "KUBETOKEN_BROKER_ADDR")
		if told = cmp.Or(told, request.DefaultBrokerAddr); known && port(told) != port(addr) {
			c.add(BrokerMismatch, host, "host has the port %s, and the call starts its broker on another. "+
				"So the provider dials a port where no broker listens.", port(addr))
		}
	}
	k.checkBrokerCA(c)
	if c.Call == nil {
		return
	}
	if i := slices.IndexFunc(c.Call.Parts, config.Term.WaitsForCluster); i >= 0 && asks {
		c.add(UnknownDuringPlan, c.Call.Parts[i], "This argument is unknown during a plan that creates or replaces "+
			"the cluster, so the broker cannot be told which cluster is meant.")
	}
	if cluster := ClusterOf(k.Config, c.Call.Source(), c.Call.Name(), config.Term{}); !cluster.Absent() {
		c.checkOrder(host, c.Block, cluster, c.Users, nil)
		c.checkLocation(c.Call, cluster)
		if advice := ManifestAdvice(c.Users, cluster); advice != "" {
			k.Note("%s", advice)
		}
	}
}

func port(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

func (k *checker) checkBrokerCA(c *Connection) {
	ca := c.Settings.Get("cluster_ca_certificate")
	path, known := k.path(ca.ArgumentOf("file"))
	ownHome := c.Call != nil && c.Call.Sets("KUBETOKEN_HOME")
	switch {
	case ca.Empty() && !c.Settings.Get("insecure").IsTrue():
		c.add(BrokerCA, c.Settings.Get("host"), "host is the broker's, and there is no cluster_ca_certificate, "+
			"so the provider cannot verify it.")
	case !ca.Trace(func(o config.Origin) bool { return o.IsCluster() }).Absent():
		c.add(BrokerCA, ca, "This is the cluster's CA, and host is the broker's, which has a CA of its own.")
	case !known || ownHome || k.RunsRemotely():
	case config.RealPath(path) == config.RealPath(k.BrokerCA):
		if !k.HasBrokerCA {
			c.add(BrokerCA, ca, "The broker's CA file does not exist, so the plan stops at file().").Wanted.Value = ca
		}
	case !sameContent(path, k.BrokerCA):
		c.add(BrokerCA, ca, "This is not the CA of the broker that the call starts, which is %s. "+
			"KUBETOKEN_HOME decides that path.", k.BrokerCA)
	}
}

func sameContent(a, b string) bool {
	first, err := config.ReadRegular(a)
	second, _ := config.ReadRegular(b)
	return err == nil && bytes.Equal(first, second)
}
