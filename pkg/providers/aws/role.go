package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"
	canonical "sigs.k8s.io/aws-iam-authenticator/pkg/arn"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Trust policies and Kubernetes user names can depend on the session name, so each chain keeps its tool's default.
const (
	cliFlagSessionName = "EKSGetTokenAuth"
	sdkSessionPrefix   = "aws-go-sdk-"
)

// newSessionName returns the default session name. The SDK uses no prefix for a web identity.
func (s *session) newSessionName(sdkPrefix string) string {
	if s.sdk != nil {
		return sdkPrefix + strconv.FormatInt(time.Now().UnixNano(), 10)
	}
	return "botocore-session-" + strconv.FormatInt(time.Now().Unix(), 10)
}

// sessionKey returns the session name for a cache key. The two chains' default names get different keys.
func (s *session) sessionKey(name string) string {
	if name == "" && s.sdk != nil {
		return "named by the SDK"
	}
	return name
}

// role is what one AssumeRole call asks for.
type role struct {
	arn, externalID, sessionName, sourceIdentity, mfaSerial string
	forwardSessionName                                      bool
	duration                                                time.Duration
}

func checkRoleARN(setting, text string) error {
	parsed, _ := arn.Parse(text)
	name, isRole := strings.CutPrefix(parsed.Resource, "role/")
	switch {
	case strings.HasPrefix(parsed.Resource, "assumed-role/"):
		return fmt.Errorf("%s names a session; give the role itself, as arn:PARTITION:iam::ACCOUNT:role/NAME", setting)
	case parsed.Service != "iam" || !isRole || name == "" || len(text) > 2048 || !isUnquotedToken(text):
		return fmt.Errorf("%s must have the form arn:PARTITION:iam::ACCOUNT:role/NAME", setting)
	}
	return nil
}

// role returns the role in the profile's role_arn, with its settings.
func (p profile) role() (role, error) {
	r := role{
		arn: p.settings["role_arn"], externalID: p.settings["external_id"],
		sessionName: p.settings["role_session_name"], mfaSerial: p.settings["mfa_serial"],
	}
	if err := checkRoleARN("role_arn", r.arn); err != nil {
		return r, p.malformed("is wrong: %w", err)
	}
	// The AWS CLI ignores a duration that is not a whole number, such as one with a comment after it.
	if seconds, err := strconv.ParseInt(p.settings["duration_seconds"], 10, 32); err == nil {
		r.duration = time.Duration(seconds) * time.Second
	}
	return r, nil
}

func (e *eks) flagRoles() []role {
	roles, sessionName := make([]role, len(e.RoleARNs)), e.SessionName
	if sessionName == "" && e.CredentialChain != SDKChain {
		sessionName = cliFlagSessionName
	}
	for i, arn := range e.RoleARNs {
		roles[i] = role{
			arn: arn, externalID: e.ExternalID, sessionName: sessionName,
			forwardSessionName: e.ForwardSessionName,
		}
	}
	if len(roles) > 0 {
		roles[0].sourceIdentity, roles[len(roles)-1].duration = e.SourceIdentity, e.Duration
	}
	return roles
}

// withRole returns a method that assumes r as caller. The cache key includes the caller's secret key, so no other
// caller can get the cached session.
func (s *session) withRole(r role, caller *method) *method {
	name := "role " + r.arn + " from " + caller.name
	m := &method{name: name, account: accountOf(r.arn), first: caller.origin()}
	m.roles = append(slices.Clone(caller.roles), r.arn)
	m.get = func(ctx context.Context) (keys, error) {
		from, err := caller.get(ctx)
		if err != nil {
			return keys{}, err
		}
		s.implyPartitionOf(r.arn)
		identity := append(s.issuer(stsService, s.signingRegion()), "AssumeRole", from.ID, from.Secret, from.Token,
			r.arn, r.externalID, s.sessionKey(r.sessionName), r.sourceIdentity, r.mfaSerial,
			strconv.FormatBool(r.forwardSessionName),
			r.duration.String())
		return s.cached(ctx, r.arn, identity, func(ctx context.Context) (keys, error) {
			assumed, err := s.assumeRole(ctx, r, from)
			if err != nil {
				return keys{}, fmt.Errorf("assuming %s: %w", name, err)
			}
			return assumed, nil
		})
	}
	return m
}

func (s *session) assumeRole(ctx context.Context, r role, caller keys) (_ keys, err error) {
	if r.forwardSessionName {
		who, err := s.callerIdentity(ctx, caller)
		if err != nil {
			return keys{}, err
		}
		_, inherited, _ := strings.Cut(*who.UserId, ":")
		r.sessionName = cmp.Or(inherited, r.sessionName)
	}
	input := &sts.AssumeRoleInput{
		RoleArn: &r.arn, RoleSessionName: new(cmp.Or(r.sessionName, s.newSessionName(sdkSessionPrefix))),
		ExternalId: optional(r.externalID), SourceIdentity: optional(r.sourceIdentity),
		DurationSeconds: optional(int32(r.duration / time.Second)), SerialNumber: optional(r.mfaSerial),
	}
	if r.mfaSerial != "" {
		if input.TokenCode, err = askMFACode(ctx, r.mfaSerial); err != nil {
			return keys{}, err
		}
	}
	out, err := call(ctx, s, s.sts(ctx, caller), sts.NewFromConfig, (*sts.Client).AssumeRole, input)
	if codeOf(err) == "AccessDenied" {
		return keys{}, s.explainDenial(ctx, r, caller, err)
	}
	if err != nil {
		return keys{}, err
	}
	return fromSTS(out.Credentials)
}

func askMFACode(ctx context.Context, serial string) (*string, error) {
	terminal := credential.TerminalFrom(ctx)
	if terminal == nil {
		return nil, credential.Errorf(credential.LoginRequired,
			"the role needs an MFA code from %s, and there is no terminal to prompt in", serial).
			WithHint("run the same command once in a terminal, with nothing piped into it; " +
				"the role is then cached for its session")
	}
	code, err := terminal.Ask(ctx, "Enter MFA code for "+redact.String(serial)+": ")
	if err != nil {
		return nil, err
	}
	// Authenticator apps show the code in two halves.
	if code = strings.ReplaceAll(code, " ", ""); len(code) != 6 || !containsOnly(code, digits) {
		return nil, credential.Errorf(credential.LoginRequired, "an MFA code is six digits").
			WithHint("run the command again")
	}
	return &code, nil
}

func (s *session) explainDenial(ctx context.Context, r role, caller keys, denial error) error {
	if who, err := s.callerIdentity(ctx, caller); err == nil && isSessionOf(*who.Arn, r.arn) {
		return credential.Errorf(credential.Denied,
			"the caller already holds this role, as %s, and the role does not trust itself", *who.Arn).
			WithHint("leave out the --role-arn or role_arn that names it, or add the role to its own trust policy")
	}
	hint := "check the role's trust policy, any external id that it needs, " +
		"and that the caller is allowed sts:AssumeRole"
	if r.mfaSerial != "" {
		hint = "an MFA code works once, so try the next code; otherwise " + hint
	}
	return credential.Errorf(credential.Denied, "%w", denial).WithHint("%s", hint)
}

// isSessionOf reports whether callerARN is a session of the role. A session's ARN leaves out the role's path.
func isSessionOf(callerARN, roleARN string) bool {
	kind, held, _ := canonical.Canonicalize(callerARN)
	wanted, _ := canonical.StripPath(roleARN)
	return kind == canonical.ASSUMED_ROLE && held == wanted
}

// callerIdentity calls GetCallerIdentity, which needs no permission. The result's fields are never nil.
func (s *session) callerIdentity(ctx context.Context, caller keys) (*sts.GetCallerIdentityOutput, error) {
	who, err := call(ctx, s, s.sts(ctx, caller), sts.NewFromConfig, (*sts.Client).GetCallerIdentity, nil)
	if err == nil && (who.Account == nil || who.Arn == nil || who.UserId == nil) {
		return nil, credential.Errorf(credential.Unavailable, "STS answered without the caller's identity")
	}
	return &who, err
}

func (s *session) sts(ctx context.Context, caller awssdk.CredentialsProvider) target {
	s.defaultToInstanceRegion(ctx)
	return target{stsService, s.signingRegion(), caller}
}

func fromSTS(c *types.Credentials) (keys, error) {
	c = cmp.Or(c, &types.Credentials{})
	return keys{
		ID: awssdk.ToString(c.AccessKeyId), Secret: awssdk.ToString(c.SecretAccessKey),
		Token: awssdk.ToString(c.SessionToken), Expiry: awssdk.ToTime(c.Expiration),
	}.validateTemporary("STS")
}

// optional leaves a zero value out of a request.
func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
