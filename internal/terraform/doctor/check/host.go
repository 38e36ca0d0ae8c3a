package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
)

// checkAddress checks the settings that say where the cluster is, and how to verify it.
func (k *checker) checkAddress(c *Connection) {
	c.checkUnknowns()
	c.checkScheme()
	for _, name := range []string{"cluster_ca_certificate", "client_certificate", "client_key"} {
		if value := c.Settings.Get(name); isBase64(value) {
			c.add(NotDecoded, value, "%s is base64, and the provider needs PEM: it stops with "+
				"\"unable to parse bytes as PEM block\".", name)
		}
	}
	insecure := k.setting(c, "insecure", "KUBE_INSECURE")
	if insecure.IsTrue() && !c.Settings.Get("cluster_ca_certificate").Empty() {
		c.add(ConflictingSettings, insecure, "%s is true, and cluster_ca_certificate is set. The provider refuses "+
			"that: specifying a root certificates file with the insecure flag is not allowed.", insecure.Name).Step =
			"Remove " + insecure.Name + ", so that the cluster's certificate is verified."
	}
}

func (c *Connection) checkUnknowns() {
	names := []string{"host", "cluster_ca_certificate"}
	if c.Settings.Get("host").Empty() && !c.Faults.Has(KubeconfigFromState, PathHoldsContent) {
		names = append(names, "config_path", "config_paths", "config_context", "kubeconfig_raw", "kubeconfig_path")
	}
	for _, name := range names {
		outcome := cmp.Or(map[string]string{
			"cluster_ca_certificate": "it, the provider cannot verify the cluster",
			"config_context":         "it, the provider uses the current context, which may be another cluster",
		}[name], "a host, the provider "+c.outcomeWithoutHost())
		if setting := c.Settings.Get(name); !setting.Unknown().Absent() {
			c.add(UnknownDuringPlan, setting, "%s comes from %s. Without %s.", name, whyUnknown(setting), outcome)
			return
		}
	}
}

func whyUnknown(value config.Term) string {
	o := value.Unknown()
	if o.IsRead() {
		return o.Title() + ", which some plans cannot read, because " + o.Deferral().Reason
	}
	return o.Title() + ", so it is unknown in a plan that creates or replaces that resource, and in some that change it"
}

// checkScheme follows client-go, which uses HTTPS for a bare name only if a CA, a certificate or insecure is set.
func (c *Connection) checkScheme() {
	host, get := c.Settings.Get("host"), c.Settings.Get
	hasTLS := !config.FirstSet(get("client_certificate"), get("cluster_ca_certificate")).Absent()
	// Without credentials this is `kubectl proxy` or a similar proxy.
	if c.Call == nil && !hasTLS && get("token").Empty() {
		return
	}
	const outcome = "The provider sends no credential and runs no plugin without TLS, so every request is anonymous."
	insecure, decided := get("insecure").Truth()
	switch {
	case strings.HasPrefix(strings.ToLower(host.Beginning()), "http://"):
		c.add(PlainHTTP, host, "host starts with http://. %s", outcome).Step =
			"Use https://. If host is `kubectl proxy` or a similar proxy, remove the credential instead."
	case hasTLS, insecure, !decided && !get("insecure").Empty(), get("config_path").Node != nil:
	case isBareName(host):
		c.add(PlainHTTP, host, "host has no scheme and there is no CA, so it means plain HTTP. %s", outcome).Step =
			"Put https:// before the host, and set cluster_ca_certificate."
	}
}

// isBareName is true for a host that is known to have no scheme.
func isBareName(host config.Term) bool {
	if text, known := host.KnownText(); known {
		return text != "" && !strings.Contains(text, "://")
	}
	if start := host.Beginning(); start != "" {
		// A scheme would have ended before the first dot.
		return strings.Contains(start, ".") && !strings.Contains(start, "://")
	}
	if written := host.Resolve(); !written.Absent() {
		if template, ok := written.Expr.(*hclsyntax.TemplateExpr); ok && len(template.Parts) > 0 {
			host = written.Sub(template.Parts[0])
		} else if call, ok := written.Expr.(*hclsyntax.FunctionCallExpr); ok && call.Name == "replace" &&
			len(call.Args) == 3 && !strings.Contains(written.Sub(call.Args[2]).Beginning(), ":") {
			host = written.Sub(call.Args[0])
		}
	}
	return !host.TraceUnchanged(func(o config.Origin) bool {
		return (o.Type() == config.GKECluster && strings.Contains(o.Attribute(), "endpoint")) ||
			(o.Type() == config.AKSCluster && strings.HasSuffix(o.Attribute(), "fqdn"))
	}).Absent()
}

// isBase64 recognizes the clouds' attributes, a kubeconfig's fields, and the base64 form of a PEM header.
func isBase64(value config.Term) bool {
	if strings.HasPrefix(value.Beginning(), "LS0tLS1") || !value.ArgumentOf("base64encode", "filebase64").Absent() ||
		slices.Contains([]string{"certificate-authority-data", "client-certificate-data", "client-key-data"},
			value.LastStep()) {
		return true
	}
	return !value.TraceUnchanged(func(o config.Origin) bool {
		return (o.IsCluster() || o.Type() == "digitalocean_kubernetes_cluster") &&
			slices.ContainsFunc(o.Path, func(name string) bool {
				return strings.Contains(name, "certificate") || strings.HasSuffix(name, "client_key")
			})
	}).Absent()
}
