package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/AzureAD/microsoft-authentication-library-for-go/apps/managedidentity"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	instanceMetadataURL     = "http://169.254.169.254/metadata/identity/oauth2/token"
	instanceMetadataVersion = "2018-02-01"
	// The service answers 404 or 410 while it is being updated, and 410 for up to 70 seconds.
	attemptsWhenNotFound = 6
	attemptsWhenGone     = 40
)

// managedIdentity is system-assigned when both fields are empty.
type managedIdentity struct{ clientID, resourceID string }

// managedLogin takes the client ID from the first family that has no secret or certificate. A client ID beside one of
// those belongs to an application.
func (a *aks) managedLogin(reason string, families ...family) (*login, error) {
	id := managedIdentity{a.options.ClientID, a.options.IdentityResourceID}
	for _, f := range families {
		if id == (managedIdentity{}) && !f.hasKey() {
			client, err := f.clientID.read()
			if err = cmp.Or(err, checkID(client)); err != nil {
				return nil, err
			}
			id.clientID = client.Value
		}
	}
	endpoint, err := metadataEndpoint()
	if err != nil {
		return nil, err
	}
	l := &login{
		method: "managed identity", reason: reason, inTenant: errOneTenant, managedClientID: id.clientID,
		who: cmp.Or(id.clientID, id.resourceID, "the system-assigned identity"),
		fetch: func(ctx context.Context, resource string) (credential.Credential, error) {
			if endpoint == nil {
				return id.askHost(ctx, a.cloud, resource)
			}
			return id.askMetadata(ctx, *endpoint, resource)
		},
	}
	// The cache key includes the host name, because machines can share a home folder.
	if host, err := os.Hostname(); err == nil {
		l.identity = []string{l.method, host, id.clientID, id.resourceID}
		for _, name := range []string{
			"ARM_MSI_ENDPOINT", "IDENTITY_ENDPOINT", "IDENTITY_HEADER", "IMDS_ENDPOINT", "MSI_ENDPOINT", "MSI_SECRET",
			"DEFAULT_IDENTITY_CLIENT_ID",
		} {
			l.identity = append(l.identity, os.Getenv(name))
		}
	}
	return l, nil
}

// metadataEndpoint returns the service that speaks a virtual machine's protocol, whose address
// azidentity cannot change. It is nil on App Service, Arc and the other hosts that azidentity knows.
func metadataEndpoint() (*url.URL, error) {
	custom := source.Variable("ARM_MSI_ENDPOINT")
	host, err := managedidentity.GetSource()
	if err != nil {
		return nil, err
	}
	hostsOwn := !custom.Given() || custom.Value == os.Getenv("IDENTITY_ENDPOINT") ||
		custom.Value == os.Getenv("MSI_ENDPOINT")
	if host == managedidentity.ServiceFabric && hostsOwn {
		return nil, credential.Errorf(credential.Usage, "Service Fabric's managed identity is not supported")
	}
	if host != managedidentity.DefaultToIMDS && hostsOwn {
		return nil, nil
	}
	endpoint, err := url.Parse(cmp.Or(custom.Value, instanceMetadataURL))
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "http" && endpoint.Scheme != "https") {
		return nil, credential.Errorf(credential.Usage, "ARM_MSI_ENDPOINT must be an http:// or https:// URL")
	}
	return endpoint, nil
}

func (id managedIdentity) askHost(ctx context.Context, cloud cloud, resource string) (credential.Credential, error) {
	transport := newSDKTransport(web.NewDirectClient())
	options := azidentity.ManagedIdentityCredentialOptions{ClientOptions: transport.clientOptions(cloud)}
	if id.clientID != "" {
		options.ID = azidentity.ClientID(id.clientID)
	} else if id.resourceID != "" {
		options.ID = azidentity.ResourceID(id.resourceID)
	}
	sdk, err := azidentity.NewManagedIdentityCredential(&options)
	if err != nil {
		return credential.Credential{}, credential.Errorf(credential.Usage, "%w", err)
	}
	// Claims are not sent. They make MSAL skip its process-wide cache, which may hold a rejected token.
	token, err := sdk.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{resource + defaultScope}, Claims: "{}"})
	kind, _ := managedidentity.GetSource()
	switch {
	case err == nil:
		return credential.Credential{Token: token.Token, Expiry: token.ExpiresOn}, nil
	case transport.Last.Err != nil:
		return credential.Credential{}, transport.Last.Err
	case transport.Last.Host == "":
		return credential.Credential{}, credential.Errorf(credential.Usage,
			"IDENTITY_ENDPOINT or MSI_ENDPOINT is not a usable URL")
	case transport.Last.Status == http.StatusUnauthorized && kind == managedidentity.AzureArc:
		return credential.Credential{},
			credential.Errorf(credential.Denied, "the Azure Arc agent's challenge could not be met").
				WithHint("this user must be in the himds group, or be an administrator")
	}
	return credential.Credential{}, errManagedIdentity(transport.Last.Answer)
}

func (id managedIdentity) askMetadata(
	ctx context.Context, endpoint url.URL, resource string,
) (credential.Credential, error) {
	query := endpoint.Query()
	query.Set("api-version", cmp.Or(source.Variable("ARM_MSI_API_VERSION").Value, instanceMetadataVersion))
	query.Set("resource", resource)
	if id.clientID != "" {
		query.Set("client_id", id.clientID)
	} else if id.resourceID != "" {
		query.Set("msi_res_id", id.resourceID)
	}
	endpoint.RawQuery = query.Encode()
	request := web.Request{URL: endpoint.String(), Header: map[string]string{"Metadata": "true"}}
	var retry web.Retry
	for {
		answer, err := web.Send(ctx, web.NewDirectClient(), request)
		if err != nil {
			return credential.Credential{}, credential.Errorf(credential.Unavailable, "%w", err).
				WithHint("a managed identity exists only on a machine in Azure")
		}
		updating := (answer.Status == http.StatusNotFound && retry.Attempt() < attemptsWhenNotFound) ||
			(answer.Status == http.StatusGone && retry.Attempt() < attemptsWhenGone)
		if !updating || !retry.Wait(ctx) {
			return parseMetadataToken(answer)
		}
	}
}

func parseMetadataToken(answer web.Answer) (credential.Credential, error) {
	var body struct {
		Token     string      `json:"access_token"`
		ExpiresOn json.Number `json:"expires_on"`
		ExpiresIn json.Number `json:"expires_in"`
	}
	if answer.Status != http.StatusOK || json.Unmarshal(answer.Body, &body) != nil {
		return credential.Credential{}, errManagedIdentity(answer)
	}
	cred := credential.Credential{Token: body.Token}
	if unix, err := body.ExpiresOn.Int64(); err == nil {
		cred.Expiry = time.Unix(unix, 0)
	} else if seconds, err := body.ExpiresIn.Int64(); err == nil {
		cred.Expiry = time.Now().Add(time.Duration(seconds) * time.Second)
	}
	return cred, nil
}

func errManagedIdentity(answer web.Answer) error {
	var body struct {
		Description string `json:"error_description"`
	}
	_ = json.Unmarshal(answer.Body, &body)
	// App Service and Cloud Shell write errors as Resource Manager does.
	message := cmp.Or(body.Description, parseARMError(answer.Body).Message)
	if !answer.IsRefusal() || answer.Status == http.StatusNotFound || answer.Status == http.StatusGone ||
		message == "" {
		return answer.Unexpected()
	}
	hint := "assign the identity to this machine; if it has several, choose one with --client-id"
	if code := aadstsCode(message); code != "" {
		hint = adviceFor(code).hint
	}
	return credential.Errorf(credential.Denied, "the identity service refused%s", detail(message)).WithHint("%s", hint)
}
