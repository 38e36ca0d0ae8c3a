package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/source"
)

// Identity says who asks which cluster, for a cache key. It holds secrets.
//
// A plugin's settings do not say who is logged in, so the plugin is run. Its token changes often, so the key holds
// the token's subject if that can be read, and otherwise the whole credential. The subject is not verified until the
// cluster has accepted the token: see TokenDigest.
func (s *Session) Identity(ctx context.Context) ([]string, error) {
	if err := s.login(ctx); err != nil {
		return nil, err
	}
	token, user := s.cred.Token, s.entries.user
	if s.plugin != nil {
		token = s.plugin.id + " " + Subject(token)
	}
	return []string{
		s.cluster.Server, string(s.cluster.CertificateAuthority), s.cluster.TLSServerName, s.cluster.ProxyURL,
		token, s.basic, string(s.cred.ClientCertificate), string(s.cred.ClientKey),
		fmt.Sprintf("%q %q %q %q", user.Impersonate, user.ImpersonateUID, user.ImpersonateGroups,
			user.ImpersonateUserExtra),
	}, nil
}

// TokenDigest is a digest of the token that Identity was taken from. It proves that
// identity only once the cluster has accepted a request with the same TokenDigest.
func (s *Session) TokenDigest() []byte {
	sum := sha256.Sum256([]byte(s.cred.Token))
	return sum[:]
}

// IdentifiesCaller reports whether Identity tells callers apart. Behind `kubectl proxy` it does not.
func (s *Session) IdentifiesCaller() bool { return !s.anonymous() }

// Subject returns whom a token names, the same after each renewal, or the whole token if that cannot be read.
func Subject(token string) string {
	if accessKey, _, ok := strings.Cut(kubeconfig.EKSParameter(token, "X-Amz-Credential"), "/"); ok {
		return "aws " + accessKey
	}
	var claims rawClaims
	if !source.ReadClaims(token, &claims) || claims.all["iss"] == nil || claims.all["sub"] == nil {
		return "token " + token
	}
	// A cluster may take the user from any claim, so only the claims that change on renewal are left out.
	for _, name := range []string{
		"exp", "iat", "nbf", "jti", "nonce", "auth_time", "at_hash", "c_hash", "s_hash", "sid", "aio", "rh", "uti",
	} {
		delete(claims.all, name)
	}
	return fmt.Sprintf("jwt %q", claims.all)
}

// rawClaims keeps each claim as it was written, since two large numbers can be one float.
type rawClaims struct {
	jwt.RegisteredClaims
	all map[string]json.RawMessage
}

func (c *rawClaims) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &c.all) }
