package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Identify asks Google only where this machine's files do not name the principal.
func (g *gke) Identify(ctx context.Context, cred credential.Credential) (id source.Identity, err error) {
	id, tokenURL := g.describeCaller()
	if len(id.Roles) > 0 {
		id.Principal = id.Roles[len(id.Roles)-1]
	}
	if cred.Token != "" && !strings.Contains(id.Principal, "@") && tokenURL != "" {
		var info tokenInfo
		if info, err = askTokenInfo(ctx, tokenURL, cred.Token); err == nil {
			id.Principal = cmp.Or(info.Email, id.Principal)
			id.Details = map[string]string{"scopes": info.Scope}
		}
	}
	if _, domain, _ := strings.Cut(id.Principal, "@"); strings.HasSuffix(domain, ".iam.gserviceaccount.com") {
		id.Account = strings.TrimSuffix(domain, ".iam.gserviceaccount.com")
	}
	return id, err
}

// describeCaller makes the same choice as caller, without the network. Principal is the identity before any
// impersonation. tokenURL is the address of Google's OAuth server, or "" if that server may not know the token.
func (g *gke) describeCaller() (id source.Identity, tokenURL string) {
	config := g.gcloudConfig()
	tokenURL = cmp.Or(source.Variable(tokenHostVariable).Value, config.property("auth", "token_host").Value,
		googleTokenURL)
	from, found := findCredentials(g.Login)
	switch token := g.givenToken(); {
	case token.Given():
		id.Origin, id.Reason = "the token in "+token.Name, token.Name+" is set"
	case g.Login == loginGcloud:
		id = g.describeGcloud(config)
	case found:
		id, tokenURL = describeOrigin(from)
	default:
		id.Origin, id.Reason = "the metadata server", "no variable or application-default login gives credentials"
	}
	id.Roles = append(id.Roles, g.chain...)
	return id, tokenURL
}

func (g *gke) describeGcloud(config *gcloudConfig) source.Identity {
	id := source.Identity{Origin: "gcloud's configuration " + config.name, Reason: "--login is gcloud"}
	account := config.account
	// Either file takes precedence over the account.
	file := cmp.Or(config.property("auth", "access_token_file"), config.property("auth", "credential_file_override"))
	switch {
	case file.Given():
		id.Origin, id.Reason = "gcloud, with the file in "+file.Name, file.Name+" is set"
	case account.Given():
		id.Origin = "gcloud's login of " + account.Value + ", in its configuration " + config.name
		id.Principal, id.Reason = account.Value, account.Name+" names it"
	}
	if len(g.chain) == 0 {
		id.Roles, _ = parseChain(config.property("auth", "impersonate_service_account"))
	}
	return id
}

func describeOrigin(from origin) (id source.Identity, tokenURL string) {
	id.Origin, id.Reason = from.String(), from.variable+" is set"
	if from.variable == "" {
		id.Reason = "it is the application-default login, and no variable gives credentials"
	}
	data, _ := from.read()
	c, err := parseCredentials(data)
	if err != nil {
		return id, ""
	}
	for {
		if c.ImpersonationURL != "" && (c.Type == typeImpersonated || c.Type == typeFederated) {
			var roles []string
			for _, delegate := range c.Delegates {
				roles = append(roles, strings.TrimPrefix(delegate, accountPrefix))
			}
			id.Roles = append(append(roles, accountIn(c.ImpersonationURL)), id.Roles...)
		}
		if c.Type != typeImpersonated {
			break
		}
		c = c.Source
	}
	switch c.Type {
	case typeServiceAccount:
		id.Origin, id.Principal = "the key of "+c.ClientEmail+" in "+id.Origin, c.ClientEmail
	case typeUser:
		id.Origin = "the login in " + id.Origin
	default:
		// The pool's rules map the subject to a principal, and only a cluster can show the result.
		id.Origin, id.Details = "the federated identity in "+id.Origin, map[string]string{"pool": c.Audience}
		return id, ""
	}
	tokenURL, _ = c.tokenEndpoint()
	return id, tokenURL
}

// tokenInfo is what Google's OAuth server says of an access token.
type tokenInfo struct {
	Scope string `json:"scope"`
	// Email is there only for a token with that scope.
	Email string `json:"email"`
}

// askTokenInfo uses the host of tokenURL, so that the request takes the same private route.
func askTokenInfo(ctx context.Context, tokenURL, token string) (tokenInfo, error) {
	endpoint, err := web.ParseEndpoint("the token endpoint", tokenURL)
	if err != nil {
		return tokenInfo{}, err
	}
	answer, err := web.Send(ctx, web.DefaultClient(), web.Request{
		Method: http.MethodPost, URL: endpoint.JoinPath("..", "tokeninfo").String(),
		Header: map[string]string{"Authorization": "Bearer " + token},
	})
	if err != nil {
		return tokenInfo{}, err
	}
	var info tokenInfo
	switch f := parseOAuthError(answer); {
	case answer.Status == http.StatusOK && json.Unmarshal(answer.Body, &info) == nil && info.Scope != "":
		return info, nil
	case f.code == "invalid_token":
		return tokenInfo{}, credential.Errorf(credential.Denied, "%s %w", endpoint.Host, errTokenRejected)
	default:
		return tokenInfo{}, f.unexpected(answer)
	}
}
