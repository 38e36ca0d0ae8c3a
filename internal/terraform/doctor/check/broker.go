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

const brokerStep = "Correct the block. `kubetoken kubeconfig SOURCE --broker -o terraform` prints a correct one."

// brokerPort returns the port of the block's host, if that is certainly a broker's.
func (k *checker) brokerPort(c *Connection) string {
	rest, secure := strings.CutPrefix(c.Settings.Get("host").Beginning(), "https://")
	addr, path, hasPath := strings.Cut(rest, "/")
	_, whole := c.Settings.Get("host").KnownText()
	name, port, _ := net.SplitHostPort(addr)
	ca := c.Settings.Get("cluster_ca_certificate").ArgumentOf("file")
	if secure && (whole || hasPath) && (name == "localhost" || net.ParseIP(name).IsLoopback()) &&
		(addr == k.BrokerAddr || addr == request.DefaultBrokerAddr || strings.HasPrefix(path, "clusters/") ||
			config.FirstSet(ca.ArgumentOf("pathexpand"), ca).EndsWith("kubetoken/ca.crt") || c.Call.hasBrokerFlag()) {
		return port
	}
	return ""
}

func (c *Call) hasBrokerFlag() bool { return c.Source() != "" && c.has("broker") }

// callSetting returns a setting of kubetoken, from its flag or else from its variable.
func (k *checker) callSetting(call *Call, flag string) (value string, known bool) {
	if variable := request.VariableFor(flag); !call.has(flag) && !call.sets(variable) {
		return k.Getenv(variable), call.OtherArgs.Absent() && call.OtherEnv.Absent()
	}
	return config.FirstSet(call.flag(flag), call.Env[request.VariableFor(flag)]).KnownText()
}

// asksForTicket is unknown if an argument that the files do not determine could be --broker.
func (k *checker) asksForTicket(call *Call) (asks, known bool) {
	if call == nil || call.Program != "kubetoken" {
		return false, call == nil || (call.Program != "" && !isShell(call.Program))
	} else if slices.Contains(call.Args, "--broker") {
		return true, true
	}
	value, known := k.callSetting(call, "broker")
	for i, arg := range call.Args {
		known = known && (call.Part(arg).Absent() || (i > 0 && strings.HasPrefix(call.Args[i-1], "-")))
	}
	return value == "1" || strings.EqualFold(value, "true"), known
}

// checkBroker reports whether the block is meant to go through the broker.
func (k *checker) checkBroker(c *Connection) bool {
	host, port := c.Settings.Get("host"), k.brokerPort(c)
	asks, known := k.asksForTicket(c.Call)
	switch _, hostKnown := host.KnownText(); {
	case port == "":
		if asks = asks && c.Call.has("broker"); asks && (hostKnown || !c.Cluster().Absent()) {
			c.add(BrokerMismatch, host, "The call has --broker and host is not the broker's, so the cluster gets "+
				"a ticket in place of a credential, and answers Unauthorized.").Step = brokerStep
		}
		return asks
	case known && !asks && !c.Opaque:
		c.add(BrokerMismatch, host, "host is the broker's, and no call of kubetoken has --broker. "+
			"So nothing starts the broker, and a running one refuses the credential.").Step = brokerStep
	case asks:
		told, known := k.callSetting(c.Call, "broker-addr")
		if known && !strings.HasSuffix(":"+cmp.Or(told, request.DefaultBrokerAddr), ":"+port) {
			c.add(BrokerMismatch, host, "host has the port %s, and the call starts its broker on another. "+
				"So the provider dials a port where no broker listens.", port).Step = brokerStep
		}
		if i := slices.IndexFunc(c.Call.Parts, config.Term.WaitsForCluster); i >= 0 {
			c.add(UnknownDuringPlan, c.Call.Parts[i], "This argument is unknown during a plan that creates or "+
				"replaces the cluster, so the broker cannot be told which cluster is meant.").Step = brokerStep
		}
	}
	k.checkBrokerCA(c)
	if cluster := ClusterOf(k.Config, c.Call.Source(), c.Call.flag("cluster"), config.Term{}); !cluster.Absent() {
		k.checkOrder(c.Subject, host, cluster, c.Users, nil)
		c.checkLocation(c.Call, cluster)
	}
	return true
}

func (k *checker) checkBrokerCA(c *Connection) {
	ca := c.Settings.Get("cluster_ca_certificate")
	switch path, known := k.path(ca.ArgumentOf("file")); {
	case ca.Empty() && !c.Settings.Get("insecure").IsTrue():
		c.add(BrokerCA, c.Settings.Get("host"), "host is the broker's, and there is no cluster_ca_certificate, "+
			"so the provider cannot verify it.").Step = brokerStep
	case !ca.Trace(config.Origin.IsCluster).Absent():
		c.add(BrokerCA, ca, "This is the cluster's CA, but the broker has a CA of its own.").Step = brokerStep
	case !known || (c.Call != nil && c.Call.sets("KUBETOKEN_HOME")) || k.RunsRemotely():
	case config.RealPath(path) != config.RealPath(k.BrokerCA):
		written, err := config.ReadRegular(path)
		if own, _ := config.ReadRegular(k.BrokerCA); err != nil || !bytes.Equal(written, own) {
			c.add(BrokerCA, ca, "This is not the CA of the broker that the call starts, which is %s. "+
				"KUBETOKEN_HOME decides that path.", k.BrokerCA).Step = brokerStep
		}
	case !k.HasBrokerCA:
		c.add(BrokerCA, ca, "The broker's CA file does not exist, so the plan stops at file().")
	}
}
