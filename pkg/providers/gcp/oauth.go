package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	googleTokenURL       = "https://oauth2.googleapis.com/token"
	federatedUserURL     = "https://sts.googleapis.com/v1/oauthtoken"
	tokenHostVariable    = "CLOUDSDK_AUTH_TOKEN_HOST"
	applicationLoginHint = "run `gcloud auth application-default login`"
)

func (g *gke) originLogin(ctx context.Context, from origin) (login, error) {
	data, err := from.read()
	if err != nil {
		return login{}, err
	}
	c, err := parseCredentials(data)
	if err != nil {
		return login{}, malformed(from, err.Error())
	}
	return g.credentialsLogin(ctx, c, from)
}

func malformed(from origin, problem string) error {
	return credential.Errorf(credential.Malformed, "%s %s", from, problem).
		WithHint("use a service account key, a federation configuration or an application-default login, " +
			"exactly as Google generated it")
}

func (g *gke) credentialsLogin(ctx context.Context, c *credentials, from origin) (base login, err error) {
	switch c.Type {
	case typeFederated:
		base, err = federatedLogin(ctx, c, from)
	case typeImpersonated:
		base, err = g.credentialsLogin(ctx, c.Source, from)
	default:
		return directLogin(c, from)
	}
	if err != nil || c.ImpersonationURL == "" {
		return base, err
	}
	return g.impersonate(base, impersonation{
		url: c.ImpersonationURL, delegates: c.Delegates, seconds: c.Impersonation.Seconds,
	}), nil
}

// fingerprint returns the credentials as normalised JSON, which does not depend on the file's layout.
func (c *credentials) fingerprint() string {
	data, _ := json.Marshal(c)
	return string(data)
}

func (c *credentials) tokenEndpoint() (string, error) {
	if c.Type == typeFederatedUser {
		return cmp.Or(c.TokenURL, federatedUserURL), nil
	}
	if override := source.Variable(tokenHostVariable); override.Given() &&
		cmp.Or(c.TokenURI, googleTokenURL) == googleTokenURL {
		_, err := web.ParseEndpoint(override.Name, override.Value)
		return override.Value, err
	}
	return cmp.Or(c.TokenURI, googleTokenURL), nil
}

// directLogin is for credentials that hold their own secret: a service account key or a person's refresh token.
func directLogin(c *credentials, from origin) (login, error) {
	endpoint, err := c.tokenEndpoint()
	routed := *c
	routed.TokenURI, routed.TokenURL = endpoint, endpoint
	call := exchange{
		who: "the login in " + from.String(), hint: applicationLoginHint, person: true,
		invalid: malformed(from, `has no "client_secret"`),
	}
	switch {
	case c.Type == typeServiceAccount:
		call = exchange{
			who: c.ClientEmail,
			hint: "check that the key in " + from.String() +
				" and its account are still enabled, and that this machine's clock is right",
			invalid: malformed(from, `has a "private_key" that is not an RSA key in PEM`),
		}
		if cmp.Or(c.TokenURI, googleTokenURL) == googleTokenURL {
			// Google's endpoint expects its public URL as the audience, even when it is reached at a private address.
			routed.Audience = googleTokenURL
		}
	case isAccount(c.Account):
		call.who = c.Account
	}
	call.token = func(ctx context.Context) (*oauth2.Token, error) { return routed.token(ctx, scopes) }
	return login{who: call.who, identity: []string{routed.fingerprint()}, fetch: call.run}, err
}

// token has Google's library exchange the credentials. The library does not impersonate here,
// so that the caller's own token is cached too, and all impersonation gives the same errors.
func (c *credentials) token(ctx context.Context, scopes []string) (*oauth2.Token, error) {
	own := *c
	own.ImpersonationURL = ""
	parsed, err := google.CredentialsFromJSONWithTypeAndParams(ctx, []byte(own.fingerprint()),
		google.CredentialsType(c.Type), google.CredentialsParams{Scopes: scopes})
	if err != nil {
		return nil, err
	}
	return parsed.TokenSource.Token()
}

// exchange is one call to the OAuth library. The library's errors quote whole response bodies and lose their causes,
// so failures are classified from the last response.
type exchange struct {
	who, hint string
	// person means that logging in again fixes an invalid grant.
	person bool
	// invalid is the error to report if the library fails before it sends a request.
	invalid error
	token   func(context.Context) (*oauth2.Token, error)
}

func (e exchange) run(ctx context.Context) (credential.Credential, error) {
	recorder := &web.Recorder{Client: web.DefaultClient(), Context: ctx}
	token, err := e.token(context.WithValue(ctx, oauth2.HTTPClient, recorder.HTTPClient()))
	switch last := recorder.Last; {
	case err == nil:
		return checkIssued(last.Host, token.AccessToken, token.Expiry)
	case last.Err != nil:
		err = last.Err
	case last.Host == "":
		err = e.invalid
	case last.Status == http.StatusOK:
		err = noToken(last.Host)
	default:
		err = e.explainRejection(last.Answer)
	}
	return credential.Credential{}, err
}

func (e exchange) explainRejection(answer web.Answer) error {
	failure := parseOAuthError(answer)
	if !failure.isRejection(answer) {
		return failure.unexpected(answer)
	}
	kind := credential.Denied
	if e.person && failure.code == "invalid_grant" {
		kind = credential.LoginRequired
	}
	return credential.Errorf(kind, "%s refused %s: %s", answer.Host, e.who, failure).
		WithHint("%s", cmp.Or(policyHint(failure.String()), e.hint))
}
