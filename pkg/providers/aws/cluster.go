package aws

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/url"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// description is a cluster as DescribeCluster returns it.
type description struct{ types.Cluster }

func (d description) account() string { return accountOf(awssdk.ToString(d.Arn)) }

func (d description) endpoint() string { return awssdk.ToString(d.Endpoint) }

func (d description) authenticationMode() string {
	return string(cmp.Or(d.AccessConfig, &types.AccessConfigResponse{}).AuthenticationMode)
}

func (d description) isPrivate() bool {
	vpc := d.ResourcesVpcConfig
	return vpc != nil && vpc.EndpointPrivateAccess && !vpc.EndpointPublicAccess
}

// signsID reports whether this is a local cluster on Outposts, whose tokens are signed for its ID.
func (d description) signsID() bool {
	return d.OutpostConfig != nil && d.OutpostConfig.EtcdInstanceType == nil
}

// Cluster calls DescribeCluster as the identity that signs tokens.
func (e *eks) Cluster(ctx context.Context) (credential.Cluster, error) {
	found, err := e.Find(ctx)
	return found.Cluster, err
}

// Find is like Cluster, and also returns the account, which distinguishes clusters with the same name.
func (e *eks) Find(ctx context.Context) (source.Found, error) {
	if !isEKSName(e.name) {
		return source.Found{}, credential.Errorf(credential.Usage,
			"finding the cluster needs --cluster with an EKS cluster's name or ARN")
	}
	s, err := e.open()
	if err != nil {
		return source.Found{}, err
	}
	described, err := s.lookUp(ctx)
	if err != nil {
		return source.Found{}, err
	}
	found := source.Found{Pins: map[string]string{}, PrivateEndpoint: described.isPrivate()}
	if account := described.account(); account != "" {
		found.Pins["account"] = account
	}
	if found.Cluster, err = described.cluster(); err != nil {
		return source.Found{}, err
	}
	return found, s.requireSignedID(described)
}

// lookUp describes the cluster. It fails if the credentials are not in the account that the options name.
func (s *session) lookUp(ctx context.Context) (description, error) {
	if s.region == "" {
		s.region = s.instanceRegion(ctx)
	}
	if s.region == "" {
		return description{}, credential.Errorf(credential.Usage, "finding the cluster needs its region").
			WithHint("add --region, or give --cluster the cluster's ARN")
	}
	signer, err := s.signer()
	if err == nil && signer.account != "" {
		// Checking first avoids a request to the wrong account, and a needless MFA prompt.
		err = s.requireAccount(signer.account)
	}
	if err != nil {
		return description{}, err
	}
	var described description
	caller, err := withKeys(ctx, signer, func(caller keys) (err error) {
		described, err = s.describe(ctx, caller, s.name)
		return err
	})
	if caller.ID == "" {
		return description{}, err
	} else if err != nil {
		return description{}, s.explainDescribe(ctx, signer, caller, err)
	}
	if account := described.account(); account != "" {
		return described, s.requireAccount(account)
	}
	return described, s.confirmAccount(ctx, caller)
}

func (s *session) explainDescribe(ctx context.Context, signer *method, caller keys, err error) error {
	switch codeOf(err) {
	case "ResourceNotFoundException":
		return s.notFound(ctx, signer, caller)
	case "AccessDeniedException":
		return credential.Errorf(credential.Denied, "%w", err).
			WithHint("allow eks:DescribeCluster to the identity that signs, which is the last role if any is assumed")
	}
	return fmt.Errorf("describing the cluster in %s: %w", s.region, err)
}

// notFound says where the cluster was looked for and as whom, because EKS also returns NotFound for a wrong account
// or region. Plain keys do not name their account, so STS is asked for it.
func (s *session) notFound(ctx context.Context, signer *method, caller keys) error {
	account, identity := signer.account, signer.name
	if account == "" {
		switch who, err := s.callerIdentity(ctx, caller); {
		case err == nil:
			account, identity = *who.Account, *who.Arn+" (from "+signer.name+")"
		case s.Account != "":
			return err
		default:
			s.Logger.Debug("the account is unknown", "reason", err)
			account = "unknown (STS could not be asked)"
		}
	}
	if err := s.requireAccount(account); err != nil {
		return err
	}
	return credential.Errorf(credential.NotFound, "EKS has no such cluster in account %s, region %s; looked up as %s",
		account, s.region, identity).
		WithHint("check the name, the region, the profile and the role; "+
			"`aws eks list-clusters --region %s` lists the clusters", s.region)
}

// requireSignedID fails if the cluster would reject the tokens because they are signed for the wrong name or ID.
func (s *session) requireSignedID(found description) error {
	if !found.signsID() {
		if s.signedID() != s.name {
			return credential.Errorf(credential.Usage,
				"this cluster accepts tokens signed for its name, not for an id").WithHint("leave out --cluster-id")
		}
	} else if s.signedID() != awssdk.ToString(found.Id) {
		return credential.Errorf(credential.Usage,
			"this is a local cluster on Outposts, which accepts only tokens signed for its id").
			WithHint("add --cluster-id %.64s", awssdk.ToString(found.Id))
	}
	return nil
}

func (d description) cluster() (credential.Cluster, error) {
	if d.ConnectorConfig != nil {
		return credential.Cluster{}, credential.Errorf(credential.Usage,
			"the cluster is registered through EKS Connector, so EKS does not know its address")
	}
	if d.Status != "ACTIVE" && d.Status != "UPDATING" {
		return credential.Cluster{}, notReady(string(d.Status))
	}
	ca := awssdk.ToString(cmp.Or(d.CertificateAuthority, &types.Certificate{}).Data)
	if d.endpoint() == "" || ca == "" {
		return credential.Cluster{}, credential.Errorf(credential.NotReady, "the cluster has no endpoint or no CA yet")
	}
	if server, err := url.Parse(d.endpoint()); err != nil || server.Scheme != "https" || server.Host == "" {
		return credential.Cluster{}, credential.Errorf(credential.Unavailable,
			"EKS gave an endpoint that is not an https URL")
	}
	// The bundle is kept whole: it holds two CAs during a rotation.
	bundle, err := base64.StdEncoding.DecodeString(ca)
	if err != nil || !x509.NewCertPool().AppendCertsFromPEM(bundle) {
		return credential.Cluster{}, credential.Errorf(credential.Unavailable,
			"EKS gave a CA that is not a PEM certificate")
	}
	return credential.Cluster{Server: d.endpoint(), CertificateAuthority: bundle}, nil
}

func notReady(status string) error {
	err := credential.Errorf(credential.NotReady, "the cluster's status is %.32s", status)
	switch status {
	case "FAILED":
		return source.Final(err.WithHint("it will not become ready; create it again"))
	case "DELETING":
		// The error is not final, because a new cluster with the same name may follow.
		return err.WithHint("it will not become ready; create it again")
	}
	return err.WithHint("wait for it with `kubetoken wait`")
}
