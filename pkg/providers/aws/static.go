package aws

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/ini"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func staticMethod(origin, statedAccount string, k keys) *method {
	return &method{
		name: origin, statedAccount: statedAccount,
		get: func(context.Context) (keys, error) { return k.validate(origin) },
	}
}

func environmentKeys() (*method, error) {
	k := keys{
		ID: source.Variable("AWS_ACCESS_KEY_ID").Value, Secret: source.Variable("AWS_SECRET_ACCESS_KEY").Value,
		Token: source.Variable("AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN").Value,
	}
	if k.ID == "" {
		return nil, nil
	}
	if k.Secret == "" {
		return nil, credential.Errorf(credential.NoCredentials,
			"AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY").WithHint("set both, or neither")
	}
	origin := "AWS_ACCESS_KEY_ID"
	if text := source.Variable("AWS_CREDENTIAL_EXPIRATION").Value; text != "" {
		origin += " with AWS_CREDENTIAL_EXPIRATION"
		var err error
		if k.Expiry, err = time.Parse(time.RFC3339, text); err != nil || k.Expiry.IsZero() {
			return nil, credential.Errorf(credential.NoCredentials,
				"AWS_CREDENTIAL_EXPIRATION is not an RFC 3339 time such as 2030-01-02T15:04:05Z")
		}
	}
	return staticMethod(origin, source.Variable("AWS_ACCOUNT_ID").Value, k), nil
}

// storedKeys takes the profile's section from one file, because keys from two files are never combined.
func storedKeys(path string, p profile) (*method, error) {
	if !p.Has("aws_access_key_id") {
		return nil, nil
	}
	in := p.settings
	return staticMethod(fmt.Sprintf("profile %q in %s", p.name, path), in["aws_account_id"], keys{
		ID: in["aws_access_key_id"], Secret: in["aws_secret_access_key"],
		Token: cmp.Or(in["aws_security_token"], in["aws_session_token"]),
	}), nil
}

// ec2CredentialFile reads the file of the old EC2 tools, which the AWS CLI still puts ahead of a machine's role.
func ec2CredentialFile() (*method, error) {
	path := source.Variable("AWS_CREDENTIAL_FILE").Value
	if path == "" {
		return nil, nil
	}
	text, err := host.ReadText(expandPath(path), maxConfigSize)
	if err != nil {
		return nil, credential.Errorf(credential.NoCredentials, "AWS_CREDENTIAL_FILE: %w", err)
	}
	pairs := ini.Pairs(string(text))
	if !pairs.Has("AWSAccessKeyId") {
		return nil, nil
	}
	return staticMethod(
		"AWS_CREDENTIAL_FILE",
		"",
		keys{ID: pairs["AWSAccessKeyId"], Secret: pairs["AWSSecretKey"]},
	), nil
}

// botoFile reads boto 2's files, which the AWS CLI also puts ahead of a machine's role.
func (s *session) botoFile() (*method, error) {
	for _, fallback := range []string{"/etc/boto.cfg", "~/.boto"} {
		path := expandPath(pathIn("BOTO_CONFIG", fallback))
		sections, err := readINI(path)
		if err != nil {
			return nil, err
		}
		if in := sections.Section("Credentials"); in.Has("aws_access_key_id") {
			return staticMethod(path, "", keys{ID: in["aws_access_key_id"], Secret: in["aws_secret_access_key"]}), nil
		}
	}
	return nil, nil
}
