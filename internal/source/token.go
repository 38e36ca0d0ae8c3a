package source

import (
	"errors"
	"fmt"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// IsToken reports whether text can be a bearer token: visible ASCII, which any HTTP header carries unchanged.
func IsToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// OversizeNote returns the end of the message about a refused token that is longer than aws-iam-authenticator's
// verifier accepts. It returns "" for any other token. kubetoken does not enforce that limit, because a cluster may
// raise it.
func OversizeNote(token string) string {
	const limit = 4096
	if len(token) <= limit || !strings.HasPrefix(token, "k8s-aws-v1.") {
		return ""
	}
	return fmt.Sprintf("; the token is %d bytes, and the cluster may accept only %d, "+
		"so try a session with fewer tags and a smaller session policy", len(token), limit)
}

// ReadClaims fills claims from a JWT, and reports whether token is one. Nothing is verified.
func ReadClaims(token string, claims jwt.Claims) bool {
	_, _, err := jwt.NewParser(jwt.WithPaddingAllowed()).ParseUnverified(token, claims)
	// An algorithm that the library does not know leaves the claims readable.
	return err == nil || errors.Is(err, jwt.ErrTokenUnverifiable)
}
