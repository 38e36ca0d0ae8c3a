package aws

import (
	"cmp"
	"slices"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func (s *session) loadAsCLI() (err error) {
	s.files, err = readSharedFiles()
	if err != nil {
		return err
	}
	s.profile = s.files.profile(cmp.Or(s.chosenProfile.Value, "default"))
	s.profileMissing = s.chosenProfile.Given() && !s.files.hasProfile(s.profile.name)
	return nil
}

// chooseAsCLI follows the AWS CLI's order.
func (s *session) chooseAsCLI() (*method, error) {
	fromEnvironment := s.Profile == ""
	return source.FirstOf(
		func() (*method, error) {
			if !fromEnvironment {
				return nil, nil
			}
			return environmentKeys()
		},
		// An unreadable file could name the identity, so no later method may be chosen in its place.
		func() (*method, error) { return nil, s.files.unreadable },
		func() (*method, error) { return s.profileRole(s.profile, nil) },
		func() (*method, error) { return s.profileCredentials(s.profile, fromEnvironment) },
		ec2CredentialFile, s.botoFile, s.container, s.instanceRole,
	)
}

// profileCredentials finds a profile's credentials, except for a role that has a source.
func (s *session) profileCredentials(p profile, fromEnvironment bool) (*method, error) {
	keysIn := func(path string, profiles map[string]settings) finder {
		return func() (*method, error) {
			return storedKeys(path, profile{name: p.name, settings: profiles[p.name]})
		}
	}
	return source.FirstOf(
		func() (*method, error) { return s.webIdentity(p, fromEnvironment) },
		func() (*method, error) { return s.singleSignOn(p) },
		keysIn(s.files.credentialsPath, s.files.inCredentials),
		func() (*method, error) { return s.consoleLogin(p) },
		func() (*method, error) { return s.credentialProcess(p) },
		keysIn(s.files.configPath, s.files.inConfig),
	)
}

func (p profile) assumesRole() bool { return p.Has("role_arn") && !p.Has("web_identity_token_file") }

func (p profile) hasKeys() bool { return p.Has("aws_access_key_id") || p.Has("aws_secret_access_key") }

// profileRole finds a role_arn and its source. via lists the profiles that led here.
func (s *session) profileRole(p profile, via []string) (*method, error) {
	if !p.assumesRole() {
		return nil, nil
	}
	r, err := p.role()
	if err != nil {
		return nil, err
	}
	var caller *method
	switch {
	case p.Has("source_profile") && p.Has("credential_source"):
		err = p.malformed("has both source_profile and credential_source").WithHint("remove one of the two")
	case p.Has("source_profile"):
		caller, err = s.sourceProfile(p, append(via, p.name))
	case p.Has("credential_source"):
		caller, err = s.credentialSource(p, environmentKeys)
	default:
		err = credential.Errorf(credential.NoCredentials,
			"profile %q has role_arn but neither source_profile nor credential_source", p.name).
			WithHint("add one of the two; for keys in the same profile, add source_profile = %s", p.name)
	}
	if err != nil {
		return nil, err
	}
	return s.withRole(r, caller), nil
}

func (s *session) sourceProfile(p profile, via []string) (*method, error) {
	name := p.settings["source_profile"]
	if !s.files.hasProfile(name) {
		return nil, credential.Errorf(credential.NoCredentials,
			"profile %q has source_profile %s, which does not exist", p.name, redact.Quote(name))
	}
	from := s.files.profile(name)
	switch {
	case slices.Contains(via, name) && (name != p.name || !from.hasKeys()):
		return nil, p.malformed("has source_profile %q, which makes a loop", name)
	case len(via) > maxRoles:
		return nil, p.malformed("is in a chain of more than %d roles", maxRoles)
	case from.assumesRole() && !from.hasKeys():
		// Keys end the chain: if a source profile has keys, its own role is not assumed.
		return s.profileRole(from, via)
	}
	m, err := s.profileCredentials(from, false)
	if m == nil && err == nil {
		err = credential.Errorf(credential.NoCredentials,
			"profile %q has source_profile %q, which holds no credentials", p.name, name)
	}
	return m, err
}
