package azure

import (
	"cmp"
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// appCredential is an application's credential: a secret, a certificate or an OIDC token.
type appCredential struct {
	method, from string
	// parts go into the cache key, so that a wrong credential never finds a cached token.
	parts []string
	// open is called only on a cache miss.
	open func(context.Context, application, azcore.ClientOptions) (azcore.TokenCredential, error)
}

func (a *aks) applicationLogin(f family, p appCredential) (*login, error) {
	app, err := f.application(a.options, p.from)
	if err != nil {
		return nil, err
	}
	return a.loginAs(app, p), nil
}

func (a *aks) loginAs(app application, p appCredential) *login {
	return &login{
		method: p.method, reason: p.from + " is set", who: "client " + app.clientID + " in tenant " + app.tenantID,
		identity: append([]string{p.method, strings.ToLower(app.tenantID), strings.ToLower(app.clientID)}, p.parts...),
		tenant:   app.tenantID,
		inTenant: func(tenant string) (*login, error) {
			return a.loginAs(application{app.clientID, tenant}, p), nil
		},
		fetch: func(ctx context.Context, resource string) (credential.Credential, error) {
			entra := newSDKTransport(web.DefaultClient())
			sdk, err := p.open(ctx, app, entra.clientOptions(a.cloud))
			if err != nil {
				return credential.Credential{}, err
			}
			token, err := sdk.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{resource + defaultScope}})
			if err != nil {
				return credential.Credential{}, entra.explain(ctx)
			}
			return credential.Credential{Token: token.Token, Expiry: token.ExpiresOn}, nil
		},
	}
}

// keyLogin takes f's certificate or else its secret, unless they belong to a client other than --client-id.
func (a *aks) keyLogin(f family) (*login, error) {
	if !f.hasKey() {
		return nil, nil
	}
	if id := a.options.ClientID; id != "" && f.clientID.Given() && !f.names(id) {
		a.log.Debug("ignoring a secret or certificate", "because", f.clientID.name()+" is not --client-id")
		return nil, nil
	}
	if f.hasCertificate() {
		return a.certificateLogin(f)
	}
	secret, err := f.secret.read()
	if err != nil {
		return nil, err
	}
	redact.Add(secret.Value)
	return a.applicationLogin(f, appCredential{
		method: "client secret", from: secret.Name, parts: []string{secret.Value},
		open: func(_ context.Context, app application, options azcore.ClientOptions) (azcore.TokenCredential, error) {
			return azidentity.NewClientSecretCredential(app.tenantID, app.clientID, secret.Value,
				&azidentity.ClientSecretCredentialOptions{
					ClientOptions: options, DisableInstanceDiscovery: !a.cloud.discover,
				})
		},
	})
}

func (a *aks) certificateLogin(f family) (_ *login, err error) {
	from, data := f.certificateData, []byte(f.certificateData.Value)
	if !from.Given() {
		from = f.certificatePath
		if data, err = host.ReadSecret("the file that "+from.Name+" names", from.Value); err != nil {
			return nil, err
		}
	}
	password := cmp.Or(a.options.ClientCertificatePassword, f.certificatePassword)
	return a.applicationLogin(f, appCredential{
		method: "client certificate", from: from.Name, parts: []string{string(data), password},
		open: func(_ context.Context, app application, options azcore.ClientOptions) (azcore.TokenCredential, error) {
			bundle, err := parseCertificate(data, password)
			if err != nil {
				return nil, credential.Errorf(credential.Malformed, "%s: %w", from.Name, err)
			}
			// With the chain, Entra can also trust a certificate by its subject and issuer.
			return azidentity.NewClientCertificateCredential(app.tenantID, app.clientID,
				bundle.certificates, bundle.key,
				&azidentity.ClientCertificateCredentialOptions{
					ClientOptions: options, DisableInstanceDiscovery: !a.cloud.discover, SendCertificateChain: true,
				})
		},
	})
}

// assertionLogin calls get for every exchange, since a CI system's tokens last only minutes.
func (a *aks) assertionLogin(f family, p appCredential, get func(context.Context) (string, error)) (*login, error) {
	p.open = func(ctx context.Context, app application, options azcore.ClientOptions) (azcore.TokenCredential, error) {
		assertion, err := get(ctx)
		if err != nil {
			return nil, err
		}
		return azidentity.NewClientAssertionCredential(app.tenantID, app.clientID,
			func(context.Context) (string, error) { return assertion, nil },
			&azidentity.ClientAssertionCredentialOptions{
				ClientOptions: options, DisableInstanceDiscovery: !a.cloud.discover,
			})
	}
	return a.applicationLogin(f, p)
}

func (a *aks) suppliedTokenLogin(f family) (*login, error) {
	if !f.assertion.Given() {
		return nil, nil
	}
	token, err := f.assertion.read()
	if err != nil {
		return nil, err
	}
	return a.assertionLogin(f, appCredential{method: "OIDC token", from: token.Name, parts: []string{token.Value}},
		func(context.Context) (string, error) { return token.Value, nil })
}
