package auth

import (
	"context"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// principalTimeout is short because an error message waits for the name, and is clear enough without it.
const principalTimeout = 5 * time.Second

// NamedIn returns the subject of a client certificate or a JWT, unverified, or "".
func NamedIn(cred credential.Credential) string {
	if leaf, err := kubeconfig.ParseKeyPair(cred.ClientCertificate, cred.ClientKey); err == nil {
		return leaf.Subject.CommonName
	}
	claims := jwt.MapClaims{}
	source.ReadClaims(cred.Token, claims)
	subject, _ := claims.GetSubject()
	return subject
}

// principal names a credential's owner, for a message. It never prompts, and may return "".
func principal(
	ctx context.Context, ask func(context.Context, question) (answer, error), cred credential.Credential,
) string {
	ctx, cancel := callctx.WithTimeout(credential.WithTerminal(ctx, nil), principalTimeout)
	defer cancel()
	a, _ := ask(ctx, question{Kind: askIdentity, Credential: cred})
	return redact.String(strings.Trim(a.Identity.Principal+"; "+a.Identity.Flaw, "; "))
}
