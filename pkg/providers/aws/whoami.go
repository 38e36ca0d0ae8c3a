package aws

import (
	"context"
	"fmt"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Identify asks STS for the caller's identity, which needs no permission.
func (e *eks) Identify(ctx context.Context, cred credential.Credential) (identity source.Identity, err error) {
	s, err := e.open()
	if err != nil {
		return identity, err
	}
	identity.Reason = s.reason()
	signer, err := s.signer()
	if err != nil {
		return identity, err
	}
	identity.Origin, identity.Roles = signer.origin(), signer.roles
	if cred.Token == "" {
		return identity, nil
	}
	// If STS cannot be asked for the session, the last role is still the principal.
	if n := len(signer.roles); n > 0 {
		identity.Principal = signer.roles[n-1]
	}
	identity.Account = signer.account
	caller, err := signer.get(ctx)
	if err != nil {
		return identity, err
	}
	who, err := s.callerIdentity(ctx, caller)
	if err != nil {
		return identity, err
	}
	identity.Principal, identity.Account = *who.Arn, *who.Account
	return identity, nil
}

// origin names the method that the first keys come from.
func (m *method) origin() string {
	if m.first != "" {
		return m.first
	}
	return m.name
}

// reason names the setting that chose the credentials, which is the most common source of mistakes.
func (s *session) reason() string {
	chosen, keys := s.chosenProfile, source.Variable("AWS_ACCESS_KEY_ID")
	switch {
	case s.Profile != "" && keys.Given():
		return fmt.Sprintf("--profile is %s, which wins over AWS_ACCESS_KEY_ID", redact.Quote(chosen.Value))
	case keys.Given() && chosen.Given():
		return "AWS_ACCESS_KEY_ID is set, which wins over " + chosen.Name
	case keys.Given():
		return "AWS_ACCESS_KEY_ID is set"
	case s.Profile == "" && source.Variable("AWS_WEB_IDENTITY_TOKEN_FILE").Given() &&
		(s.sdk != nil || !s.profile.assumesRole()):
		return "AWS_WEB_IDENTITY_TOKEN_FILE is set"
	case chosen.Given():
		return chosen.Name + " is " + redact.Quote(chosen.Value)
	}
	return "no flag or variable names a profile or keys, so the default profile is used, or else the machine's role"
}
