package aws

import (
	"cmp"
	"context"
	"fmt"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/sso/types"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// ssoRole is a role from IAM Identity Center.
type ssoRole struct {
	account, name, region string
	login                 loginFile
}

// savedSSOLogin is the part of the file from `aws sso login` that kubetoken reads itself.
type savedSSOLogin struct {
	AccessToken, RefreshToken, ClientSecret string
	ExpiresAt                               time.Time
}

func (l savedSSOLogin) expiry() time.Time { return l.ExpiresAt }

func (l savedSSOLogin) hideSecrets() { redact.Add(l.AccessToken, l.RefreshToken, l.ClientSecret) }

func (s *session) singleSignOn(p profile) (*method, error) {
	if !p.Has("sso_account_id") && !p.Has("sso_role_name") {
		return nil, nil
	}
	return s.ssoRoleOf(p)
}

func (s *session) ssoRoleOf(p profile) (*method, error) {
	sessionName, shared := p.settings["sso_session"], p.ssoSession
	if p.Has("sso_session") && shared == nil {
		return nil, p.malformed("has sso_session %s, and %s has no such [sso-session]", redact.Quote(sessionName),
			s.files.configPath)
	}
	all := settings{}
	for _, key := range []string{"sso_start_url", "sso_region", "sso_account_id", "sso_role_name"} {
		if p.Has(key) && shared.Has(key) && p.settings[key] != shared[key] {
			return nil, p.malformed("and its sso-session disagree on %s", key)
		}
		if all[key] = cmp.Or(p.settings[key], shared[key]); all[key] == "" {
			return nil, p.malformed("uses SSO and lacks %s", key).
				WithHint("run `%s`", loginCommand("aws configure sso", p.name))
		}
	}
	r := ssoRole{account: all["sso_account_id"], name: all["sso_role_name"], region: all["sso_region"]}
	if !isRegion(withoutFIPS(r.region)) {
		return nil, p.malformed("has an sso_region that is not a region such as eu-west-1")
	}
	path, err := ssocreds.StandardCachedTokenFilepath(cmp.Or(sessionName, all["sso_start_url"]))
	if err != nil {
		return nil, credential.Errorf(
			credential.NoCredentials,
			"profile %q uses SSO, and there is no home folder",
			p.name,
		)
	}
	r.login = loginFile{path: path, command: loginCommand("aws sso login", p.name)}
	name := fmt.Sprintf("SSO role %s in account %s (profile %q)", r.name, r.account, p.name)
	return loginMethod(name, r.account, func(ctx context.Context) (keys, error) { return s.ssoKeys(ctx, r) }), nil
}

// ssoKeys puts the access token in the cache key, so a logout or another person's login is a miss. As in the AWS CLI,
// cached role credentials stay usable after the login expires.
func (s *session) ssoKeys(ctx context.Context, r ssoRole) (keys, error) {
	login, notRenewed := currentLogin(ctx, s, r.login, func(ctx context.Context, _ savedSSOLogin) error {
		return s.renewSSO(ctx, r)
	})
	if login.ExpiresAt.IsZero() {
		return keys{}, notRenewed
	}
	s.impliedRegion = withoutFIPS(r.region)
	token := login.AccessToken
	identity := append(s.issuer(ssoService, r.region), r.region, token, r.account, r.name)
	return s.cached(ctx, "SSO role "+r.name+" in "+r.account, identity, func(ctx context.Context) (keys, error) {
		if token == "" || time.Until(login.ExpiresAt) <= 0 {
			return keys{}, cmp.Or(notRenewed, r.login.loginRequired("the login has expired"))
		}
		return s.getRoleCredentials(ctx, r, token)
	})
}

func (s *session) getRoleCredentials(ctx context.Context, r ssoRole, token string) (keys, error) {
	out, err := call(ctx, s, target{ssoService, r.region, nil}, sso.NewFromConfig, (*sso.Client).GetRoleCredentials,
		&sso.GetRoleCredentialsInput{AccessToken: &token, AccountId: &r.account, RoleName: &r.name})
	if codeOf(err) == "UnauthorizedException" {
		return keys{}, r.login.loginRequired("the login is no longer valid: %w", err)
	}
	if err != nil {
		return keys{}, err
	}
	got := cmp.Or(out.RoleCredentials, &types.RoleCredentials{})
	return keys{
		ID: awssdk.ToString(got.AccessKeyId), Secret: awssdk.ToString(got.SecretAccessKey),
		Token: awssdk.ToString(got.SessionToken), Expiry: time.UnixMilli(got.Expiration),
	}.validateTemporary(ssoService.title)
}

func (s *session) renewSSO(ctx context.Context, r ssoRole) error {
	_, err := ssocreds.NewSSOTokenProvider(oidcClient{s, r.region}, r.login.path).RetrieveBearerToken(ctx)
	return r.login.explainRenewal(err)
}

// oidcClient sends the SDK's request to renew an SSO login.
type oidcClient struct {
	*session
	region string
}

func (c oidcClient) CreateToken(
	ctx context.Context, input *ssooidc.CreateTokenInput, _ ...func(*ssooidc.Options),
) (*ssooidc.CreateTokenOutput, error) {
	out, err := call(ctx, c.session, target{oidcService, c.region, nil}, ssooidc.NewFromConfig,
		(*ssooidc.Client).CreateToken, input)
	if err != nil {
		return nil, err
	}
	// The SDK saves whatever it is given, so an empty field would erase the login.
	if awssdk.ToString(out.AccessToken) == "" || out.ExpiresIn <= 0 {
		return nil, credential.Errorf(credential.Unavailable, "%s answered without a token", oidcService.title)
	}
	out.RefreshToken = cmp.Or(out.RefreshToken, input.RefreshToken)
	return &out, nil
}
