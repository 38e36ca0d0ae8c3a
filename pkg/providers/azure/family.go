package azure

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// family is one tool's set of variables, such as ARM_* or AZURE_*. A login takes its
// parts from flags and from a single family, so two identities are never mixed.
type family struct {
	// clientName and tenantName are the variables to ask for when one is missing.
	clientName, tenantName string

	clientID valueOrFile
	tenantID source.Setting

	certificatePath, certificateData source.Setting
	certificatePassword              string
	secret                           valueOrFile
	assertion                        valueOrFile
	serviceConnection                source.Setting
}

func flagFamily(o Options) family {
	return family{
		certificatePath: source.Flag("--client-certificate", o.ClientCertificate),
		certificatePassword: cmp.Or(
			os.Getenv("ARM_CLIENT_CERTIFICATE_PASSWORD"), azureFamily().certificatePassword,
			kubeloginFamily().certificatePassword),
		secret:            valueOrFile{direct: source.Flag("--client-secret", o.ClientSecret)},
		assertion:         valueOrFile{file: source.Flag("--federated-token-file", o.FederatedTokenFile)},
		serviceConnection: source.Flag("--azure-pipelines-service-connection-id", o.ServiceConnectionID),
	}
}

func azurermFamily() family {
	return family{
		clientName: "ARM_CLIENT_ID", tenantName: "ARM_TENANT_ID",
		clientID:            valueOrFile{source.Variable("ARM_CLIENT_ID"), source.Variable("ARM_CLIENT_ID_FILE_PATH")},
		tenantID:            source.Variable("ARM_TENANT_ID"),
		certificatePath:     source.Variable("ARM_CLIENT_CERTIFICATE_PATH"),
		certificateData:     source.Variable("ARM_CLIENT_CERTIFICATE"),
		certificatePassword: os.Getenv("ARM_CLIENT_CERTIFICATE_PASSWORD"),
		secret: valueOrFile{
			source.Variable("ARM_CLIENT_SECRET"), source.Variable("ARM_CLIENT_SECRET_FILE_PATH"),
		},
		assertion: valueOrFile{
			source.Variable("ARM_OIDC_TOKEN"), source.Variable("ARM_OIDC_TOKEN_FILE_PATH"),
		},
		serviceConnection: source.Variable("ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID",
			"ARM_OIDC_AZURE_SERVICE_CONNECTION_ID"),
	}
}

func azureFamily() family {
	return family{
		clientName: "AZURE_CLIENT_ID", tenantName: "AZURE_TENANT_ID",
		clientID:            valueOrFile{direct: source.Variable("AZURE_CLIENT_ID")},
		tenantID:            source.Variable("AZURE_TENANT_ID"),
		certificatePath:     source.Variable("AZURE_CLIENT_CERTIFICATE_PATH"),
		certificatePassword: os.Getenv("AZURE_CLIENT_CERTIFICATE_PASSWORD"),
		secret:              valueOrFile{direct: source.Variable("AZURE_CLIENT_SECRET")},
		assertion:           valueOrFile{file: source.Variable("AZURE_FEDERATED_TOKEN_FILE")},
	}
}

func kubeloginFamily() family {
	return family{
		clientName: "AAD_SERVICE_PRINCIPAL_CLIENT_ID", tenantName: "AZURE_TENANT_ID",
		clientID:            valueOrFile{direct: source.Variable("AAD_SERVICE_PRINCIPAL_CLIENT_ID")},
		tenantID:            source.Variable("AZURE_TENANT_ID"),
		certificatePath:     source.Variable("AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE"),
		certificatePassword: os.Getenv("AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD"),
		secret:              valueOrFile{direct: source.Variable("AAD_SERVICE_PRINCIPAL_CLIENT_SECRET")},
	}
}

// taskFamily is what Azure Pipelines' AzureCLI and AzurePowerShell tasks set.
func taskFamily() family {
	return family{
		clientName: "AZURESUBSCRIPTION_CLIENT_ID", tenantName: "AZURESUBSCRIPTION_TENANT_ID",
		clientID:          valueOrFile{direct: source.Variable("AZURESUBSCRIPTION_CLIENT_ID")},
		tenantID:          source.Variable("AZURESUBSCRIPTION_TENANT_ID"),
		serviceConnection: source.Variable("AZURESUBSCRIPTION_SERVICE_CONNECTION_ID"),
	}
}

func (f family) hasCertificate() bool { return f.certificatePath.Given() || f.certificateData.Given() }

// hasKey reports whether f holds a secret or a certificate. Unlike an OIDC token, those belong to one application.
func (f family) hasKey() bool { return f.hasCertificate() || f.secret.Given() }

// names reports whether f's own client ID is this one.
func (f family) names(clientID string) bool {
	if clientID == "" {
		return false
	}
	own, err := f.clientID.read()
	return err == nil && strings.EqualFold(own.Value, clientID)
}

// variableFamilies are in order of precedence, except that a family with the given client ID comes first.
func variableFamilies(clientID string) []family {
	families := []family{azurermFamily(), azureFamily(), kubeloginFamily(), taskFamily()}
	if i := slices.IndexFunc(families, func(f family) bool { return f.names(clientID) }); i > 0 {
		return slices.Concat(families[i:i+1], families[:i], families[i+1:])
	}
	return families
}

// namingFamily returns the family that supplies the client and tenant IDs for a credential from a flag or a CI system.
func namingFamily(clientID string) family {
	families := variableFamilies(clientID)
	for _, f := range families {
		if (clientID == "" && f.clientID.Given()) || (clientID != "" && f.tenantID.Given()) {
			return f
		}
	}
	return families[0]
}

// application is an app registration in a tenant.
type application struct{ clientID, tenantID string }

// application fills in from f what the flags leave out. from is the name of the credential's flag or variable.
func (f family) application(o Options, from string) (application, error) {
	if f.clientName == "" {
		f = namingFamily(o.ClientID)
	}
	client, tenant := source.Flag("--client-id", o.ClientID), cmp.Or(source.Flag("--tenant-id", o.TenantID), f.tenantID)
	if !client.Given() {
		var err error
		if client, err = f.clientID.read(); err != nil {
			return application{}, err
		}
	}
	const hint = "set %s or give %s; kubetoken cannot see a provider block"
	switch {
	case !client.Given():
		return application{}, credential.Errorf(credential.NoCredentials, "%s is set, but no client ID goes with it",
			from).WithHint(hint, f.clientName, "--client-id")
	case !tenant.Given():
		return application{}, credential.Errorf(credential.NoCredentials, "%s is set, but no tenant ID goes with it",
			from).WithHint(hint, f.tenantName, "--tenant-id")
	}
	return application{client.Value, tenant.Value}, cmp.Or(checkClientID(client), checkID(tenant))
}

// inheritedTenant is for logins that have no application of their own.
func inheritedTenant() source.Setting { return source.Variable("ARM_TENANT_ID", "AZURE_TENANT_ID") }
