package azure

import (
	"slices"

	"github.com/kubetoken/kubetoken/internal/source"
)

func overrides() []source.Override {
	certificate := []string{"ARM_CLIENT_CERTIFICATE", "ARM_CLIENT_CERTIFICATE_PATH"}
	secret := []string{"ARM_CLIENT_SECRET", "ARM_CLIENT_SECRET_FILE_PATH"}
	token := []string{"ARM_OIDC_TOKEN", "ARM_OIDC_TOKEN_FILE_PATH"}
	client := []string{"ARM_CLIENT_ID", "ARM_CLIENT_ID_FILE_PATH"}
	// Each of these groups is OIDC, which takes its token from whichever of the others the shell has.
	oidc := slices.Concat(token, []string{
		"ARM_USE_OIDC", "ARM_USE_AKS_WORKLOAD_IDENTITY", "ARM_OIDC_REQUEST_URL",
		"ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID", "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID",
	})
	arm := slices.Concat(certificate, secret, oidc, []string{"ARM_USE_MSI"})
	azure := []string{"AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_CLIENT_SECRET", "AZURE_FEDERATED_TOKEN_FILE"}
	aad := []string{"AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE", "AAD_SERVICE_PRINCIPAL_CLIENT_SECRET"}
	all := slices.Concat(
		source.Ranked(certificate, secret, oidc, []string{"ARM_USE_MSI"}),
		source.RankedNames(slices.Concat(azure, aad)...),
		source.RankedNames("ARM_SUBSCRIPTION_ID", "AZURE_SUBSCRIPTION_ID"),
		[]source.Override{
			{Set: []string{"ARM_USE_AKS_WORKLOAD_IDENTITY"}, Hides: token},
			{Set: []string{"ARM_ENVIRONMENT"}, Hides: []string{"ARM_METADATA_HOSTNAME"}},
			{
				Set:   slices.Concat(azure, aad, []string{"AZURE_CLIENT_ID"}),
				Hides: slices.Concat(arm, client, []string{"ARM_USE_CLI"}),
			},
			{Set: []string{"ARM_USE_CLI", "AZURE_CONFIG_DIR"}, Hides: slices.Concat(arm, azure, aad)},
		})
	// A value and a file are two forms of one setting.
	for _, forms := range [][]string{certificate, secret, token, client} {
		all = append(all, source.Override{Set: forms, Hides: forms})
	}
	return all
}
