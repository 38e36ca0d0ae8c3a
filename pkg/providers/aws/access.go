package aws

import (
	"cmp"
	"context"
	"encoding/xml"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	eksapi "github.com/aws/aws-sdk-go-v2/service/eks"
	canonical "sigs.k8s.io/aws-iam-authenticator/pkg/arn"
)

// principal is the IAM user or role that an access entry must name.
type principal struct {
	arn string
	// role is the role's name, or "" for a user. guessed means that the path in arn may be missing or wrong.
	role    string
	guessed bool
	// created is zero unless IAM's GetRole succeeded.
	created time.Time
}

// principalOf returns the user or role behind callerARN, with the role's path, which STS leaves out. It returns the
// zero value for a caller that an access entry cannot name.
func (s *session) principalOf(ctx context.Context, caller keys, signer *method, callerARN string) principal {
	kind, pathless, _ := canonical.Canonicalize(callerARN)
	switch kind {
	case canonical.USER, canonical.ROOT:
		return principal{arn: callerARN}
	case canonical.ASSUMED_ROLE:
	default:
		return principal{}
	}
	p := principal{arn: pathless, role: path.Base(pathless), guessed: true}
	if role, ok := s.getRole(ctx, caller, p.role); ok && isSessionOf(callerARN, role.ARN) {
		return principal{arn: role.ARN, role: p.role, created: role.CreateDate}
	}
	if n := len(signer.roles); n > 0 && isSessionOf(callerARN, signer.roles[n-1]) {
		return principal{arn: signer.roles[n-1], role: p.role}
	}
	if strings.HasPrefix(p.role, "AWSReservedSSO_") {
		// The path has Identity Center's region, unless that is us-east-1.
		region := s.profile.ssoSession["sso_region"]
		if region = cmp.Or(s.profile.settings["sso_region"], region); region == "us-east-1" {
			region = ""
		}
		p.arn = path.Join(path.Dir(pathless), "aws-reserved/sso.amazonaws.com", region, p.role)
	}
	return p
}

type iamRole struct {
	XMLName    xml.Name  `xml:"GetRoleResponse"`
	ARN        string    `xml:"GetRoleResult>Role>Arn"`
	CreateDate time.Time `xml:"GetRoleResult>Role>CreateDate"`
}

func (s *session) getRole(ctx context.Context, caller keys, name string) (iamRole, bool) {
	var host, region string
	switch partitionOf(s.signingRegion()).id {
	case "aws":
		if host, region = "iam.amazonaws.com", "us-east-1"; s.usesFIPS() {
			host = "iam-fips.amazonaws.com"
		}
	case "aws-cn":
		host, region = "iam.cn-north-1.amazonaws.com.cn", "cn-north-1"
	case "aws-us-gov":
		host, region = "iam.us-gov.amazonaws.com", "us-gov-west-1"
	}
	c, err := s.connect(iamService)
	if err != nil || host == "" {
		return iamRole{}, false
	}
	role, err := query[iamRole](ctx, s, c, caller, region, cmp.Or(awssdk.ToString(c.override), "https://"+host)+
		"/?Action=GetRole&Version=2010-05-08&RoleName="+url.QueryEscape(name))
	return role, err == nil
}

// access is what EKS reports about a principal's access to a cluster.
type access struct {
	// listed means that the access entries could be read. entry is the principal's entry, or "" if there is none.
	listed  bool
	entry   string
	created time.Time
	// policies is nil if they could not be read.
	policies []accessPolicy
}

// accessOf matches a role by account and name only, because a session's ARN has no path.
func (s *session) accessOf(ctx context.Context, caller keys, p principal) (a access) {
	entries, err := s.listAccessEntries(ctx, caller)
	i := slices.Index(entries, p.arn)
	if i < 0 && p.role != "" {
		i = slices.IndexFunc(entries, func(entry string) bool {
			parsed, _ := arn.Parse(entry)
			return parsed.AccountID == accountOf(p.arn) && strings.HasPrefix(parsed.Resource, "role/") &&
				strings.EqualFold(path.Base(parsed.Resource), p.role)
		})
	}
	if a.listed = err == nil || i >= 0; i < 0 {
		return a
	}
	a.entry = entries[i]
	described, _ := callEKS(ctx, s, caller, (*eksapi.Client).DescribeAccessEntry,
		&eksapi.DescribeAccessEntryInput{ClusterName: &s.name, PrincipalArn: &a.entry})
	if described.AccessEntry != nil {
		a.created = awssdk.ToTime(described.AccessEntry.CreatedAt)
	}
	if policies, err := s.listAccessPolicies(ctx, caller, a.entry); err == nil {
		a.policies = slices.DeleteFunc(policies, func(p accessPolicy) bool {
			return p.PolicyArn == nil || p.AccessScope == nil
		})
	}
	return a
}
