package azure

import (
	"cmp"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// The values of --login, which are kubelogin's.
const (
	modeServicePrincipal = "spn"
	modeWorkload         = "workloadidentity"
	modePipelines        = "azurepipelines"
	modeManaged          = "msi"
	modeCLI              = "azurecli"
	modeDeveloperCLI     = "azd"
	modeDeviceCode       = "devicecode"
	modeBrowser          = "interactive"
)

func loginModes() []string {
	return []string{
		modeServicePrincipal, modeWorkload, modePipelines, modeManaged, modeCLI, modeDeveloperCLI,
		modeDeviceCode, modeBrowser,
	}
}

// candidate returns a login, or nil if that way to log in is not configured.
// An error means that it is configured and broken, which is final.
type candidate func() (*login, error)

// login chooses again for each call, so that a rotated file or another `az login` is noticed.
func (a *aks) login() (*login, error) {
	l, err := a.choose()
	if err != nil {
		return nil, err
	}
	a.log.Debug("login chosen", "method", l.method, "because", l.reason, "identity", l.who, "authority",
		a.cloud.authority)
	return l, nil
}

func (a *aks) choose() (*login, error) {
	reason := "--login is " + a.options.Login
	switch a.options.Login {
	case modeServicePrincipal:
		return source.FirstOf(a.inAnyFamily(a.keyLogin), a.missing("client secret or certificate",
			"set ARM_CLIENT_SECRET, or give --client-certificate"))
	case modeWorkload:
		return source.FirstOf(a.inAnyFamily(a.suppliedTokenLogin), func() (*login, error) {
			return a.gitHubLogin(family{})
		}, a.missing("OIDC token",
			"give --federated-token-file; in GitHub Actions, grant `id-token: write`; in a pod, "+
				"add the label azure.workload.identity/use"))
	case modePipelines:
		return source.FirstOf(a.inAnyFamily(a.pipelinesLogin), a.missing("service connection",
			"give --azure-pipelines-service-connection-id, or set AZURESUBSCRIPTION_SERVICE_CONNECTION_ID"))
	case modeManaged:
		return a.managedLogin(reason, azurermFamily(), azureFamily())
	case modeCLI:
		return a.azLogin(reason)
	case modeDeveloperCLI:
		return a.azdLogin(reason)
	case modeDeviceCode, modeBrowser:
		return a.personLogin(reason)
	}
	return a.detect()
}

func (a *aks) inAnyFamily(try func(family) (*login, error)) candidate {
	return func() (*login, error) {
		for _, f := range append([]family{flagFamily(a.options)}, variableFamilies(a.options.ClientID)...) {
			if l, err := try(f); l != nil || err != nil {
				return l, err
			}
		}
		return nil, nil
	}
}

func (a *aks) missing(what, hint string) candidate {
	return func() (*login, error) {
		if id := a.options.ClientID; id != "" {
			for _, f := range variableFamilies(id) {
				if f.hasKey() && f.clientID.Given() && !f.names(id) {
					hint = "the secret or certificate that is set belongs to " + f.clientID.name() +
						", which is another client; leave out --client-id to use it"
				}
			}
			what += " for client " + id
		}
		return nil, credential.Errorf(credential.NoCredentials, "found no %s", what).WithHint("%s", hint)
	}
}

// switches are azurerm's ARM_USE_* variables.
type switches struct{ oidc, noOIDC, pod, managed, cli, noCLI bool }

func readSwitches() (s switches, err error) {
	var errs [4]error
	s.oidc, s.noOIDC, errs[0] = toggle("ARM_USE_OIDC")
	s.pod, _, errs[1] = toggle("ARM_USE_AKS_WORKLOAD_IDENTITY")
	s.managed, _, errs[2] = toggle("ARM_USE_MSI")
	s.cli, s.noCLI, errs[3] = toggle("ARM_USE_CLI")
	return s, cmp.Or(errs[:]...)
}

// detect goes through flags, then ARM_* in azurerm's order, then the other families, and ends at the Azure CLI.
func (a *aks) detect() (*login, error) {
	flags := flagFamily(a.options)
	if a.options.IdentityResourceID != "" {
		return a.managedLogin("--identity-resource-id is given")
	}
	if l, err := source.FirstOf(inFamily(flags, a.keyLogin), inFamily(flags, a.suppliedTokenLogin),
		inFamily(flags, a.pipelinesLogin)); l != nil || err != nil {
		return l, err
	}
	use, err := readSwitches()
	if err != nil {
		return nil, err
	}
	if use.cli && a.options.ClientID == "" {
		return a.asAzurerm(use)
	}
	var candidates []candidate
	for _, f := range variableFamilies(a.options.ClientID) {
		candidates = append(candidates, inFamily(f, a.keyLogin))
		if f.clientName == "ARM_CLIENT_ID" {
			candidates = append(candidates, a.azurermCandidates(f, use)...)
		} else {
			candidates = append(candidates, inFamily(f, a.suppliedTokenLogin))
		}
	}
	return source.FirstOf(append(candidates, func() (*login, error) { return a.fallbackLogin(use) })...)
}

// asAzurerm is for ARM_USE_CLI=true. Only the logins that azurerm itself prefers come before az.
func (a *aks) asAzurerm(use switches) (*login, error) {
	if _, loggedIn := readAzProfile().current(); loggedIn && !use.oidc && !use.pod {
		use.noOIDC = true
	}
	f := azurermFamily()
	candidates := append([]candidate{inFamily(f, a.keyLogin)}, a.azurermCandidates(f, use)...)
	return source.FirstOf(append(candidates, a.azurermAzLogin)...)
}

func inFamily(f family, try func(family) (*login, error)) candidate {
	return func() (*login, error) { return try(f) }
}

// azurermCandidates are those after the certificate and the secret. An ARM_ variable that only
// OIDC uses counts as ARM_USE_OIDC, which is often set in HCL, where a plugin cannot see it.
func (a *aks) azurermCandidates(f family, use switches) (candidates []candidate) {
	if !use.noOIDC {
		candidates = append(candidates, inFamily(f, a.suppliedTokenLogin))
	}
	if use.pod {
		candidates = append(candidates, inFamily(f, a.podLogin))
	}
	asked := use.oidc || (!use.noOIDC && source.Variable("ARM_OIDC_REQUEST_URL").Given())
	if asked && pipelinesBearer().Given() {
		f.serviceConnection = cmp.Or(f.serviceConnection, taskFamily().serviceConnection)
	}
	if !use.noOIDC {
		candidates = append(candidates, inFamily(f, a.pipelinesLogin))
	}
	if asked {
		candidates = append(candidates, inFamily(f, a.gitHubLogin))
	}
	if use.managed {
		candidates = append(candidates, func() (*login, error) { return a.managedLogin("ARM_USE_MSI is true", f) })
	}
	if f.clientID.Given() && !use.noOIDC && a.options.ClientID == "" {
		// This comes before the AZURE_ variables, which a self-hosted runner's pod may have for an identity of its own.
		candidates = append(candidates, func() (*login, error) {
			if account, loggedIn := readAzProfile().current(); loggedIn && !use.noCLI {
				return nil, checkSameAsOIDCClient(account, f)
			}
			return a.gitHubLogin(f)
		})
	}
	return candidates
}

// checkSameAsOIDCClient refuses a GitHub job in which az is logged in as another identity than ARM_CLIENT_ID. azurerm
// takes the job's OIDC token if its block says use_oidc = true, and az otherwise. A plugin cannot see that block.
func checkSameAsOIDCClient(account azAccount, azurerm family) error {
	tenant := azurerm.tenantID.Value
	sameTenant := !isGUID(tenant) || strings.EqualFold(tenant, account.Tenant)
	if !gitHubService().url.Given() || azurerm.names(account.User.Name) && sameTenant {
		return nil
	}
	return credential.Errorf(credential.Usage,
		"this job has two identities: az is logged in as %s in tenant %s, and %s could use GitHub's OIDC token",
		account.User.Name, account.Tenant, azurerm.clientID.name()).
		WithHint("set ARM_USE_OIDC=true if the azurerm provider has use_oidc = true, and ARM_USE_OIDC=false if not")
}

// podLogin is for ARM_USE_AKS_WORKLOAD_IDENTITY=true. It uses the variables that AKS's webhook sets in a pod.
func (a *aks) podLogin(azurerm family) (*login, error) {
	pod := azureFamily()
	if a.options.ClientID == "" && azurerm.clientID.Given() && pod.clientID.Given() &&
		!azurerm.names(pod.clientID.direct.Value) {
		return nil, credential.Errorf(credential.Usage,
			"ARM_USE_AKS_WORKLOAD_IDENTITY is true, but %s and AZURE_CLIENT_ID differ", azurerm.clientID.name()).
			WithHint("unset one of them, or choose with --client-id")
	}
	pod.clientID, pod.tenantID = cmp.Or(pod.clientID, azurerm.clientID), cmp.Or(pod.tenantID, azurerm.tenantID)
	return source.FirstOf(inFamily(pod, a.suppliedTokenLogin),
		a.missing("AZURE_FEDERATED_TOKEN_FILE, which ARM_USE_AKS_WORKLOAD_IDENTITY needs",
			"give the pod the label azure.workload.identity/use: \"true\""))
}

// fallbackLogin is the Azure CLI, as for azurerm. If az is not logged in or not allowed, it is GitHub's OIDC token,
// which is only ever exchanged for the client that the user named.
func (a *aks) fallbackLogin(use switches) (*login, error) {
	_, loggedIn := readAzProfile().current()
	cliAllowed := !use.noCLI && a.options.ClientID == ""
	if cliAllowed && loggedIn {
		return a.azLogin("nothing else is configured")
	}
	if named := a.options.ClientID != "" || namingFamily("").clientID.Given(); named && !use.noOIDC {
		if l, err := a.gitHubLogin(family{}); l != nil || err != nil {
			return l, err
		}
	}
	switch {
	case use.oidc:
		return a.missing("OIDC token, though ARM_USE_OIDC is true",
			"in GitHub Actions, grant `id-token: write`; in Azure Pipelines, "+
				"set SYSTEM_ACCESSTOKEN and ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID")()
	case !cliAllowed:
		return a.missing("secret, certificate or OIDC token",
			"set the ARM_ variables that the azurerm provider takes, or choose a --login")()
	case source.Variable("AZURE_PASSWORD", "AAD_USER_PRINCIPAL_PASSWORD").Given():
		return nil, errPasswords()
	}
	return a.azLogin("nothing else is configured")
}
