package azure

import (
	"strconv"

	"github.com/kubetoken/kubetoken/internal/source"
)

// pins keeps a generated entry on today's cloud, subscription and kind of login. An application's client ID and tenant
// are not pinned: they belong with its secret, which stays in the environment.
func pins(o Options) (source.Pins, error) {
	a, err := newAKS(o)
	if err != nil {
		return source.Pins{}, err
	}
	pinned := source.Pins{Flags: map[string]string{}, Env: map[string]string{}}
	if a.cloud.chosen {
		pinned.Flags["environment"] = a.cloud.names[0]
	}
	if usual, _ := cloudNamed(a.cloud.names[0]); a.cloud.authority != usual.authority {
		pinned.Flags["authority-host"] = a.cloud.authority
	}
	// An entry can be generated before its login is set up.
	l, err := a.choose()
	if err != nil {
		l = &login{}
	}
	if l.managedClientID != "" {
		pinned.Flags["client-id"] = l.managedClientID
	}
	if a.options.Cluster != "" && !isGUID(a.cluster.subscription) {
		if id, err := a.cluster.complete(l.account); err == nil {
			pinned.Flags["subscription"] = id.subscription
		} else {
			pinned.Missing = "subscription"
		}
	}
	switch a.options.Login {
	case modeDeviceCode, modeBrowser, modeDeveloperCLI:
		if tenant := inheritedTenant(); checkID(tenant) == nil {
			pinned.Flags["tenant-id"] = tenant.Value
		}
	case "":
		for _, name := range []string{"ARM_USE_CLI", "ARM_USE_MSI", "ARM_USE_OIDC", "ARM_USE_AKS_WORKLOAD_IDENTITY"} {
			if on, off, _ := toggle(name); on || off {
				pinned.Env[name] = strconv.FormatBool(on)
			}
		}
	}
	for _, name := range []string{"AZURE_CONFIG_DIR", "AZD_CONFIG_DIR"} {
		if source.Variable(name).Given() {
			pinned.Env[name] = configFolder(name, "")
		}
	}
	return pinned, nil
}
