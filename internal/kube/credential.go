package kube

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// CheckPortable refuses a context that is more than an address and a credential.
func (s *Session) CheckPortable() error {
	if !s.Encrypted() {
		return malformed("%s is not at an https:// URL, and clients send no credential over plain HTTP", s.entries.name)
	}
	if fields := kubeconfig.UnsupportedFields(&s.entries.user); len(fields) > 0 {
		return malformed("the user of %s sets %s, which an ExecCredential cannot carry",
			s.entries.name, strings.Join(fields, ", ")).
			WithHint("choose a context whose user has only a token, a certificate or a plugin; " +
				"a client can impersonate by itself, as with `kubectl --as`")
	}
	return nil
}

// Credential returns the user's credential, for another client to send. A plugin is run on every call.
func (s *Session) Credential(ctx context.Context) (credential.Credential, error) {
	given, err := s.cred, error(nil)
	if s.plugin != nil {
		given, err = s.runForClient(ctx)
	}
	if err != nil {
		return credential.Credential{}, fmt.Errorf("%s: %w", s.entries.name, err)
	}
	cred, err := kubeconfig.CheckCredential(given.Token, given.ClientCertificate, given.ClientKey)
	if err != nil {
		return credential.Credential{}, fmt.Errorf("%s: %w", s.entries.name, err)
	}
	if cred.Expiry.IsZero() || !given.Expiry.IsZero() && given.Expiry.Before(cred.Expiry) {
		cred.Expiry = given.Expiry
	}
	return cred, nil
}

// runForClient runs a nested kubetoken twice after a 401, because a second run from the same parent is how it detects
// a rejection. Any other plugin runs once, since a second run might prompt for a login.
func (s *Session) runForClient(ctx context.Context) (credential.Credential, error) {
	cred, err := s.plugin.run(ctx, s.client.log)
	isKubetoken := strings.TrimSuffix(filepath.Base(s.plugin.Command), ".exe") == "kubetoken"
	if err != nil || !isKubetoken || callctx.RejectionOf(ctx).HandedOut.IsZero() {
		return cred, err
	}
	if replaced, err := s.plugin.run(credential.WithTerminal(ctx, nil), s.client.log); err == nil {
		return replaced, nil
	}
	return cred, nil
}
