package aws

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func isAccount(text string) bool { return len(text) == 12 && madeOf(text, digits) }

// accountOf is "" for what is not an ARN in an account.
func accountOf(resource string) string {
	if parsed, _ := arn.Parse(resource); isAccount(parsed.AccountID) {
		return parsed.AccountID
	}
	return ""
}

// requireAccount refuses a lookup by credentials in another account than the cluster's. EKS answers for the caller's
// account, so neither a namesake there nor the lack of one says anything of the cluster that is meant.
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
			WithHint("EKS describes clusters to their own account only; use a --profile or --role-arn in it"),
	)
}

// confirmAccount asks STS, for an answer from EKS that names no account.
func (s *session) confirmAccount(ctx context.Context, caller keys) error {
	if s.Account == "" {
		return nil
	}
	who, err := s.whoIs(ctx, caller)
	if err != nil {
		return err
	}
	return s.requireAccount(*who.Account)
}

// FindPins asks STS for the account of keys that do not name one. EKS looks clusters up in that account only.
func (e *eks) FindPins(ctx context.Context) (map[string]string, error) {
	s, err := e.open()
	if err != nil {
		return nil, err
	}
	defer s.close()
	caller, err := s.identity(ctx)
	if err != nil {
		return nil, err
	}
	who, err := s.whoIs(ctx, caller)
	if err != nil {
		return nil, fmt.Errorf("asking STS for the account of the credentials: %w", err)
	}
	return map[string]string{"account": *who.Account}, s.requireAccount(*who.Account)
}

// knownAccount is the signer's account as far as flags, variables and files tell, or "".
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
