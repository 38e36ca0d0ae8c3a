package aws

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// LoginSession is the login_session of a profile that ConsoleLogin serves.
const LoginSession = "arn:aws:iam::" + Account + ":user/console"

// LoginRegion is where ConsoleLogin logs in. No other region's public host renews the login.
const LoginRegion = "us-east-2"

// SignInHost is a region's public host.
func SignInHost(region string) string { return region + ".signin.aws.amazon.com" }

// ConsoleLogin saves what `aws login` would, and returns the file's name under Home.
func (c *Cloud) ConsoleLogin(s *testkit.Sandbox, user string, life time.Duration) string {
	defer c.lock()()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		panic(err)
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		panic(err)
	}
	idToken, err := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.RegisteredClaims{
		Issuer: "https://" + SignInHost(LoginRegion) + "/signin", Subject: LoginSession,
	}).SignedString(key)
	if err != nil {
		panic(err)
	}
	p := c.newUser(user, c.newSessionKeys(life))
	name := ".aws/login/cache/" + hash([]byte(LoginSession)) + ".json"
	s.Write(name, testkit.JSON(map[string]any{
		"accessToken": map[string]string{
			"accessKeyId": p.ID, "secretAccessKey": p.Secret, "sessionToken": p.Token, "accountId": Account,
			"expiresAt": timestamp(p.Expiry),
		},
		"tokenType": "aws_sigv4", "clientId": clientID, "idToken": idToken,
		"refreshToken": c.newBearer(bearer{use: signinRefresh, user: user, key: &key.PublicKey}, 12*time.Hour),
		"dpopKey":      string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})),
	}))
	return name
}

func (c *Cloud) createOAuth2Token(w http.ResponseWriter, r *http.Request) {
	c.calls["CreateOAuth2Token"]++
	if !strings.HasPrefix(r.Host, "127.0.0.1:") && r.Host != SignInHost(LoginRegion) {
		writeJSONError(w, &fault{http.StatusBadRequest, "ValidationException", "the grant is not known here"})
		return
	}
	token := c.redeem(r, signinRefresh)
	reason := ""
	switch {
	case token == nil || !provesKey(r, token.key):
		reason = "TOKEN_EXPIRED"
	case c.refused[token.user]:
		reason = "INSUFFICIENT_PERMISSIONS"
	}
	if reason != "" {
		w.Header().Set("X-Amzn-Errortype", "AccessDeniedException")
		testkit.WriteJSON(w, http.StatusForbidden, map[string]string{
			"error": reason, "message": "the token was refused",
		})
		return
	}
	p := c.newUser(token.user, c.newSessionKeys(15*time.Minute))
	testkit.WriteJSON(w, http.StatusOK, map[string]any{
		"accessToken": map[string]string{"accessKeyId": p.ID, "secretAccessKey": p.Secret, "sessionToken": p.Token},
		"tokenType":   "aws_sigv4", "expiresIn": 900, "refreshToken": c.newBearer(*token, 12*time.Hour),
	})
}

// provesKey checks a DPoP proof (RFC 9449).
func provesKey(r *http.Request, key *ecdsa.PublicKey) bool {
	claims := jwt.MapClaims{}
	proof, err := jwt.ParseWithClaims(r.Header.Get("DPoP"), claims, func(*jwt.Token) (any, error) {
		return key, nil
	}, jwt.WithValidMethods([]string{"ES256"}))
	point, pointErr := key.Bytes()
	if err != nil || pointErr != nil {
		return false
	}
	jwk, _ := proof.Header["jwk"].(map[string]any)
	// The SDK for Go leaves out a coordinate's leading zeros, and the AWS CLI keeps them.
	is := func(name string, coordinate []byte) bool {
		text, _ := jwk[name].(string)
		sent, _ := base64.RawURLEncoding.DecodeString(text)
		return bytes.Equal(bytes.TrimLeft(sent, "\x00"), bytes.TrimLeft(coordinate, "\x00"))
	}
	return proof.Header["typ"] == "dpop+jwt" && is("x", point[1:33]) && is("y", point[33:]) &&
		claims["htm"] == r.Method && claims["htu"] == "https://"+r.Host+r.URL.Path && claims["jti"] != nil &&
		claims["iat"] != nil
}
