// Package awsconfig gives Session Manager tunnels the AWS credentials that the eks source finds. It keeps SDK types
// out of the public API, and lets the tunnel work without importing a source.
package awsconfig

import (
	"context"
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubetoken/kubetoken/pkg/cache"
)

// Provider is a source of AWS credentials.
type Provider interface {
	// SSMConfig returns the settings for calls to Systems Manager. An empty profile selects the source's own identity,
	// including its roles, and an empty region selects the source's region. These fields are set:
	//
	//   - Region.
	//   - BaseEndpoint, the service's URL without a trailing slash.
	//   - HTTPClient, an *http.Client over web.NewTransport with no limit on the size of a response.
	//   - Credentials, which are resolved again on each Retrieve.
	SSMConfig(ctx context.Context, profile, region string) (aws.Config, error)
}

var newDefault func(*cache.Cache, *slog.Logger) Provider

// Register sets what Default returns. The eks source calls it from init.
func Register(f func(*cache.Cache, *slog.Logger) Provider) { newDefault = f }

// Default returns the AWS CLI's default credential chain, for a cluster that is not on EKS.
// Both arguments may be nil. The program must link the eks source.
func Default(c *cache.Cache, logger *slog.Logger) Provider { return newDefault(c, logger) }
