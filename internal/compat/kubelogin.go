package compat

import (
	"maps"
	"strings"
)

func kubelogin() peer {
	const popReason = "kubetoken issues no proof-of-possession tokens, which Azure Arc needs"
	return peer{
		name: "kubelogin get-token", programs: []string{"kubelogin"}, commands: [][]string{{"get-token"}},
		translate: translateKubelogin,
		syntax: func() syntax {
			return syntax{
				valued: "login server-id client-id client-secret client-certificate client-certificate-password tenant-id " +
					"username password federated-token-file authority-host azure-pipelines-service-connection-id identity-resource-id " +
					"environment subscription redirect-url login-hint timeout pop-claims cache-dir token-cache-dir v oidc-issuer-url",
				switches: "use-azurerm-env-vars disable-environment-override disable-instance-discovery legacy pop-enabled logtostderr",
				short:    map[byte]string{'l': "login", 't': "tenant-id", 'e': "environment", 's': "subscription", 'v': "v"},
				refused: map[string]string{
					"legacy":          "kubetoken issues no tokens for the retired legacy Entra integration",
					"pop-enabled":     popReason,
					"pop-claims":      popReason,
					"oidc-issuer-url": "it belongs to the OpenID Connect plugin of the same name, not to Azure's kubelogin",
				},
			}
		},
	}
}

// kubeloginSettings applies kubelogin's rule: a variable beats a flag, and a later variable an earlier one.
func kubeloginSettings(flags values, getenv func(string) string) values {
	settings := maps.Clone(flags)
	if flags.on("disable-environment-override") {
		return settings
	}
	override := func(flag string, variables ...string) {
		for _, variable := range variables {
			if value := getenv(variable); value != "" {
				settings[flag] = value
			}
		}
	}
	if flags.on("use-azurerm-env-vars") {
		override("tenant-id", "ARM_TENANT_ID")
		override("client-id", "ARM_CLIENT_ID")
		override("client-secret", "ARM_CLIENT_SECRET")
		override("client-certificate", "ARM_CLIENT_CERTIFICATE_PATH")
		override("client-certificate-password", "ARM_CLIENT_CERTIFICATE_PASSWORD")
	} else {
		override("tenant-id", "AZURE_TENANT_ID")
		override("client-id", "AAD_SERVICE_PRINCIPAL_CLIENT_ID", "AZURE_CLIENT_ID")
		override("client-secret", "AAD_SERVICE_PRINCIPAL_CLIENT_SECRET", "AZURE_CLIENT_SECRET")
		override("client-certificate", "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE", "AZURE_CLIENT_CERTIFICATE_PATH")
		override("client-certificate-password", "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD", "AZURE_CLIENT_CERTIFICATE_PASSWORD")
	}
	override("login", "AAD_LOGIN_METHOD")
	override("timeout", "AZURE_CLI_TIMEOUT")
	switch settings["login"] {
	case "workloadidentity":
		override("client-id", "AZURE_CLIENT_ID")
		override("federated-token-file", "AZURE_FEDERATED_TOKEN_FILE")
		override("authority-host", "AZURE_AUTHORITY_HOST")
	case "azurepipelines":
		for flag, variable := range map[string]string{
			"tenant-id": "AZURESUBSCRIPTION_TENANT_ID", "client-id": "AZURESUBSCRIPTION_CLIENT_ID",
			"azure-pipelines-service-connection-id": "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
		} {
			if !settings.on(flag) {
				override(flag, variable)
			}
		}
	}
	return settings
}

func translateKubelogin(flags values, getenv func(string) string) (Translation, error) {
	settings := kubeloginSettings(flags, getenv)
	if !settings.on("login") {
		settings["login"] = "devicecode"
	}
	t := Translation{Args: []string{"aks"}, Env: map[string]string{}}
	const entra = "tenant-id client-id environment authority-host "
	var used string
	switch settings["login"] {
	case "devicecode":
		used = entra
	case "interactive":
		used = entra + "redirect-url login-hint"
	case "azurecli":
		used = "tenant-id subscription"
	case "azd":
		used = "tenant-id"
	case "msi":
		used, t.KeepArgs = "client-id identity-resource-id", true
	case "spn":
		used, t.KeepArgs = entra+"client-certificate", true
	case "workloadidentity":
		used, t.KeepArgs = entra+"federated-token-file", true
	case "azurepipelines":
		used, t.KeepArgs = entra+"azure-pipelines-service-connection-id", true
	case "ropc":
		return t, unsupported("--login ropc", "Entra is retiring logins by password alone")
	default:
		return t, usagef("--login, or AAD_LOGIN_METHOD, names no login mode of kubelogin's")
	}
	for name := range strings.FieldsSeq("login server-id " + used + " timeout") {
		t.add(name, settings[name])
	}
	t.addSwitch("disable-instance-discovery", settings.on("disable-instance-discovery"))
	if settings["login"] == "spn" {
		t.Env["AZURE_CLIENT_SECRET"] = settings["client-secret"]
		t.Env["AZURE_CLIENT_CERTIFICATE_PASSWORD"] = settings["client-certificate-password"]
	}
	return t, nil
}
