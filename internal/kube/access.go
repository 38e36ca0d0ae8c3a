package kube

import (
	"context"
	"errors"
	"net/http"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// AccessPath may be read by every authenticated user, and by no anonymous one.
const AccessPath = "/api"

// ErrRejected is in the chain of the error for an identity that the cluster does not accept.
var ErrRejected = errors.New("the cluster rejects this identity")

// IsDirect reports whether the cluster is reached without a proxy or a tunnel.
func (t Target) IsDirect() bool { return t.ProxyURL == "" && t.Dial == nil }

// Status returns the status of one GET, on a connection of its own.
func (t Target) Status(ctx context.Context, cred credential.Credential, path string) (int, error) {
	server, err := t.URL()
	if err != nil {
		return 0, err
	}
	transport, err := t.Transport(cred)
	if err != nil {
		return 0, err
	}
	defer transport.CloseIdleConnections()
	status, err := Probe(ctx, transport, server, path, cred.Token)
	if err != nil && ctx.Err() != nil {
		err = t.explainPrivate(err)
	}
	return status, ExplainCertificate(err)
}

// JudgeAccess turns the status of a GET of AccessPath into an error, or nil. It calls principal only for a refusal.
func JudgeAccess(status int, cred credential.Credential, principal func() string) error {
	switch status {
	case http.StatusOK:
		return nil
	case http.StatusUnauthorized, http.StatusForbidden:
		return credential.Errorf(credential.Denied, "%w%s, with HTTP %d%s", ErrRejected, source.Aside(principal()),
			status, source.OversizeNote(cred.Token)).WithHint(source.WhoamiHint)
	}
	return credential.Errorf(credential.NotReady, "the cluster answers %s with HTTP %d", AccessPath, status)
}
