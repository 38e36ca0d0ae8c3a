package aws

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// sdkConfig is the variables and the shared files as the Go SDK reads them, and so as aws-iam-authenticator does.
//
// The SDK's config package reads, merges and checks them. The keys then come from this package's methods and not
// from config.LoadDefaultConfig's providers, which share no cache between processes, take no lock to renew a login,
// prompt without a terminal, and quote a credential_process's output in their errors.
type sdkConfig struct {
	env    config.EnvConfig
	shared config.SharedConfig
}

func (s *session) loadAsSDK() error {
	env, err := config.NewEnvConfig()
	if err != nil {
		return refusedVariable(err)
	}
	s.sdk = &sdkConfig{env: env}
	s.files = &sharedFiles{
		configPath:      cmp.Or(env.SharedConfigFile, config.DefaultSharedConfigFilename()),
		credentialsPath: cmp.Or(env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename()),
	}
	var paths []string
	for _, path := range []string{s.files.configPath, s.files.credentialsPath} {
		readable, release, err := plainCopy(path)
		if err != nil {
			return err
		}
		defer release()
		paths = append(paths, readable)
	}
	name := cmp.Or(s.Profile, env.SharedConfigProfile, "default")
	// The SDK only reads values from this context, and never waits on it.
	s.sdk.shared, err = config.LoadSharedConfigProfile(context.Background(), name,
		func(o *config.LoadSharedConfigOptions) {
			o.ConfigFiles, o.CredentialsFiles = paths[:1], paths[1:]
		})
	s.sdk.shared.Profile = name
	s.profile = sdkProfile(s.sdk.shared)
	if absent, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok && absent.Profile == name {
		// The SDK accepts a missing profile if it is the default profile or comes from AWS_DEFAULT_PROFILE.
		if s.chosenProfile.Name == "AWS_DEFAULT_PROFILE" {
			s.chosenProfile, s.profile.name, s.sdk.shared.Profile = source.Setting{}, "default", "default"
		}
		s.profileMissing = s.chosenProfile.Given()
		return nil
	}
	if err != nil {
		return s.refusedProfile(err)
	}
	return nil
}

// refusedVariable names the variable, and drops the SDK's error text, which quotes the value.
func refusedVariable(err error) error {
	text := err.Error()
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		// Some of the SDK's messages give the value alone.
		byValue := !strings.Contains(text, "AWS_") && strings.HasSuffix(text, " "+value)
		if strings.HasPrefix(name, "AWS_") && value != "" && (strings.Contains(text, name) || byValue) {
			return credential.Errorf(credential.Usage, "%s has a value that the AWS SDK for Go refuses", name)
		}
	}
	return credential.Errorf(credential.Usage, "an AWS_ variable has a value that the AWS SDK for Go refuses")
}

func (s *session) refusedProfile(err error) error {
	if broken, ok := errors.AsType[config.SharedConfigAssumeRoleError](err); ok {
		return credential.Errorf(credential.NoCredentials,
			"profile %q leads to source_profile %s, which does not exist or holds no credentials", s.profile.name,
			redact.Quote(broken.Profile))
	}
	// The SDK quotes the invalid value after these words, so cut it off.
	reason, _, _ := strings.Cut(err.Error(), " from shared config")
	if strings.HasPrefix(reason, "failed to find SSO session section") {
		reason = "an sso_session has no [sso-session]"
	}
	return s.profile.malformed("is refused by the AWS SDK for Go: %s", strings.Join(strings.Fields(reason), " ")).
		WithHint("correct it in the config file or the credentials file")
}

// sdkProfile converts what the SDK has read back to the setting names of the files.
func sdkProfile(c config.SharedConfig) profile {
	p := profile{name: c.Profile, serviceEndpoints: settings{}, settings: settings{
		"role_arn": c.RoleARN, "external_id": c.ExternalID, "role_session_name": c.RoleSessionName,
		"mfa_serial": c.MFASerial, "credential_process": c.CredentialProcess, "login_session": c.LoginSession,
		"sso_session": c.SSOSessionName, "sso_start_url": c.SSOStartURL, "sso_region": c.SSORegion,
		"sso_account_id": c.SSOAccountID, "sso_role_name": c.SSORoleName,
		"credential_source": c.CredentialSource, "region": c.Region, "ca_bundle": c.CustomCABundle,
		"endpoint_url": c.BaseEndpoint, "services": c.ServicesSectionName,
		"ec2_metadata_service_endpoint": c.EC2IMDSEndpoint,
	}}
	maps.DeleteFunc(p.settings, func(_, value string) bool { return value == "" })
	for key, on := range map[string]bool{
		"use_fips_endpoint":               c.UseFIPSEndpoint == awssdk.FIPSEndpointStateEnabled,
		"use_dualstack_endpoint":          c.UseDualStackEndpoint == awssdk.DualStackEndpointStateEnabled,
		"ignore_configured_endpoint_urls": awssdk.ToBool(c.IgnoreConfiguredEndpoints),
		"ec2_metadata_v1_disabled":        awssdk.ToBool(c.EC2IMDSv1Disabled),
	} {
		p.settings[key] = strconv.FormatBool(on)
	}
	if c.EC2IMDSEndpointMode == imds.EndpointModeStateIPv6 {
		p.settings["ec2_metadata_service_endpoint_mode"] = "ipv6"
	}
	if asked := awssdk.ToDuration(c.RoleDurationSeconds); asked > 0 {
		p.settings["duration_seconds"] = strconv.Itoa(int(max(asked, minSession) / time.Second))
	}
	if c.SSOSession != nil {
		p.ssoSession = settings{"sso_start_url": c.SSOSession.SSOStartURL, "sso_region": c.SSOSession.SSORegion}
	}
	for id, values := range c.Services.ServiceValues {
		p.serviceEndpoints[id] = values["endpoint_url"]
	}
	return p
}

// chooseAsSDK follows the order of config.LoadDefaultConfig.
func (s *session) chooseAsSDK() (*method, error) {
	switch env := s.sdk.env; {
	case s.Profile != "":
	case env.Credentials.HasKeys():
		return s.sdkEnvironmentKeys()
	case env.WebIdentityTokenFilePath != "":
		return s.webIdentityRole(env.WebIdentityTokenFilePath, env.RoleARN, env.RoleSessionName)
	}
	return s.sdkProfileMethod(s.sdk.shared)
}

// sdkProfileMethod finds a profile's credentials, and assumes its role with them, whatever their kind.
func (s *session) sdkProfileMethod(c config.SharedConfig) (m *method, err error) {
	switch p := sdkProfile(c); {
	case c.Source != nil:
		m, err = s.sdkProfileMethod(*c.Source)
	case c.Credentials.HasKeys():
		m = staticMethod("the keys of profile "+strconv.Quote(p.name), c.Credentials.AccountID, fromSDK(c.Credentials))
	case c.CredentialSource != "":
		m, err = s.credentialSource(p, s.sdkEnvironmentKeys)
	case c.WebIdentityTokenFile != "":
		return s.webIdentityRole(c.WebIdentityTokenFile, c.RoleARN, c.RoleSessionName)
	case c.SSOSessionName+c.SSOStartURL+c.SSORegion+c.SSOAccountID+c.SSORoleName != "":
		m, err = s.ssoRoleOf(p)
	default:
		m, err = source.FirstOf(
			func() (*method, error) { return s.consoleLogin(p) },
			func() (*method, error) { return s.credentialProcess(p) },
			s.container, s.instanceRole,
		)
	}
	if m == nil || c.RoleARN == "" {
		return m, err
	}
	r, err := sdkProfile(c).role()
	if err != nil {
		return nil, err
	}
	return s.withRole(r, m), nil
}

func (s *session) sdkEnvironmentKeys() (*method, error) {
	given := s.sdk.env.Credentials
	if !given.HasKeys() {
		return nil, nil
	}
	k := fromSDK(given)
	// The SDK ignores this variable. So here it can shorten the token's reported expiry, but never fails the call.
	if expiry, _ := time.Parse(time.RFC3339, source.Variable("AWS_CREDENTIAL_EXPIRATION").Value); !expiry.IsZero() {
		k.Expiry = expiry
	}
	return staticMethod(
		source.Variable("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY").Name,
		given.AccountID,
		k.allowExpired(),
	), nil
}
