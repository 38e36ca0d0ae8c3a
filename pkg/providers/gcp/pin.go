package gcp

import (
	"path/filepath"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
)

// pins keeps a generated kubeconfig on the cluster and the identity that made it.
func pins(o Options) (source.Pins, error) {
	g, err := newGKE(o)
	if err != nil {
		return source.Pins{}, err
	}
	pins := source.Pins{Flags: map[string]string{}, Env: map[string]string{}}
	if g.name.cluster != "" {
		name, err := g.fullName()
		if name.project == "" && name.location != "" {
			pins.Missing, err = "project", name.check()
		}
		if err != nil {
			return source.Pins{}, err
		}
		pins.Flags = g.namePins(name)
	}
	pins.Flags["impersonate-service-account"] = strings.Join(g.chain, ",")
	names := []string{containerVariable, containerGcloudVariable, iamVariable, iamGcloudVariable, tokenHostVariable}
	var paths []source.Setting
	switch from, found := findCredentials(g.Login); {
	case g.givenToken().Given():
	case g.Login == loginGcloud:
		names = append(names, activeConfigVariable, "CLOUDSDK_CORE_ACCOUNT",
			"CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT", "CLOUDSDK_BILLING_QUOTA_PROJECT")
		paths = []source.Setting{
			source.Variable(configVariable), source.Variable("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"),
			source.Variable("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE"),
		}
	case found && from.variable != "" && from.isPath():
		paths = []source.Setting{{Name: from.variable, Value: from.path}}
		if from.variable == adcVariable {
			// Otherwise Terraform's variables would take precedence over the pinned variable.
			pins.Flags["login"] = loginADC
		}
	case found && from.variable == "" && g.Login == auto:
		paths = []source.Setting{source.Variable(configVariable)}
	}
	for _, name := range names {
		pins.Env[name] = source.Variable(name).Value
	}
	for _, path := range paths {
		if !path.Given() {
			continue
		}
		if err := host.CheckPath(path.Value); err != nil {
			return source.Pins{}, err
		}
		if pins.Env[path.Name], err = filepath.Abs(path.Value); err != nil {
			return source.Pins{}, err
		}
	}
	return pins, nil
}
