package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const exchangeAudience = "api://AzureADTokenExchange"

// tokenService is where a CI job asks for an OIDC token.
type tokenService struct {
	name, method string
	url, bearer  source.Setting
	// query is added to the URL, which keeps any value of its own.
	query url.Values
	// hint is for a refusal.
	hint string
}

func gitHubService() tokenService {
	return tokenService{
		name: "GitHub Actions", method: http.MethodGet,
		url:    source.Variable("ARM_OIDC_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_URL"),
		bearer: source.Variable("ARM_OIDC_REQUEST_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"),
		query:  url.Values{"audience": {exchangeAudience}},
		hint:   "the job needs the permission `id-token: write`, and its request token ends with it",
	}
}

func (a *aks) gitHubLogin(f family) (*login, error) {
	service := gitHubService()
	if !service.url.Given() {
		return nil, nil
	}
	if !service.bearer.Given() {
		return nil, credential.Errorf(credential.NoCredentials, "%s is set, but no request token goes with it",
			service.url.Name).
			WithHint("pass on ACTIONS_ID_TOKEN_REQUEST_TOKEN, or set ARM_OIDC_REQUEST_TOKEN")
	}
	return a.tokenServiceLogin(f, service, service.url.Name)
}

func pipelinesBearer() source.Setting {
	return source.Variable("ARM_OIDC_REQUEST_TOKEN", "SYSTEM_ACCESSTOKEN")
}

func (a *aks) pipelinesLogin(f family) (*login, error) {
	if !f.serviceConnection.Given() {
		return nil, nil
	}
	service := tokenService{
		name: "Azure Pipelines", method: http.MethodPost,
		url: source.Variable("ARM_OIDC_REQUEST_URL", "SYSTEM_OIDCREQUESTURI"), bearer: pipelinesBearer(),
		query: url.Values{"api-version": {"7.1"}, "serviceConnectionId": {f.serviceConnection.Value}},
		hint:  "check the service connection's ID, and that a task of this job refers to the connection",
	}
	if !service.url.Given() || !service.bearer.Given() {
		return nil, credential.Errorf(credential.NoCredentials,
			"%s is set, but SYSTEM_OIDCREQUESTURI or SYSTEM_ACCESSTOKEN is not", f.serviceConnection.Name).
			WithHint("add `SYSTEM_ACCESSTOKEN: $(System.AccessToken)` to the step's env")
	}
	return a.tokenServiceLogin(f, service, f.serviceConnection.Name)
}

func (a *aks) tokenServiceLogin(f family, service tokenService, from string) (*login, error) {
	endpoint, err := web.ParseEndpoint(service.url.Name, service.url.Value)
	if err != nil {
		return nil, err
	}
	query := endpoint.Query()
	for name, values := range service.query {
		if query.Get(name) == "" {
			query[name] = values
		}
	}
	endpoint.RawQuery = query.Encode()
	return a.assertionLogin(f, appCredential{
		method: service.name + " OIDC", from: from, parts: []string{endpoint.String(), service.bearer.Value},
	},
		func(ctx context.Context) (string, error) { return service.request(ctx, endpoint) })
}

func (s tokenService) request(ctx context.Context, endpoint *url.URL) (string, error) {
	answer, err := web.Send(ctx, web.DefaultClient(), web.Request{
		Method: s.method, URL: endpoint.String(),
		Header: map[string]string{
			"Authorization": "Bearer " + s.bearer.Value, "Content-Type": "application/json",
			// Azure DevOps otherwise answers a bad token with its sign-in page.
			"X-TFS-FedAuthRedirect": "Suppress",
		},
	})
	if err != nil {
		return "", err
	}
	var body struct{ Value, OIDCToken, Message string }
	_ = json.Unmarshal(answer.Body, &body)
	switch token := cmp.Or(body.Value, body.OIDCToken); {
	case answer.Status == http.StatusOK && token != "":
		return token, nil
	case answer.Status == http.StatusUnauthorized || (answer.IsRefusal() && body.Message != ""):
		return "", credential.Errorf(credential.Denied, "%s refused to issue an OIDC token (HTTP %d)%s", s.name,
			answer.Status, detail(body.Message)).WithHint("%s", s.hint)
	}
	return "", answer.Unexpected()
}
