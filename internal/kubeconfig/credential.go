package kubeconfig

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// CheckCredential makes a credential of a token, a PEM certificate and key, or both. Its Expiry is the earlier of the
// two. If only one of them has expired, that one is left out. With neither, the error is NotReady.
func CheckCredential(token string, certificate, key []byte) (credential.Credential, error) {
	token = strings.TrimSpace(token)
	if err := CheckToken(token); err != nil {
		return credential.Credential{}, err
	}
	var cred credential.Credential
	expired := CheckExpiry("token", TokenExpiry(token))
	if expired == nil {
		cred.Token, cred.Expiry = token, TokenExpiry(token)
	}
	if len(bytes.TrimSpace(certificate))+len(bytes.TrimSpace(key)) > 0 {
		leaf, err := ParseKeyPair(certificate, key)
		if err != nil {
			return credential.Credential{}, err
		}
		if expired = CheckExpiry("client certificate", leaf.NotAfter); expired == nil {
			// The first key is the one that matched. A bundle may also hold its CA's key.
			own, _ := pem.Decode(pemBlocks(key, "PRIVATE KEY"))
			cred.ClientCertificate, cred.ClientKey = pemBlocks(certificate, "CERTIFICATE"), pem.EncodeToMemory(own)
			if cred.Expiry.IsZero() || leaf.NotAfter.Before(cred.Expiry) {
				cred.Expiry = leaf.NotAfter
			}
		}
	}
	switch {
	case cred.Token != "" || cred.ClientKey != nil:
		return cred, nil
	case expired != nil:
		return credential.Credential{}, expired
	}
	return credential.Credential{},
		credential.Errorf(credential.NotReady, "it holds no token and no client certificate yet").
			WithHint("try again later, or run `kubetoken wait` with the same flags")
}

// CheckToken accepts an empty token. Any other token is redacted from later messages.
func CheckToken(token string) error {
	if token == "" {
		return nil
	}
	if redact.Add(token); !source.IsToken(token) {
		return malformed("the token holds a space, a line break or another character that no token has")
	}
	return nil
}

// ParseKeyPair returns a PEM certificate if key is its own, and otherwise says what is wrong without quoting either.
func ParseKeyPair(certificate, key []byte) (*x509.Certificate, error) {
	certificate, key = pemBlocks(certificate, "CERTIFICATE"), pemBlocks(key, "PRIVATE KEY")
	block, _ := pem.Decode(certificate)
	if block == nil {
		return nil, malformed("the client certificate is missing or is not PEM")
	}
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, malformed("the client certificate is damaged")
	}
	if len(key) == 0 {
		return nil, malformed("the client key is missing or is not PEM")
	}
	if bytes.Contains(key, []byte("ENCRYPTED PRIVATE")) || bytes.Contains(key, []byte(",ENCRYPTED")) {
		return nil, malformed("the client key is encrypted, and no Kubernetes client can use that")
	}
	if _, err := tls.X509KeyPair(certificate, key); err != nil {
		if strings.Contains(err.Error(), "does not match") {
			return nil, malformed("the client key does not match the client certificate")
		}
		return nil, malformed("the client key is damaged or of an unknown type")
	}
	return leaf, nil
}

// CheckExpiry is NoCredentials for a time that has passed, and nil for the zero time.
func CheckExpiry(what string, expiry time.Time) error {
	if expiry.IsZero() || time.Now().Before(expiry) {
		return nil
	}
	return credential.Errorf(credential.NoCredentials, "the %s expired at %s", what, expiry.UTC().Format(time.RFC3339)).
		WithHint("renew it where it was issued, or correct this machine's clock")
}

// pemBlocks returns the blocks whose type ends in suffix, encoded again.
func pemBlocks(data []byte, suffix string) []byte {
	var kept []byte
	for block, rest := pem.Decode(host.CleanText(data)); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, suffix) {
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	return kept
}
