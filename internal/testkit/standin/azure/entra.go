package azure

import (
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// refusal is an OAuth error with Entra's code.
type refusal struct {
	oauth   string
	code    int
	message string
}

func (r *refusal) description() string {
	return fmt.Sprintf("AADSTS%d: %s Trace ID: 0 Correlation ID: 0 Timestamp: %s", r.code, r.message,
		time.Now().UTC().Format(time.DateTime))
}

func (r *refusal) write(w http.ResponseWriter) {
	status := http.StatusBadRequest
	if r.oauth == "invalid_client" {
		status = http.StatusUnauthorized
	}
	testkit.WriteJSON(w, status, map[string]string{"error": r.oauth, "error_description": r.description()})
}

type tokenAnswer struct {
	TokenType    string `json:"token_type"`
	AccessToken  string `json:"access_token"`
	ExpiresIn    int    `json:"expires_in"`
	RefreshToken string `json:"refresh_token,omitempty"`
	IDToken      string `json:"id_token,omitempty"`
	ClientInfo   string `json:"client_info,omitempty"`
	Scope        string `json:"scope,omitempty"`
	// Family is set for Microsoft's clients that share refresh tokens, which MSAL then files apart.
	Family string `json:"foci,omitempty"`
}

func (c *Cloud) entraRoutes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /{tenant}/v2.0/.well-known/openid-configuration": serveConfiguration,
		"GET /{tenant}/discovery/v2.0/keys":                   serveKeys,
		"POST /{tenant}/oauth2/v2.0/token":                    c.serveToken,
		"POST /{tenant}/oauth2/v2.0/devicecode":               c.serveDeviceCode,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if !slices.Contains([]string{Tenant, OtherTenant, "organizations"}, r.PathValue("tenant")) {
				(&refusal{"invalid_tenant", 90002, "No such tenant."}).write(w)
				return
			}
			_ = r.ParseForm()
			defer c.lock()()
			handler(w, r)
		})
	}
	return mux
}

func serveConfiguration(w http.ResponseWriter, r *http.Request) {
	// Behind a test's proxy, the host is Entra's real name.
	base := "https://" + r.Host + "/" + r.PathValue("tenant")
	testkit.WriteJSON(w, http.StatusOK, map[string]string{
		"issuer": base + "/v2.0", "jwks_uri": base + "/discovery/v2.0/keys",
		"authorization_endpoint": base + "/oauth2/v2.0/authorize", "token_endpoint": base + "/oauth2/v2.0/token",
	})
}

func (c *Cloud) serveToken(w http.ResponseWriter, r *http.Request) {
	redeem := c.redeemGrant
	if r.PostFormValue("grant_type") == "client_credentials" {
		redeem = c.redeemClient
	}
	if answer, refused := redeem(r); refused != nil {
		refused.write(w)
	} else {
		testkit.WriteJSON(w, http.StatusOK, answer)
	}
}

// resourceOf returns the one resource that a scope list asks for.
func resourceOf(scope string) (string, *refusal) {
	scopes := slices.DeleteFunc(strings.Fields(scope), func(s string) bool {
		return s == "openid" || s == "profile" || s == "offline_access"
	})
	if len(scopes) != 1 || !strings.HasSuffix(scopes[0], "/.default") {
		return "", &refusal{"invalid_scope", 1002012, "The scope must be one resource with /.default."}
	}
	resource := strings.TrimSuffix(scopes[0], "/.default")
	if !knownResource(resource) {
		return "", &refusal{"invalid_resource", 500011, "The tenant has no resource named " + resource + "."}
	}
	return resource, nil
}

func (c *Cloud) answer(u *user, tenant, scope, publicClient string) (tokenAnswer, *refusal) {
	resource, refused := resourceOf(scope)
	if refused != nil {
		return tokenAnswer{}, refused
	}
	if u.refused {
		return tokenAnswer{}, &refusal{"unauthorized_client", 7000112, "The identity is disabled."}
	}
	if u.homeOnly && tenant != Tenant {
		return tokenAnswer{}, &refusal{"unauthorized_client", 700016, "The tenant has no such application."}
	}
	token, _ := c.accessToken(u, tenant, resource, publicClient)
	return tokenAnswer{TokenType: "Bearer", AccessToken: token, ExpiresIn: int(c.lifetime.Seconds())}, nil
}

func (c *Cloud) redeemClient(r *http.Request) (tokenAnswer, *refusal) {
	// An application's URI serves as its ID.
	client := strings.TrimPrefix(r.PostFormValue("client_id"), "api://")
	u := c.findUser(func(u *user) bool { return strings.EqualFold(ClientID(u.name), client) })
	if u == nil || r.PathValue("tenant") == "organizations" {
		return tokenAnswer{}, &refusal{"unauthorized_client", 700016, "The tenant has no such application."}
	}
	if r.PostFormValue("client_assertion_type") == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" {
		if refused := c.checkAssertion(u, r.PostFormValue("client_assertion"), c.Entra.URL+r.URL.Path); refused != nil {
			return tokenAnswer{}, refused
		}
	} else if r.PostFormValue("client_secret") != u.secret {
		return tokenAnswer{}, &refusal{"invalid_client", 7000215, "The client secret is wrong."}
	}
	return c.answer(u, r.PathValue("tenant"), r.PostFormValue("scope"), "")
}

func (c *Cloud) checkAssertion(u *user, assertion, endpoint string) *refusal {
	var claims jwt.RegisteredClaims
	token, _, err := jwt.NewParser().ParseUnverified(assertion, &claims)
	switch {
	case err != nil:
		return &refusal{"invalid_request", 50027, "The assertion is not a JWT."}
	case claims.ExpiresAt == nil || claims.ExpiresAt.Before(time.Now().Add(c.assertionAge)):
		return &refusal{"invalid_client", 700024, "The assertion has expired."}
	case claims.Issuer == federationIssuer:
		if verify(assertion, &claims, &federationKey().PublicKey, jwt.WithAudience(exchangeAudience),
			jwt.WithSubject(u.name)) != nil {
			return &refusal{"invalid_client", 700213, "No federated credential matches the assertion."}
		}
		return nil
	case u.certificate != nil:
		thumbprint := sha256.Sum256(u.certificate.Raw)
		key, _ := u.certificate.PublicKey.(*rsa.PublicKey)
		id := ClientID(u.name)
		if token.Header["x5t#S256"] == base64.StdEncoding.EncodeToString(thumbprint[:]) &&
			verify(assertion, &claims, key, jwt.WithAudience(endpoint), jwt.WithIssuer(id),
				jwt.WithSubject(id)) == nil {
			return nil
		}
	}
	return &refusal{"invalid_client", 700027, "The application has no certificate that signed the assertion."}
}
