package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"sigs.k8s.io/aws-iam-authenticator/pkg/token"
)

// login returns a cluster token for the provider block's identity. It chooses the identity by the real provider's
// rules, with the cloud's SDK, and shares no code with kubetoken.
func (p *provider) login(ctx context.Context, arguments object) (string, error) {
	switch p.name {
	case "aws":
		return p.loginToAWS(ctx, text(arguments, "name"))
	case "azurerm":
		return loginToAzure(ctx)
	}
	accessToken, err := p.loginToGoogle(ctx)
	if err != nil {
		return "", err
	}
	return impersonate(ctx, accessToken, text(arguments, "target_service_account"))
}

// loginToAWS prefers the block's keys, then the block's profile, and then the SDK's default chain.
func (p *provider) loginToAWS(ctx context.Context, cluster string) (string, error) {
	options := []func(*config.LoadOptions) error{config.WithSharedConfigProfile(text(p.settings, "profile"))}
	if key := text(p.settings, "access_key"); key != "" {
		options = append(options, config.WithCredentialsProvider(
			credentials.NewStaticCredentialsProvider(key, text(p.settings, "secret_key"), text(p.settings, "token"))))
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return "", err
	}
	for _, role := range blocks(p.settings, "assume_role") {
		if text(role, "role_arn") == "" {
			continue
		}
		cfg.Credentials = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), text(role, "role_arn"),
			func(o *stscreds.AssumeRoleOptions) {
				if id := text(role, "external_id"); id != "" {
					o.ExternalID = &id
				}
			})
	}
	generator, err := token.NewGenerator(false, false)
	if err != nil {
		return "", err
	}
	// A cluster accepts only a token that names STS's public host. Signing sends no request.
	signed, err := generator.GetWithSTS(cluster, sts.NewFromConfig(cfg, func(o *sts.Options) { o.BaseEndpoint = nil }))
	return signed.Token, err
}

// loginToAzure prefers the ARM_* variables to the Azure CLI. Like azurerm, it ignores the AZURE_* variables.
func loginToAzure(ctx context.Context) (string, error) {
	var (
		credential azcore.TokenCredential
		err        error
	)
	if secret := os.Getenv("ARM_CLIENT_SECRET"); secret != "" {
		credential, err = azidentity.NewClientSecretCredential(os.Getenv("ARM_TENANT_ID"), os.Getenv("ARM_CLIENT_ID"),
			secret, &azidentity.ClientSecretCredentialOptions{DisableInstanceDiscovery: true})
	} else {
		credential, err = azidentity.NewAzureCLICredential(nil)
	}
	if err != nil {
		return "", err
	}
	const aksScope = "6dae42f8-4368-4678-94ff-3960e28e3630/.default"
	issued, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{aksScope}})
	return issued.Token, err
}

const googleScopes = "https://www.googleapis.com/auth/cloud-platform https://www.googleapis.com/auth/userinfo.email"

// loginToGoogle reads the variables only if the block has neither an access token nor credentials.
func (p *provider) loginToGoogle(ctx context.Context) (string, error) {
	accessToken, key := text(p.settings, "access_token"), text(p.settings, "credentials")
	if accessToken == "" && key == "" {
		accessToken, key = os.Getenv("GOOGLE_OAUTH_ACCESS_TOKEN"), os.Getenv("GOOGLE_CREDENTIALS")
	}
	if accessToken == "" {
		key = cmp.Or(key, os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"))
		content, err := os.ReadFile(key)
		if err != nil {
			content = []byte(key)
		}
		account, err := google.JWTConfigFromJSON(content, strings.Fields(googleScopes)...)
		if err != nil {
			return "", err
		}
		issued, err := account.TokenSource(ctx).Token()
		if err != nil {
			return "", err
		}
		accessToken = issued.AccessToken
	}
	return impersonate(ctx, accessToken,
		cmp.Or(text(p.settings, "impersonate_service_account"), os.Getenv("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT")))
}

// impersonate returns the same token if there is no account.
func impersonate(ctx context.Context, accessToken, account string) (string, error) {
	if account == "" {
		return accessToken, nil
	}
	var answer struct{ AccessToken string }
	err := post(
		oauth2.NewClient(ctx, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: accessToken})),
		os.Getenv(
			"GOOGLE_IAM_CREDENTIALS_CUSTOM_ENDPOINT",
		)+"projects/-/serviceAccounts/"+account+":generateAccessToken",
		object{"scope": strings.Fields(googleScopes), "lifetime": "3600s"},
		&answer,
	)
	return answer.AccessToken, err
}

func post[T any](client *http.Client, url string, request object, answer *T) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	response, err := client.Post(url, "application/json", strings.NewReader(string(body)))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}
