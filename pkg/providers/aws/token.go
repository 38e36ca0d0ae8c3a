package aws

import (
	"context"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"sigs.k8s.io/aws-iam-authenticator/pkg/token"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// A cluster accepts a token for this long after it was signed, whatever X-Amz-Expires says.
const tokenLife = 15 * time.Minute

// Credential signs a new token.
func (e *eks) Credential(ctx context.Context) (credential.Credential, error) {
	s, err := e.open()
	if err != nil {
		return credential.Credential{}, err
	}
	signer, err := s.identity(ctx)
	if err != nil {
		return credential.Credential{}, err
	}
	// A token needs only the right partition, which a role or a login already implies.
	if s.impliedRegion == "" {
		s.defaultToInstanceRegion(ctx)
	}
	return s.signToken(signer)
}

// signToken uses aws-iam-authenticator to presign the STS request that the cluster sends to identify the caller. The
// generator takes no context, so it gets keys that are already resolved and a client that cannot use the network.
// Endpoint overrides are ignored, because clusters accept only STS's public hosts.
func (s *session) signToken(signer keys) (credential.Credential, error) {
	region := s.signingRegion()
	options := sts.Options{
		Region: region, Credentials: signer, HTTPClient: smithyhttp.NopClient{}, Retryer: awssdk.NopRetryer{},
	}
	if s.usesFIPS() {
		options.EndpointOptions.UseFIPSEndpoint = awssdk.FIPSEndpointStateEnabled
	}
	// Clusters in the isolated partitions refuse dual-stack hosts.
	if s.enabled("use_dualstack_endpoint") && !partitionOf(region).isIsolated() {
		options.EndpointOptions.UseDualStackEndpoint = awssdk.DualStackEndpointStateEnabled
	}
	generator, err := token.NewGenerator(false, false)
	if err != nil {
		return credential.Credential{}, err
	}
	// The generator's own expiry ignores the expiry of the keys.
	expiry := time.Now().Truncate(time.Second).Add(tokenLife)
	if !signer.Expiry.IsZero() && signer.Expiry.Before(expiry) {
		expiry = signer.Expiry
	}
	signed, err := generator.GetWithSTS(s.signedID(), sts.New(options))
	if err != nil {
		return credential.Credential{}, credential.Errorf(credential.Usage, "cannot sign for region %s: %w", region,
			err)
	}
	s.Logger.Debug("token signed", "cluster", s.signedID(), "region", region, "fips", s.usesFIPS(),
		"bytes", len(signed.Token), "expires", expiry)
	return credential.Credential{Token: signed.Token, Expiry: expiry}, nil
}
