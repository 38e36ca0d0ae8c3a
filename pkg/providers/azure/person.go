package azure

import (
	"cmp"
	"context"
	"errors"
	"html"
	"net"
	"slices"
	"strings"

	"github.com/AzureAD/microsoft-authentication-library-for-go/apps/public"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// aksClientID is the public client that `az aks get-credentials` names.
	aksClientID = "80faf920-1908-4b52-b5ef-a8e7bedfc67a"
	// developerClientID is azidentity's default. One login to it serves both Resource Manager and AKS.
	developerClientID = "04b07795-8ddb-461a-bbee-02f9e1bf7b46"
)

// person logs in through MSAL itself, since azidentity can keep a refresh token only in a keyring.
type person struct {
	*aks
	application
}

// personLogin takes no client ID from variables, where it would be a service principal's.
func (a *aks) personLogin(reason string) (*login, error) {
	tenant := cmp.Or(source.Flag("--tenant-id", a.options.TenantID), inheritedTenant())
	if err := checkID(tenant); err != nil {
		return nil, err
	}
	p := person{a, application{clientID: aksClientID, tenantID: strings.ToLower(cmp.Or(tenant.Value, "organizations"))}}
	if a.usesARM {
		p.clientID = developerClientID
	}
	p.clientID = strings.ToLower(cmp.Or(a.options.ClientID, p.clientID))
	return p.login(reason, nil), nil
}

// login has a saved login of its own if home is nil. Otherwise it uses home's refresh token, which is valid in other
// tenants too.
func (p person) login(reason string, home *login) *login {
	l := &login{
		method: "device code", reason: reason, tenant: p.tenantID,
		who:      cmp.Or(p.options.LoginHint, "a person") + " in tenant " + p.tenantID,
		identity: []string{"person", p.tenantID, p.clientID, strings.ToLower(p.options.LoginHint)},
	}
	if p.options.Login == modeBrowser {
		l.method = "browser"
	}
	if home == nil {
		home = new(*l)
	} else {
		l.identity = append(l.identity, "through", home.tenant)
	}
	// A cached token is not checked against the hint, so one that may be any account's needs a separate key.
	if p.options.AnyAccount && p.options.LoginHint != "" {
		l.identity = append(slices.Clip(l.identity), "any account")
	}
	l.inTenant = func(tenant string) (*login, error) {
		return person{p.aks, application{p.clientID, strings.ToLower(tenant)}}.login(reason, home), nil
	}
	l.fetch = func(ctx context.Context, resource string) (cred credential.Credential, err error) {
		err = p.withSession(ctx, home, func(ctx context.Context, saved *session) (err error) {
			cred, err = p.token(ctx, saved, []string{resource + defaultScope})
			return err
		})
		return cred, err
	}
	return l
}

// accepts reports whether the account may be used for --login-hint.
func (p person) accepts(account public.Account) bool {
	hint := p.options.LoginHint
	return hint == "" || p.options.AnyAccount || strings.EqualFold(hint, account.PreferredUsername)
}

func (p person) client(entra *sdkTransport, saved *session) (public.Client, error) {
	return public.New(p.clientID, public.WithAuthority(p.cloud.authority+"/"+p.tenantID),
		public.WithHTTPClient(entra.HTTPClient()), public.WithCache(saved),
		public.WithInstanceDiscovery(p.cloud.discover))
}

// token redeems the saved refresh token, and prompts only if there is none or Entra requires interaction.
func (p person) token(ctx context.Context, saved *session, scopes []string) (credential.Credential, error) {
	entra := newSDKTransport(web.DefaultClient())
	client, err := p.client(entra, saved)
	if err != nil {
		return credential.Credential{}, err
	}
	needed := credential.Errorf(credential.LoginRequired, "no login is saved")
	var refused error
	// A saved login is one person's, with an account for each tenant that it has served.
	if accounts, _ := client.Accounts(ctx); slices.ContainsFunc(accounts, p.accepts) {
		result, err := client.AcquireTokenSilent(ctx, scopes, public.WithSilentAccount(accounts[0]))
		if err == nil {
			return credential.Credential{Token: result.AccessToken, Expiry: result.ExpiresOn}, nil
		}
		if r, ok := entra.refusal(); ok && (r.Code == "invalid_grant" || strings.HasSuffix(r.Code, "_required")) {
			needed = r.asError(credential.LoginRequired)
			if kind := r.advice().kind; kind == credential.Denied || kind == credential.Unavailable {
				refused = r.asError(kind)
			}
		} else if entra.Last.Host != "" {
			return credential.Credential{}, entra.explain(ctx)
		}
	}
	terminal := credential.TerminalFrom(ctx)
	// At a terminal, someone else may log in in place of a person who is refused.
	if refused != nil && (terminal == nil || credential.KindOf(refused) == credential.Unavailable) {
		return credential.Credential{}, refused
	}
	if terminal == nil {
		return credential.Credential{},
			credential.Errorf(credential.LoginRequired, "there is no terminal to log in at, and %w", needed.Err).
				WithHint("run the same command, or kubectl, once in a terminal")
	}

	// Whoever logs in now replaces the saved account.
	saved.data = nil
	client, err = p.client(entra, saved)
	if err != nil {
		return credential.Credential{}, err
	}
	return p.prompt(ctx, prompter{client, entra, terminal, scopes})
}

// prompter is what either kind of prompt needs.
type prompter struct {
	client   public.Client
	entra    *sdkTransport
	terminal credential.Terminal
	scopes   []string
}

func (p person) prompt(ctx context.Context, ask prompter) (credential.Credential, error) {
	logIn := p.byDeviceCode
	if p.options.Login == modeBrowser {
		logIn = p.byBrowser
	}
	result, err := logIn(ctx, ask)
	if err != nil {
		return credential.Credential{}, err
	}
	callctx.RestartTimeout(ctx)
	if !p.accepts(result.Account) {
		return credential.Credential{},
			credential.Errorf(credential.LoginRequired, "the account that logged in is %q",
				result.Account.PreferredUsername).
				WithHint("log in as %s; if that is an alias of this account, add --any-account", p.options.LoginHint)
	}
	return credential.Credential{Token: result.AccessToken, Expiry: result.ExpiresOn}, nil
}

func (p person) byDeviceCode(ctx context.Context, ask prompter) (public.AuthResult, error) {
	code, err := ask.client.AcquireTokenByDeviceCode(ctx, ask.scopes)
	if err != nil || code.Result.UserCode == "" {
		return public.AuthResult{}, ask.entra.explain(ctx)
	}
	message := redact.Excerpt(cmp.Or(code.Result.Message,
		"To log in, open "+code.Result.VerificationURL+" and enter the code "+code.Result.UserCode+"."))
	if p.options.LoginHint != "" {
		message += " Log in as " + p.options.LoginHint + "."
	}
	ask.terminal.Tell(message)

	result, err := code.AuthenticationResult(ctx)
	if err == nil {
		return result, nil
	}
	r, _ := ask.entra.refusal()
	switch r.Code {
	case "authorization_pending", "slow_down", "expired_token", "code_expired":
		return result, errUnfinished("the device code was not entered in time")
	case "authorization_declined":
		return result, errUnfinished("the login was declined")
	}
	return result, ask.entra.explain(ctx)
}

func (p person) byBrowser(ctx context.Context, ask prompter) (public.AuthResult, error) {
	opened := false
	result, err := ask.client.AcquireTokenInteractive(ctx, ask.scopes,
		public.WithLoginHint(p.options.LoginHint), public.WithRedirectURI(p.options.RedirectURL),
		public.WithOpenURL(func(address string) error {
			opened, ask.entra.Last.Host = true, ""
			ask.terminal.Tell("Log in with your browser. If none opens, go to " + address)
			if err := openBrowser(address); err != nil {
				p.log.Debug("no browser opened", "reason", err)
			}
			return nil
		}))
	listenErr, _ := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return result, nil
	case listenErr != nil && listenErr.Op == "listen":
		return result, credential.Errorf(credential.Unavailable, "%w", listenErr).
			WithHint("free the port, or leave out --redirect-url")
	case !opened || ask.entra.Last.Host != "":
		return result, ask.entra.explain(ctx)
	case aadstsCode(err.Error()) != "":
		// The browser brought Entra's refusal, which MSAL escapes for its own page.
		return result, refusal{Description: html.UnescapeString(err.Error())}.asError(credential.Denied)
	}
	return result, errUnfinished("the login in the browser was not completed")
}

func errUnfinished(what string) error {
	return credential.Errorf(credential.LoginRequired, "%s", what).WithHint("run the command again")
}
