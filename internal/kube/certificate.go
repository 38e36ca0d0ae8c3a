package kube

import (
	"crypto/x509"
	"errors"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// ExplainCertificate names the setting to check when an API server's certificate was not accepted.
// It returns any other error unchanged.
func ExplainCertificate(err error) error {
	failure := &credential.Error{Kind: credential.KindOf(err), Err: err}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return failure.WithHint("the cluster's CA (certificate-authority-data in a kubeconfig) did not sign this " +
			"server's certificate; if the cluster was recreated, get its new CA, and otherwise check for a TLS proxy")
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return failure.WithHint(
			"use a name from the server's certificate as the kubeconfig's server or tls-server-name",
		)
	}
	return err
}
