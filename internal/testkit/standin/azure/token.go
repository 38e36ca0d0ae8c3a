package azure

import (
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const keyID = "stand-in"

// Entra writes aud as a string, and MSAL reads nothing else.
func init() { jwt.MarshalSingleStringAsArray = false }

// Claims are an access token's.
type Claims struct {
	jwt.RegisteredClaims
	Name   string `json:"preferred_username"`
	Tenant string `json:"tid"`
	// Serial is TokenID(Name, n) in the user's nth token.
	Serial string `json:"uti"`
	Epoch  int    `json:"epoch"`

	ObjectID string `json:"oid"`
	Client   string `json:"appid,omitempty"`
	// UPN and Scope are in a person's token alone.
	UPN   string `json:"upn,omitempty"`
	Scope string `json:"scp,omitempty"`
	// Elsewhere and Sources take the place of Groups when there are too many.
	Groups    []string                     `json:"groups,omitempty"`
	Elsewhere map[string]string            `json:"_claim_names,omitempty"`
	Sources   map[string]map[string]string `json:"_claim_sources,omitempty"`
}

// ObjectID returns the ID that roles are assigned to.
func ObjectID(user string) string { return ClientID("object of " + user) }

// Group is the one that every user is in.
const Group = "55555555-aaaa-5555-5555-555555555555"

// TokenID names the nth access token that user gets, counted from 1.
func TokenID(user string, n int) string { return fmt.Sprintf("%s-%d", user, n) }

func (c *Cloud) issuer(tenant string) string { return c.Entra.URL + "/" + tenant + "/v2.0" }

func sign(claims jwt.Claims, key *rsa.PrivateKey) string {
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, claims)
	token.Header["kid"] = keyID
	return must(token.SignedString(key))
}

func verify(token string, claims jwt.Claims, key *rsa.PublicKey, options ...jwt.ParserOption) error {
	_, err := jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return key, nil },
		append(options, jwt.WithExpirationRequired(), jwt.WithValidMethods([]string{"RS256", "PS256"}))...)
	return err
}

func (c *Cloud) claims(u *user, tenant, audience string) Claims {
	return Claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer: c.issuer(tenant), Subject: ClientID(u.name), Audience: jwt.ClaimStrings{audience},
			IssuedAt: jwt.NewNumericDate(time.Now()), ExpiresAt: jwt.NewNumericDate(time.Now().Add(c.lifetime)),
		},
		Name: u.name, Tenant: tenant, ObjectID: ObjectID(u.name),
	}
}

// knownResource includes the two that the azurerm provider asks for: Resource Manager by its address, and Graph.
func knownResource(resource string) bool {
	return slices.Contains([]string{
		ServerID, OwnServerID, armAudience, "https://management.azure.com", "https://graph.microsoft.com",
	}, resource)
}

// accessToken is a person's if a public client asks for it, and otherwise that of the user's application.
func (c *Cloud) accessToken(u *user, tenant, resource, publicClient string) (token string, expiry time.Time) {
	u.issued++
	claims := c.claims(u, tenant, resource)
	claims.Serial, claims.Epoch = TokenID(u.name, u.issued), c.epoch
	claims.Client, claims.Groups = ClientID(u.name), []string{Group}
	if publicClient != "" {
		claims.Client, claims.UPN, claims.Scope = publicClient, u.name+"@example.org", "user_impersonation"
	}
	if u.manyGroups {
		claims.Groups, claims.Elsewhere = nil, map[string]string{"groups": "src1"}
		claims.Sources = map[string]map[string]string{"src1": {"endpoint": c.Entra.URL + "/getMemberObjects"}}
	}
	if resource == armAudience {
		claims.Epoch = c.armEpoch
	}
	return c.remember(sign(claims, entraKey())), claims.ExpiresAt.Time
}

// Inspect verifies a token for any one of the audiences.
func Inspect(token string, audiences ...string) (claims Claims, err error) {
	err = verify(token, &claims, &entraKey().PublicKey, jwt.WithAudience(audiences...))
	return claims, err
}

// Identify returns the user's name.
func (c *Cloud) Identify(_ string, cred credential.Credential) (string, error) {
	defer c.lock()()
	claims, err := Inspect(cred.Token, ServerID)
	if err == nil && (claims.Epoch != c.epoch || claims.Issuer != c.issuer(Tenant)) {
		err = errors.New("the token is revoked, or is another tenant's")
	}
	return claims.Name, err
}

// ClusterOptions configure the API server's JWT authenticator, which fetches Entra's keys itself.
func (c *Cloud) ClusterOptions(string) testkit.ClusterOptions { return c.RejectingOptions() }

// RejectingOptions are ClusterOptions for a cluster that rejects the tokens with these TokenIDs.
func (c *Cloud) RejectingOptions(tokenIDs ...string) testkit.ClusterOptions {
	rule := "!(string(claims.uti) in " + testkit.JSON(append(tokenIDs, "")) + ")"
	// AKS fetches the groups that a token leaves out for a person only.
	rule += " && (!has(claims._claim_names) || has(claims.upn))"
	return testkit.ClusterOptions{AuthenticationConfig: fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: %q, audiences: [%q], certificateAuthority: %s}
  claimValidationRules: [{expression: %s, message: the token is rejected}]
  claimMappings: {username: {claim: preferred_username, prefix: ""}}
`, c.issuer(Tenant), ServerID, testkit.JSON(string(testkit.WebCA().PEM)), testkit.JSON(rule))}
}

func serveKeys(w http.ResponseWriter, _ *http.Request) {
	testkit.WriteJSON(w, http.StatusOK, map[string][]map[string]string{"keys": {{
		"kty": "RSA", "use": "sig", "kid": keyID, "e": "AQAB", "n": base64.RawURLEncoding.EncodeToString(
			entraKey().N.Bytes()),
	}}})
}
