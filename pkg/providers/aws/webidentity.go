package aws

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// webIdentity takes each setting from its variable or else from the profile, as the AWS CLI does.
func (s *session) webIdentity(p profile, fromEnvironment bool) (*method, error) {
	file, roleARN, sessionName := p.settings["web_identity_token_file"], p.settings["role_arn"],
		p.settings["role_session_name"]
	if fromEnvironment {
		file = pathIn("AWS_WEB_IDENTITY_TOKEN_FILE", file)
		roleARN, sessionName = cmp.Or(source.Variable("AWS_ROLE_ARN").Value, roleARN),
			cmp.Or(source.Variable("AWS_ROLE_SESSION_NAME").Value, sessionName)
	}
	if file == "" {
		return nil, nil
	}
	return s.webIdentityRole(file, roleARN, sessionName)
}

func (s *session) webIdentityRole(file, roleARN, sessionName string) (*method, error) {
	// The path is part of the method's name, which is shown.
	if err := host.CheckPath(file); err != nil {
		return nil, err
	}
	if err := checkRoleARN("AWS_ROLE_ARN or role_arn", roleARN); err != nil {
		return nil, credential.Errorf(credential.NoCredentials, "a web identity token needs a role: %w", err)
	}
	first := "the web identity token in " + file
	name := "role " + roleARN + " from " + first
	m := &method{name: name, account: accountOf(roleARN), roles: []string{roleARN}, first: first}
	m.get = func(ctx context.Context) (keys, error) {
		token, err := readToken("the web identity token", file)
		if err != nil {
			return keys{}, err
		}
		redact.Add(token)
		s.implyPartitionOf(roleARN)
		identity := append(s.issuer(stsService, s.signingRegion()), "AssumeRoleWithWebIdentity", token,
			roleARN, s.sessionKey(sessionName))
		return s.cached(ctx, roleARN, identity, func(ctx context.Context) (keys, error) {
			out, err := call(ctx, s, s.sts(ctx, nil), sts.NewFromConfig, (*sts.Client).AssumeRoleWithWebIdentity,
				&sts.AssumeRoleWithWebIdentityInput{
					RoleArn: &roleARN, WebIdentityToken: &token,
					RoleSessionName: new(cmp.Or(sessionName, s.newSessionName(""))),
				})
			if err != nil {
				return keys{}, fmt.Errorf("assuming %s: %w", name, err)
			}
			return fromSTS(out.Credentials)
		})
	}
	return m, nil
}
