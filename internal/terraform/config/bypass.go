package config

import (
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Bypass is a setting in a helm provider block that keeps the provider from using its kubetoken_connection.
type Bypass struct {
	Name  string
	Value Term
	// Certain is false if the value depends on a variable, which a run can set on its command line.
	Certain bool
}

// BypassingSettings takes the settings of a provider block that uses a kubetoken_connection.
func BypassingSettings(settings Term) (names []string) {
	for _, name := range []string{"insecure", "proxy_url", "tls_server_name", "username", "password"} {
		if value := settings.Get(name); value.IsTrue() || (name != "insecure" && value.Beginning() != "") {
			names = append(names, name)
		}
	}
	return names
}

// HelmBypasses checks the helm provider blocks, because that provider does not report that it cannot connect.
func (c *Config) HelmBypasses() (found []Bypass) {
	isVariable := func(_ *Module, path []string) bool { return path[0] == "var" }
	for _, m := range c.Modules {
		for _, provider := range m.Blocks("provider") {
			settings, _ := provider.Section("kubernetes")
			if settings.Get("host").TraceTo(Connection).Absent() {
				continue
			}
			names := BypassingSettings(settings)
			if path, _ := settings.Get("config_path").KnownText(); path != "" {
				if !strings.HasPrefix(path, "~") {
					path = c.Path(path)
				}
				context, _ := settings.Get("config_context").KnownText()
				if mergeProblem([]string{path}, clientcmd.ConfigOverrides{
					ClusterInfo: clientcmdapi.Cluster{Server: "https://127.0.0.1", InsecureSkipTLSVerify: true},
					AuthInfo:    clientcmdapi.AuthInfo{Token: "token"}, CurrentContext: context,
				}) != "" {
					names = append(names, "config_path")
				}
			}
			for _, name := range names {
				found = append(found, Bypass{name, settings.Get(name), !settings.Get(name).RefersTo(isVariable)})
			}
		}
	}
	return found
}
