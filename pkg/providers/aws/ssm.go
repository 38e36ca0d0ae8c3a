package aws

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubetoken/kubetoken/internal/awsconfig"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func init() {
	awsconfig.Register(func(c *cache.Cache, logger *slog.Logger) awsconfig.Provider {
		return &eks{Options: Options{Cache: c, Logger: cmp.Or(logger, slog.New(slog.DiscardHandler))}}
	})
}

// SSMConfig implements awsconfig.Provider.
func (e *eks) SSMConfig(ctx context.Context, profile, region string) (_ awssdk.Config, err error) {
	tunnel := *e
	if profile != "" {
		tunnel.Profile, tunnel.RoleARNs = profile, nil
	}
	if region != "" {
		if tunnel.Region, tunnel.fipsRegion, err = parseRegion(source.Flag("the tunnel's region", region)); err != nil {
			return awssdk.Config{}, err
		}
	}
	s, err := tunnel.open()
	if err != nil {
		return awssdk.Config{}, err
	}
	if s.defaultToInstanceRegion(ctx); s.region == "" {
		return awssdk.Config{}, credential.Errorf(credential.Usage, "Session Manager needs the instance's region").
			WithHint("set AWS_REGION, or the region of the AWS profile")
	}
	c, err := s.connect(ssmService)
	if err != nil {
		return awssdk.Config{}, err
	}
	address, err := c.regionalURL(ctx, s.region)
	if err != nil {
		return awssdk.Config{}, err
	}
	return awssdk.Config{
		Region: s.region, BaseEndpoint: &address, HTTPClient: &http.Client{Transport: s.transport},
		Credentials: awssdk.CredentialsProviderFunc(tunnel.retrieve),
	}, nil
}

// retrieve reads the variables and files again, so that a long-lived tunnel uses renewed credentials.
func (e *eks) retrieve(ctx context.Context) (awssdk.Credentials, error) {
	s, err := e.open()
	if err != nil {
		return awssdk.Credentials{}, err
	}
	k, err := s.identity(ctx)
	return k.sdk(), err
}
