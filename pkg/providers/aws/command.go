package aws

import (
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func init() {
	source.Register(source.Definition{
		Name:  "eks",
		Title: "Amazon EKS",
		Short: "A token for Amazon EKS, as the identity that the AWS CLI would use",
		Long: `Sign a token for an Amazon EKS cluster.

Credentials are found as the AWS CLI finds them: variables, profiles, SSO,
aws login, credential_process, web identity, container endpoints and instance
metadata. Signing needs no network, and role credentials are cached.`,
		Example: `  kubetoken eks --cluster prod --region eu-west-1
  kubetoken eks --cluster arn:aws:eks:eu-west-1:111122223333:cluster/prod --profile work
  kubetoken eks --cluster prod --role-arn arn:aws:iam::111122223333:role/admin -o token`,
		Variables:    []string{"AWS_"},
		Overrides:    overrides(),
		PlaceOptions: []string{"account", "region"},
		Declare:      declare,
	})
}

func declare(set *source.OptionSet) source.Binding {
	var o Options
	set.String(&o.Cluster, "cluster", "the cluster's name or ARN", source.NamesCluster, source.OneCluster)
	set.String(&o.ClusterID, "cluster-id", "ID to sign in place of the name, for a local cluster on Outposts",
		source.OneCluster)
	set.String(&o.Account, "account", "the `ID` of the cluster's account; a lookup from another account fails")
	set.String(&o.Region, "region", "the cluster's region [AWS_REGION, AWS_DEFAULT_REGION]")
	set.String(&o.Profile, "profile", "profile to use; overrides keys in the environment [AWS_PROFILE]",
		source.ImpliesAccount)
	set.String((*string)(&o.CredentialChain), "credential-chain",
		"find credentials as the AWS CLI does (cli, the default) or as aws-iam-authenticator does (sdk)")
	set.List(&o.RoleARNs, "role-arn", "role to assume; repeat it for a chain", source.ImpliesAccount)
	set.String(&o.ExternalID, "external-id", "external ID to send with each --role-arn")
	set.String(&o.SessionName, "session-name",
		"session name for each --role-arn (default "+cliFlagSessionName+")")
	set.Bool(&o.ForwardSessionName, "forward-session-name",
		"keep the caller's session name in each --role-arn")
	set.String(&o.SourceIdentity, "source-identity", "source identity to set on the first --role-arn")
	set.Duration(&o.Duration, "duration", "length of the last --role-arn's session, 15m to 12h (default 1h)")
	set.String(&o.CABundle, "ca-bundle", "PEM file to trust for calls to AWS [AWS_CA_BUNDLE]", source.Path)
	return source.Binding{
		New: func(env source.Env) (credential.Source, error) {
			o.Cache, o.Logger = env.Cache, env.Logger
			return New(o)
		},
		Label: func() string {
			if e, err := newEKS(Options{Cluster: o.Cluster}); err == nil && isEKSName(e.name) {
				return e.name
			}
			return ""
		},
		Pin:   func() (source.Pins, error) { return pin(o) },
		Place: func() source.Place { return place(o) },
		List:  declareList(set, &o),
		Complete: map[string]func() []string{
			"profile":          completeProfiles,
			"profiles":         func() []string { return append(completeProfiles(), allValue) },
			"credential-chain": chains,
		},
	}
}
