package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/logincreds"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/signin/types"
	"github.com/golang-jwt/jwt/v5"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// savedConsoleLogin is the part of the file from `aws login` that kubetoken reads itself.
type savedConsoleLogin struct {
	AccessToken                                  keys
	IDToken, RefreshToken, DPoPKey, SignInRegion string
}

func (l savedConsoleLogin) expiry() time.Time { return l.AccessToken.Expiry }

func (l savedConsoleLogin) hideSecrets() { redact.Add(l.IDToken, l.RefreshToken, l.DPoPKey) }

// consoleLogin uses the keys that `aws login` saved.
func (s *session) consoleLogin(p profile) (*method, error) {
	if !p.Has("login_session") {
		return nil, nil
	}
	who := p.settings["login_session"]
	path, err := logincreds.StandardCachedTokenFilepath(who,
		expandPath(cmp.Or(source.Variable("AWS_LOGIN_CACHE_DIRECTORY").Value, "~/.aws/login/cache")))
	if err != nil {
		return nil, err
	}
	// The keys sign the token, so they must not expire just after it is handed out.
	file := loginFile{path: path, command: loginCommand("aws login", p.name), margin: 5 * time.Minute}
	name := fmt.Sprintf("the login of %s (profile %q)", who, p.name)
	return loginMethod(name, accountOf(who), func(ctx context.Context) (keys, error) {
		s.implyPartitionOf(who)
		login, err := currentLogin(ctx, s, file, func(ctx context.Context, login savedConsoleLogin) error {
			return s.renewConsoleLogin(ctx, file, login, s.loginRegion(p, login))
		})
		if err != nil && time.Until(login.expiry()) < time.Minute {
			return keys{}, err
		}
		k, err := login.AccessToken.validate(file.path)
		if err != nil {
			return keys{}, file.loginRequired("%w", err)
		}
		return k, nil
	}), nil
}

// loginRegion returns the region that issued a login, which is the only one that renews it. The AWS CLI records that
// region only in the ID token's issuer, https://REGION.signin.aws.amazon.com/signin, and sometimes in the profile.
func (s *session) loginRegion(p profile, login savedConsoleLogin) string {
	var claims jwt.RegisteredClaims
	source.ReadClaims(login.IDToken, &claims)
	issuer, _, _ := strings.Cut(strings.TrimPrefix(claims.Issuer, "https://"), ".")
	for _, text := range []string{
		login.SignInRegion, issuer, p.settings["region"], source.Variable("AWS_REGION", "AWS_DEFAULT_REGION").Value,
	} {
		if region, _, _ := parseRegion(source.Setting{Value: text}); region != "" {
			return region
		}
	}
	return s.signingRegion()
}

// signinFunc adapts a function to logincreds.TokenAPIClient.
type signinFunc func(*signin.CreateOAuth2TokenInput, ...func(*signin.Options)) (*signin.CreateOAuth2TokenOutput, error)

func (f signinFunc) CreateOAuth2Token(
	_ context.Context, input *signin.CreateOAuth2TokenInput, options ...func(*signin.Options),
) (*signin.CreateOAuth2TokenOutput, error) {
	return f(input, options...)
}

func (s *session) renewConsoleLogin(ctx context.Context, file loginFile, login savedConsoleLogin, region string) error {
	// The SDK panics on a key that is not PEM.
	if block, _ := pem.Decode([]byte(login.DPoPKey)); block == nil {
		return file.loginRequired("the saved login in %s is damaged", file.path)
	}
	var requestErr error
	provider := awssdk.NewCredentialsCache(logincreds.New(signinFunc(func(
		input *signin.CreateOAuth2TokenInput, options ...func(*signin.Options),
	) (out *signin.CreateOAuth2TokenOutput, _ error) {
		out, requestErr = s.createOAuth2Token(ctx, region, input, options)
		return out, requestErr
	}), file.path))
	// The request itself obeys ctx. Waiting for the SDK to return keeps the lock until the file is written.
	wait := context.WithoutCancel(ctx)
	got, err := provider.Retrieve(wait)
	if err == nil && got.AccessKeyID == login.AccessToken.ID {
		// The SDK renews keys that have not expired yet only after they are invalidated.
		provider.InvalidateCredentials(got)
		got, err = provider.Retrieve(wait)
	}
	if err == nil && got.AccessKeyID != login.AccessToken.ID && login.SignInRegion == "" {
		s.saveLoginRegion(file, region)
	}
	return file.explainRenewal(cmp.Or(requestErr, err))
}

func (s *session) createOAuth2Token(
	ctx context.Context, region string, input *signin.CreateOAuth2TokenInput, options []func(*signin.Options),
) (*signin.CreateOAuth2TokenOutput, error) {
	out, err := call(ctx, s, target{signinService, region, nil}, signin.NewFromConfig,
		(*signin.Client).CreateOAuth2Token, input, options...)
	failure, answered := errors.AsType[*apiError](err)
	switch {
	case answered && isNotPermitted(failure.fromSDK):
		return nil, credential.Errorf(credential.Denied, "this identity may not renew its login").
			WithHint("allow signin:CreateOAuth2Token to this identity")
	case err == nil && (out.TokenOutput == nil || out.TokenOutput.AccessToken == nil):
		return nil, credential.Errorf(credential.Unavailable, "%s answered without credentials", signinService.title)
	}
	return &out, err
}

func isNotPermitted(err error) bool {
	denied, ok := errors.AsType[*types.AccessDeniedException](err)
	return ok && denied.Error_ == types.OAuth2ErrorCodeInsufficientPermissions
}

// saveLoginRegion records the region for the next renewal, because the SDK drops the ID token when it saves a login.
func (s *session) saveLoginRegion(file loginFile, region string) {
	var fields map[string]json.RawMessage
	data, _ := host.ReadText(file.path, maxTokenFileSize)
	if json.Unmarshal(data, &fields) != nil || fields == nil {
		return
	}
	fields["signInRegion"], _ = json.Marshal(region)
	data, _ = json.Marshal(fields)
	if err := host.WritePrivate(file.path, data); err != nil {
		s.Logger.Debug("the login's region was not saved", "reason", err)
	}
}
