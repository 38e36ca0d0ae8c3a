package gcp

import (
	"slices"

	"github.com/kubetoken/kubetoken/internal/source"
)

func overrides() []source.Override {
	keys := slices.Concat([]string{terraformTokenVariable}, terraformCredentialVariables, []string{adcVariable})
	gcloud := []string{gcloudTokenVariable, "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"}
	return slices.Concat(
		source.RankedNames(keys...),
		source.RankedNames(gcloud...),
		source.Ranked(gcloud, []string{"CLOUDSDK_CORE_ACCOUNT", activeConfigVariable}),
		source.Ranked(slices.Concat(keys, gcloud), []string{configVariable}),
		source.RankedNames(projectVariables...),
		source.RankedNames(regionVariables...),
		source.RankedNames(zoneVariables...),
	)
}
