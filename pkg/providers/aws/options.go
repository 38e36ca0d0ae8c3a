package aws

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Chain is a set of rules for finding credentials in the variables and the shared files.
type Chain string

// The chains. They choose different identities where more than one kind of credentials is set up.
const (
	// CLIChain is the AWS CLI's, and the default.
	CLIChain Chain = "cli"
	// SDKChain is that of the AWS SDK for Go, which aws-iam-authenticator follows.
	SDKChain Chain = "sdk"
)

func chains() []string { return []string{string(CLIChain), string(SDKChain)} }

// Options name a cluster and an identity. Cluster or ClusterID is required.
type Options struct {
	// Cluster is the cluster's name, or its ARN, which also gives the region.
	Cluster string
	// ClusterID is signed in place of the name. Local clusters on Outposts need it.
	ClusterID string
	// Account is the cluster's account ID. A lookup from any other account fails as Denied, never as NotFound. Signing
	// ignores Account, because a cluster may admit identities from other accounts.
	Account string
	// Region defaults to AWS_REGION, AWS_DEFAULT_REGION, then the profile's.
	Region string
	// Profile takes precedence over credentials in the environment. AWS_PROFILE does not.
	Profile string
	// CredentialChain defaults to CLIChain.
	CredentialChain Chain

	// RoleARNs are assumed in order, each with the credentials of the previous role. If RoleARNs is empty, the next
	// five fields are ignored.
	RoleARNs []string
	// ExternalID is sent with each role.
	ExternalID string
	// SessionName names each role's session. It defaults to EKSGetTokenAuth,
	// or under SDKChain to a name like the SDK's.
	SessionName string
	// ForwardSessionName keeps the caller's own session name, if it has one.
	ForwardSessionName bool
	// SourceIdentity is set on the first role, and AWS carries it along the chain.
	SourceIdentity string
	// Duration is the length of the last role's session. Zero means one hour.
	Duration time.Duration

	// CABundle is a PEM file to trust, in place of the system's roots, for calls to AWS.
	CABundle string

	// Cache holds role credentials. It may be nil.
	Cache *cache.Cache
	// Logger logs each step at debug level. It may be nil.
	Logger *slog.Logger
}

const (
	minSession    = 15 * time.Minute
	maxSession    = 12 * time.Hour
	maxRoles      = 16
	maxIDLength   = 255
	maxNameLength = 100
)

// eks holds validated options. If Cluster is an ARN, Region and Account come from it.
type eks struct {
	Options
	// name is the cluster's, without the rest of an ARN.
	name       string
	namedByARN bool
	// fipsRegion says that Region was given in the form fips-us-east-1.
	fipsRegion bool
}

// New checks the options. It reads no file and uses no network.
func New(options Options) (credential.Source, error) {
	e, err := newEKS(options)
	if err != nil {
		return nil, err
	}
	return e, nil
}

func newEKS(options Options) (*eks, error) {
	e := &eks{Options: options, name: options.Cluster}
	for _, field := range []*string{
		&e.name, &e.ClusterID, &e.Account, &e.Region, &e.Profile, &e.ExternalID, &e.SessionName, &e.SourceIdentity,
	} {
		*field = strings.TrimSpace(*field)
	}
	e.Logger = cmp.Or(e.Logger, slog.New(slog.DiscardHandler))
	e.CredentialChain = cmp.Or(Chain(strings.ToLower(strings.TrimSpace(string(e.CredentialChain)))), CLIChain)
	chainErr := source.CheckChoice("credential-chain", string(e.CredentialChain), chains())
	if err := cmp.Or(chainErr, e.checkCluster(), e.checkRoles()); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *eks) checkCluster() (err error) {
	if e.Region, e.fipsRegion, err = parseRegion(source.Flag("--region", e.Region)); err != nil {
		return source.About("region", err)
	}
	// The console shows an account ID in groups of four digits.
	if e.Account = strings.ReplaceAll(e.Account, "-", ""); e.Account != "" && !isAccount(e.Account) {
		return source.BadOption("account", "--account must be the account's 12 digits",
			"give the ID and not an alias, and quote it where leading zeros could be lost")
	}
	if strings.HasPrefix(e.name, "arn:") {
		if err := e.takeClusterARN(); err != nil {
			return err
		}
	}
	switch {
	case e.name == "" && e.ClusterID == "":
		return source.BadOption("cluster", "--cluster is required", "give the cluster's name or ARN")
	// Self-managed clusters choose their own IDs, so EKS's rule for names would be too strict here.
	case len(e.name) > maxIDLength || !isUnquotedToken(e.name) || strings.Contains(e.name, "://"):
		return source.BadOption("cluster",
			fmt.Sprintf("--cluster must be at most %d ASCII characters, with no space or quote, and not a URL",
				maxIDLength), "")
	case len(e.ClusterID) > maxIDLength || strings.ContainsFunc(e.ClusterID, unicode.IsControl):
		return source.BadOption("cluster-id",
			fmt.Sprintf("--cluster-id must be one line of at most %d bytes", maxIDLength), "")
	}
	return nil
}

func (e *eks) takeClusterARN() error {
	parsed, _ := arn.Parse(e.name)
	name, isCluster := strings.CutPrefix(parsed.Resource, "cluster/")
	switch {
	case parsed.Service != "eks" || !isCluster || !isEKSName(name) || !isRegion(parsed.Region) ||
		parsed.AccountID == "":
		return source.BadOption("cluster",
			"--cluster is an ARN, but not of the form arn:PARTITION:eks:REGION:ACCOUNT:cluster/NAME", "")
	case e.Region != "" && e.Region != parsed.Region:
		return source.BadOption("region",
			fmt.Sprintf("--region is %s, but the cluster's ARN says %s", e.Region, parsed.Region),
			"leave out --region")
	case e.Account != "" && e.Account != parsed.AccountID:
		return source.BadOption("account",
			fmt.Sprintf("--account is %s, but the cluster's ARN says %.12s", e.Account, parsed.AccountID),
			"correct --account or the ARN")
	}
	e.name, e.Region, e.Account, e.namedByARN = name, parsed.Region, parsed.AccountID, true
	return nil
}

func (e *eks) checkRoles() error {
	var roles []string
	for _, role := range e.RoleARNs {
		if role = strings.TrimSpace(role); role == "" {
			continue
		}
		if err := checkRoleARN("--role-arn", role); err != nil {
			return source.BadOption("role-arn", err.Error(), "")
		}
		roles = append(roles, role)
	}
	e.RoleARNs = roles
	switch {
	case len(roles) > maxRoles:
		return source.BadOption("role-arn",
			fmt.Sprintf("--role-arn is given more than %d times", maxRoles), "")
	case e.ForwardSessionName && e.SessionName != "":
		return source.BadOption("session-name",
			"--session-name and --forward-session-name exclude each other", "")
	case e.Duration != 0 && (e.Duration < minSession || e.Duration > maxSession):
		return source.BadOption("duration", "--duration must be from 15m to 12h", "")
	}
	return cmp.Or(
		checkSessionText("session-name", e.SessionName),
		checkSessionText("source-identity", e.SourceIdentity),
	)
}

func checkSessionText(option, value string) error {
	if value != "" && (len(value) < 2 || len(value) > 64 || !containsOnly(value, alphanumeric+"_+=,.@-")) {
		return source.BadOption(option,
			fmt.Sprintf("--%s must be 2 to 64 letters, digits or characters from _+=,.@-", option), "")
	}
	return nil
}

func (e *eks) signedID() string { return cmp.Or(e.ClusterID, e.name) }

const (
	digits       = "0123456789"
	lowerCase    = "abcdefghijklmnopqrstuvwxyz"
	alphanumeric = digits + lowerCase + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func containsOnly(text, alphabet string) bool { return strings.Trim(text, alphabet) == "" }

// isUnquotedToken reports whether text is empty, or is visible ASCII without quotes. Quotes are often left over from a
// file or a variable.
func isUnquotedToken(text string) bool {
	return text == "" || (source.IsToken(text) && !strings.ContainsAny(text, `"'`))
}

func isEKSName(name string) bool {
	return name != "" && len(name) <= maxNameLength && web.IsPlainName(name, "-_")
}
