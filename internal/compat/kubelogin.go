package compat

import (
	"cmp"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/web"
)

func kubelogin() peer {
	return peer{
		name: "kubelogin get-token", programs: []string{"kubelogin"}, commands: [][]string{{"get-token"}},
		syntax: kubeloginSyntax, translate: translateKubelogin,
	}
}

func kubeloginSyntax() syntax {
	return syntax{
		valued: "login server-id client-id client-secret client-certificate client-certificate-password tenant-id " +
			"username password federated-token-file authority-host azure-pipelines-service-connection-id " +
			"identity-resource-id environment subscription redirect-url login-hint timeout pop-claims cache-dir " +
			"token-cache-dir v oidc-issuer-url",
		switches: "use-azurerm-env-vars disable-environment-override disable-instance-discovery legacy " +
			"pop-enabled logtostderr",
		short: map[byte]string{'l': "login", 't': "tenant-id", 'e': "environment", 's': "subscription", 'v': "v"},
		refused: map[string]string{
			"oidc-issuer-url": "it belongs to the OpenID Connect plugin of the same name, not to Azure's kubelogin",
		},
	}
}

// checkTokenKind refuses the tokens that kubetoken does not issue, in the logins where kubelogin would issue them.
// Its other logins ignore these flags.
func checkTokenKind(login string, settings values) error {
	if settings.on("legacy") && listed("devicecode spn", login) {
		return unsupported("--legacy", "kubetoken issues no tokens for the retired legacy Entra integration")
	}
	ignored := settings.on("pop-enabled") && settings.on("pop-claims") && !listed("interactive spn ropc", login)
	for _, flag := range []string{"pop-enabled", "pop-claims"} {
		if settings.on(flag) && !ignored {
			return unsupported("--"+flag, "kubetoken issues no proof-of-possession tokens, which Azure Arc needs")
		}
	}
	return nil
}

// kubeloginSettings applies kubelogin's rule: a variable wins over a flag, and a later one over an earlier one.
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
		override("client-certificate-password", "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD",
			"AZURE_CLIENT_CERTIFICATE_PASSWORD")
	}
	override("login", "AAD_LOGIN_METHOD")
	if _, err := time.ParseDuration(getenv("AZURE_CLI_TIMEOUT")); err == nil {
		override("timeout", "AZURE_CLI_TIMEOUT")
	}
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

// kubeloginNames makes errors name the variables that count with these flags, whichever family aks speaks of.
func kubeloginNames(flags values, getenv func(string) string) map[string]string {
	names := map[string]string{"--timeout": "--timeout"}
	for flag, variable := range map[string]string{
		"client-id": "CLIENT_ID", "tenant-id": "TENANT_ID", "client-secret": "CLIENT_SECRET",
	} {
		own := "AZURE_" + variable
		if flags.on("disable-environment-override") {
			own = "--" + flag
		} else if flags.on("use-azurerm-env-vars") {
			own = "ARM_" + variable
		} else if unread := unreadARMVariable(variable, getenv); unread != "" {
			own += " (or add --use-azurerm-env-vars, without which " + unread + " is ignored)"
		}
		names["ARM_"+variable], names["AZURE_"+variable] = own, own
	}
	return names
}

// unreadARMVariable returns the ARM_ variable that is set in place of a missing AZURE_ one, or "".
func unreadARMVariable(suffix string, getenv func(string) string) string {
	switch {
	case getenv("AZURE_"+suffix) != "":
	case getenv("ARM_"+suffix) != "":
		return "ARM_" + suffix
	case suffix == "CLIENT_SECRET" && getenv("ARM_CLIENT_CERTIFICATE_PATH") != "":
		return "ARM_CLIENT_CERTIFICATE_PATH"
	}
	return ""
}

func translateKubelogin(flags values, getenv func(string) string) (Translation, error) {
	settings := kubeloginSettings(flags, getenv)
	login := cmp.Or(settings["login"], "devicecode")
	if err := checkTokenKind(login, settings); err != nil {
		return Translation{}, err
	}
	t := Translation{
		Args:     []string{"aks"},
		KeepArgs: flags.on("use-azurerm-env-vars"),
		Names:    kubeloginNames(flags, getenv),
	}
	// For aks, as for az, a trailing slash is part of the audience. kubelogin drops it.
	t.add("login", login, "server-id", strings.TrimRight(settings["server-id"], "/"))
	pass := func(names ...string) {
		for _, name := range names {
			t.add(name, settings[name])
		}
	}

	var err error
	switch login {
	case "devicecode", "interactive":
		if err = t.addApplication(settings); login == "interactive" {
			t.add("redirect-url", localRedirect(settings["redirect-url"]), "login-hint", settings["login-hint"])
			t.addSwitch("any-account", settings.on("login-hint"))
		}
		t.ignoreInheritedTenant(settings)
		// kubelogin remembers one account for each folder, which is how people keep two apart.
		if dir := cmp.Or(settings["cache-dir"], settings["token-cache-dir"], getenv("KUBECACHEDIR")); dir != "" {
			t.Env, t.KeepArgs = map[string]string{"KUBETOKEN_HOME": filepath.Join(dir, "kubetoken")}, true
		}
	case "azd":
		pass("tenant-id")
		t.ignoreInheritedTenant(settings)
	case "azurecli":
		pass("tenant-id", "subscription")
		if !settings.on("subscription") {
			t.Ignored = []string{"ARM_SUBSCRIPTION_ID", "AZURE_SUBSCRIPTION_ID"}
			t.ignoreInheritedTenant(settings)
		}
	case "msi":
		if pass("client-id"); !settings.on("client-id") {
			pass("identity-resource-id")
		}
		t.isolate()
	case "spn":
		err = t.addApplication(settings)
		pass("client-certificate")
		t.isolate()
		// Secrets travel in variables, wherever they came from.
		t.Env = map[string]string{"AZURE_CLIENT_SECRET": settings["client-secret"]}
		if settings.on("client-certificate") {
			t.Env = map[string]string{"AZURE_CLIENT_CERTIFICATE_PASSWORD": settings["client-certificate-password"]}
		}
	case "workloadidentity":
		err = t.addApplication(settings)
		// In GitHub Actions, kubelogin prefers the job's token to any file.
		if getenv("ACTIONS_ID_TOKEN_REQUEST_URL") == "" || getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN") == "" {
			pass("federated-token-file")
		}
		t.isolate()
	case "azurepipelines":
		err = t.addApplication(settings)
		pass("azure-pipelines-service-connection-id")
		t.isolate()
	case "ropc":
		err = unsupported("--login ropc", "kubetoken takes no user's password; use devicecode, or a service principal")
	default:
		err = usagef("--login, or AAD_LOGIN_METHOD, names none of kubelogin's login modes")
	}
	pass("timeout")
	return t, err
}

// addApplication always names the cloud, so that ARM_ENVIRONMENT and AZURE_AUTHORITY_HOST have no effect.
func (t *Translation) addApplication(settings values) error {
	const clouds = "azurepubliccloud azurepublic azurecloud public azureusgovernment azureusgovernmentcloud " +
		"azurechinacloud"
	t.add("tenant-id", settings["tenant-id"], "client-id", settings["client-id"])
	switch cloud := cmp.Or(settings["environment"], "AzurePublicCloud"); {
	case settings.on("authority-host"):
		t.add("authority-host", settings["authority-host"])
	case listed(clouds, strings.ToLower(cloud)), isPlaceholder(cloud):
		t.add("environment", cloud)
	case !suggestsAnotherCloud(cloud):
		t.add("environment", "AzurePublicCloud")
	default:
		return usagef("--environment names no cloud that kubelogin knows, and it would silently use the public one").
			WithHint("use AzurePublicCloud, AzureUSGovernmentCloud or AzureChinaCloud, or give --authority-host")
	}
	t.addSwitch("disable-instance-discovery", settings.on("disable-instance-discovery"))
	return nil
}

// suggestsAnotherCloud reports whether an unknown name clearly means a cloud other than the public one, which kubelogin
// would use.
func suggestsAnotherCloud(name string) bool {
	return slices.ContainsFunc(strings.Fields("gov dod china german stack usnat ussec"), func(word string) bool {
		return strings.Contains(strings.ToLower(name), word)
	})
}

// localRedirect keeps the port, which is all that kubelogin uses of the URL.
func localRedirect(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" || (u.Scheme == "http" && web.IsLoopback(u.Hostname())) {
		return raw
	}
	return strings.TrimSuffix("http://localhost:"+u.Port(), ":")
}

// ignoreInheritedTenant is for interactive logins. Without a tenant, the aks source would take one from Terraform's
// variables, and kubelogin would not.
func (t *Translation) ignoreInheritedTenant(settings values) {
	if settings.on("tenant-id") {
		return
	}
	t.Ignored = append(t.Ignored, "ARM_TENANT_ID")
	if settings.on("disable-environment-override") || settings.on("use-azurerm-env-vars") {
		t.Ignored = append(t.Ignored, "AZURE_TENANT_ID")
	}
}

// isolate is for non-interactive logins, whose variables are set where they run. The translation already holds every
// variable that kubelogin would read, so the aks source must not see any other.
func (t *Translation) isolate() {
	t.KeepArgs = true
	t.Ignored = []string{
		"ARM_*", "AAD_*", "AZURESUBSCRIPTION_*", "AZURE_CLIENT_*", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE",
	}
}
