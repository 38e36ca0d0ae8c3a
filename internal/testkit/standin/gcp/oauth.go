package gcp

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const (
	clientID     = "764086051850.apps.googleusercontent.com"
	clientSecret = "stand-in-client-secret"
)

// Key returns user's service account key, the same each time.
func (c *Cloud) Key(user string) Object {
	defer c.lock()()
	email := Email(user)
	key, known := c.keys[email]
	if !known {
		var err error
		key, err = rsa.GenerateKey(rand.Reader, 2048)
		testkit.Must(c.t, err)
		c.keys[email] = key
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	testkit.Must(c.t, err)
	text := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	if !known {
		// One line of the private part shows up however the key is escaped.
		c.secrets = append(c.secrets, strings.Split(text, "\n")[10])
	}
	return Object{
		"type": "service_account", "project_id": Project, "client_email": email, "private_key_id": "key-of-" +
			user, "private_key": text,
		"token_uri": c.OAuth.URL + "/token", "universe_domain": "googleapis.com",
	}
}

// UserLogin returns what `gcloud auth application-default login` writes, with this cloud's token_uri.
func (c *Cloud) UserLogin(user string) Object {
	return Object{
		"type": "authorized_user", "account": "", "client_id": clientID, "client_secret": clientSecret,
		"refresh_token": c.proof("1//", user), "token_uri": c.OAuth.URL + "/token",
	}
}

func (c *Cloud) proof(prefix, user string) string {
	defer c.lock()()
	proof := c.secret(prefix)
	c.proofs[proof] = Email(user)
	return proof
}

func (c *Cloud) token(w http.ResponseWriter, r *http.Request) {
	switch r.PostFormValue("grant_type") {
	case "urn:ietf:params:oauth:grant-type:jwt-bearer":
		c.redeemAssertion(w, r.PostFormValue("assertion"))
	case "refresh_token":
		c.refresh(w, r, r.PostFormValue("client_id"), r.PostFormValue("client_secret"))
	default:
		oauthError(w, "unsupported_grant_type", "Invalid grant_type")
	}
}

func (c *Cloud) tokenInfo(w http.ResponseWriter, r *http.Request) {
	g, ok := c.live(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if !ok {
		oauthError(w, "invalid_token", "Invalid Value")
		return
	}
	info := Object{
		"scope": strings.Join(g.scopes, " "), "expires_in": strconv.Itoa(int(time.Until(g.expiry).Seconds())),
	}
	if slices.Contains(g.scopes, scopeEmail) {
		info["email"] = g.principal
	}
	testkit.WriteJSON(w, http.StatusOK, info)
}

// userInfo is how the google provider learns its own identity.
func (c *Cloud) userInfo(w http.ResponseWriter, r *http.Request) {
	g, ok := c.live(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if !ok || !slices.Contains(g.scopes, scopeEmail) {
		testkit.WriteJSON(w, http.StatusUnauthorized, Object{"error": "invalid_request"})
		return
	}
	testkit.WriteJSON(w, http.StatusOK, Object{"email": g.principal, "email_verified": true})
}

func (c *Cloud) redeemAssertion(w http.ResponseWriter, assertion string) {
	c.secrets = append(c.secrets, assertion)
	var claims struct {
		jwt.RegisteredClaims
		Scope string `json:"scope"`
	}
	_, err := jwt.ParseWithClaims(assertion, &claims, func(token *jwt.Token) (any, error) {
		user, _, _ := strings.Cut(claims.Issuer, "@")
		if key := c.keys[claims.Issuer]; key != nil && token.Header["kid"] == "key-of-"+user {
			return key.Public(), nil
		}
		return nil, errors.New("no such key")
	}, jwt.WithValidMethods([]string{"RS256"}), jwt.WithAudience(c.OAuth.URL+"/token",
		"https://oauth2.googleapis.com/token"), jwt.WithExpirationRequired(), jwt.WithIssuedAt())
	switch {
	case err != nil:
		oauthError(w, "invalid_grant", "Invalid JWT Signature.")
	case claims.IssuedAt == nil || claims.ExpiresAt.Sub(claims.IssuedAt.Time) > 65*time.Minute:
		oauthError(w, "invalid_grant", "Invalid JWT: Token must be a short-lived token (60 minutes).")
	case c.refused[claims.Issuer]:
		oauthError(w, "invalid_grant", "Invalid grant: account not found")
	default:
		c.grantScopes(w, claims.Issuer, strings.Fields(claims.Scope))
	}
}

func (c *Cloud) refresh(w http.ResponseWriter, r *http.Request, id, secret string) {
	owner := c.proofs[r.PostFormValue("refresh_token")]
	switch {
	case id != clientID || secret != clientSecret:
		oauthError(w, "invalid_client", "The OAuth client was not found.")
	case owner == "" || c.refused[owner] || r.PostFormValue("grant_type") != "refresh_token":
		oauthError(w, "invalid_grant", "Token has been expired or revoked.")
	case c.restricted[owner]:
		oauthError(w, "access_denied", "Account restricted")
	default:
		c.grantScopes(w, owner, bothScopes)
	}
}

func (c *Cloud) grantScopes(w http.ResponseWriter, principal string, scopes []string) {
	if !validScopes(scopes) {
		oauthError(w, "invalid_scope", "Invalid OAuth scope or ID token audience provided.")
		return
	}
	testkit.WriteJSON(w, http.StatusOK, Object{
		"access_token": c.issue(principal, scopes,
			c.lifetime), "expires_in": int(c.lifetime.Seconds()), "token_type": "Bearer",
	})
}

func validScopes(scopes []string) bool {
	for _, scope := range scopes {
		if scope != scopeCloudPlatform && scope != scopeEmail {
			return false
		}
	}
	return len(scopes) > 0
}

func oauthError(w http.ResponseWriter, code, description string) {
	testkit.WriteJSON(w, http.StatusBadRequest, Object{"error": code, "error_description": description})
}
