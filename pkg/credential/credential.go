// Package credential defines what every kubetoken source returns: a credential,
// the place where it is accepted, and errors sorted by what to do about them.
package credential

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"
)

// Source gives access to one cluster as one identity.
type Source interface {
	// Credential returns a credential that is valid now.
	Credential(ctx context.Context) (Credential, error)
	// Cluster says where the cluster is. The error's kind is NotFound only when
	// the cluster's owner says that it does not exist.
	Cluster(ctx context.Context) (Cluster, error)
}

// Credential holds a bearer token, a client certificate with its key, or both.
// It prints as redacted under fmt and slog; encoding/json sees all of it.
type Credential struct {
	Token string
	// ClientCertificate and ClientKey are PEM.
	ClientCertificate []byte
	ClientKey         []byte
	// Expiry is the earliest real limit, with no safety margin taken off.
	// It is zero when the credential states none.
	Expiry time.Time
}

// String describes the credential without revealing it.
func (c Credential) String() string {
	if c.Expiry.IsZero() {
		return "credential(redacted)"
	}
	return "credential(redacted, expires " + c.Expiry.UTC().Format(time.RFC3339) + ")"
}

// Format keeps every fmt verb, %#v included, from reaching the fields.
func (c Credential) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, c.String()) }

// LogValue keeps slog handlers from reaching the fields.
func (c Credential) LogValue() slog.Value { return slog.StringValue(c.String()) }

// Cluster is how to reach and verify an API server.
type Cluster struct {
	// Server is an https URL, which may have a path.
	Server string
	// CertificateAuthority is a PEM bundle. Empty means the system's roots.
	CertificateAuthority []byte
	// TLSServerName, if set, is verified in place of Server's host.
	TLSServerName string
	// ProxyURL, if set, is used in place of the proxy variables.
	ProxyURL string
	// InsecureSkipTLSVerify is set only when the user asked for it.
	InsecureSkipTLSVerify bool
}
