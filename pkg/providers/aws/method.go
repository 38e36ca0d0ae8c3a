package aws

import (
	"context"
	"fmt"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// method is a way to get keys that has been chosen but not tried yet. If it fails, no other method is tried.
type method struct {
	// name describes the method in messages. It holds no secret.
	name string
	// account is set if the keys' account is certain, as for a role. statedAccount comes from a setting next to the
	// keys, and may be wrong.
	account, statedAccount string
	// roles are the assumed roles, in order. If there are any, first names the method that the chain starts with.
	roles []string
	first string
	get   func(context.Context) (keys, error)
}

// finder returns nil when its method is not set up.
type finder = func() (*method, error)

// identity returns the keys that sign.
func (s *session) identity(ctx context.Context) (keys, error) {
	m, err := s.signer()
	if err != nil {
		return keys{}, err
	}
	return m.get(ctx)
}

// signer returns the method that the environment and the files choose, followed by the roles in the options.
func (s *session) signer() (*method, error) {
	m, err := s.choose()
	if err != nil {
		return nil, err
	}
	for _, r := range s.flagRoles() {
		m = s.withRole(r, m)
	}
	s.Logger.Debug("credentials chosen", "method", m.name, "account", m.account, "profile", s.profile.name,
		"region", s.region)
	return m, nil
}

func (s *session) choose() (m *method, err error) {
	if s.sdk != nil {
		m, err = s.chooseAsSDK()
	} else {
		m, err = s.chooseAsCLI()
	}
	if m == nil && err == nil {
		return nil, s.noCredentials("instance metadata is turned off")
	}
	return m, err
}

func (s *session) noCredentials(metadata string) error {
	if err := s.files.checkPaths(); err != nil {
		return err
	}
	where := fmt.Sprintf("profile %q", s.profile.name)
	if s.Profile == "" {
		where = "the environment or " + where
	}
	return credential.Errorf(credential.NoCredentials, "no AWS credentials in %s, and %s", where, metadata).
		WithHint("run `aws login` or `aws configure sso`, choose a profile with --profile, " +
			"or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
}

func (s *session) credentialSource(p profile, environment finder) (*method, error) {
	name := p.settings["credential_source"]
	find := map[string]finder{
		"Environment": environment, "EcsContainer": s.container, "Ec2InstanceMetadata": s.instanceRole,
	}[name]
	if find == nil {
		return nil, p.malformed("has a credential_source other than Environment, EcsContainer or Ec2InstanceMetadata")
	}
	m, err := find()
	if m == nil && err == nil {
		err = credential.Errorf(credential.NoCredentials,
			"profile %q has credential_source %s, which provides no credentials on this machine", p.name, name)
	}
	return m, err
}

// withKeys calls request with the signer's keys. If AWS says that cached keys were revoked, it gets new keys and calls
// request once more. It returns the last keys that it used, or zero keys if it could not get any.
func withKeys(ctx context.Context, signer *method, request func(keys) error) (keys, error) {
	caller, err := signer.get(ctx)
	if err != nil {
		return keys{}, err
	}
	obtained := time.Now()
	if err = request(caller); caller.Token == "" || !isRevoked(err) {
		return caller, err
	}
	fresh, freshErr := signer.get(callctx.WithSeenRejection(ctx, obtained))
	switch {
	case freshErr != nil:
		return keys{}, freshErr
	case fresh.ID == caller.ID:
		return caller, err
	}
	return fresh, request(fresh)
}
