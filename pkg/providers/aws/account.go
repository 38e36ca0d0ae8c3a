package aws

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func isAccount(text string) bool { return len(text) == 12 && containsOnly(text, digits) }

// accountOf returns the account ID in an ARN, or "" if there is none.
func accountOf(resource string) string {
	if parsed, _ := arn.Parse(resource); isAccount(parsed.AccountID) {
		return parsed.AccountID
	}
	return ""
}

// requireAccount refuses credentials from another account than the cluster's. EKS searches only the caller's account,
// so its answer would be about a different cluster.
func (s *session) requireAccount(callers string) error {
	if s.Account == "" || s.Account == callers {
		return nil
	}
	expected := "--account is"
	if s.namedByARN {
		expected = "the cluster's ARN is in account"
	}
	return source.Final(
		credential.Errorf(credential.Denied, "%s %s, and the credentials are in account %.12s", expected,
			s.Account, callers).
			WithHint("EKS searches only the caller's account; use a --profile or --role-arn in the cluster's account"),
	)
}

// confirmAccount asks STS for the caller's account, for when EKS's answer names none.
func (s *session) confirmAccount(ctx context.Context, caller keys) error {
	if s.Account == "" {
		return nil
	}
	who, err := s.callerIdentity(ctx, caller)
	if err != nil {
		return err
	}
	return s.requireAccount(*who.Account)
}

// FindPins asks STS for the account of keys that do not name one. EKS looks clusters up in that account only.
// If no region is set, it also returns the EC2 instance's region, or nothing on another machine.
func (e *eks) FindPins(ctx context.Context) (map[string]string, error) {
	s, err := e.open()
	if err != nil {
		return nil, err
	}
	pins := map[string]string{}
	if s.region == "" {
		if s.region = s.instanceRegion(ctx); s.region == "" {
			return pins, nil
		}
		pins["region"] = s.region
	}
	caller, err := s.identity(ctx)
	if err != nil {
		return nil, err
	}
	who, err := s.callerIdentity(ctx, caller)
	if err != nil {
		return nil, fmt.Errorf("asking STS for the account of the credentials: %w", err)
	}
	pins["account"] = *who.Account
	return pins, s.requireAccount(*who.Account)
}

// knownAccount returns the signer's account if the flags, variables or files name it, and otherwise "".
func (s *session) knownAccount() string {
	if len(s.RoleARNs) > 0 {
		return accountOf(s.RoleARNs[len(s.RoleARNs)-1])
	}
	m, err := s.signer()
	switch {
	case err != nil:
		return ""
	case isAccount(m.account):
		return m.account
	case isAccount(m.statedAccount):
		return m.statedAccount
	}
	return ""
}
