package aws

import (
	"cmp"
	"context"
	"crypto/x509"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// service is an AWS API. id is its name in variables and in a [services] section.
type service struct{ id, title string }

var (
	stsService    = service{"sts", "STS"}
	eksService    = service{"eks", "EKS"}
	ec2Service    = service{"ec2", "EC2"}
	iamService    = service{"iam", "IAM"}
	ssmService    = service{"ssm", "Systems Manager"}
	ssoService    = service{"sso", "IAM Identity Center"}
	oidcService   = service{"sso_oidc", "IAM Identity Center"}
	signinService = service{"signin", "AWS Sign-In"}
)

// connection holds the settings for one service, and serves one request at a time. An endpoint override takes
// precedence over FIPS and dual-stack.
type connection struct {
	service
	*web.Recorder
	override  *string
	fips      awssdk.FIPSEndpointState
	dualStack awssdk.DualStackEndpointState
}

func (s *session) connect(to service) (connection, error) {
	c := connection{service: to}
	if override := s.endpointOverride(to); override.Given() {
		endpoint, err := web.ParseEndpoint(override.Name, override.Value)
		if err != nil {
			return c, err
		}
		c.override = new(strings.TrimSuffix(endpoint.String(), "/"))
	}
	// A login has its own region, so a cluster region such as fips-us-east-1 does not apply to it.
	inClustersRegion := to != ssoService && to != oidcService && to != signinService
	if c.override == nil && (s.enabled("use_fips_endpoint") || (s.fipsRegion && inClustersRegion)) {
		c.fips = awssdk.FIPSEndpointStateEnabled
	}
	if c.override == nil && s.enabled("use_dualstack_endpoint") {
		c.dualStack = awssdk.DualStackEndpointStateEnabled
	}
	if s.transport == nil {
		roots, err := s.roots()
		if err != nil {
			return c, err
		}
		s.transport = web.NewTransport(roots)
		// Each call has its own transport, and a long-running program must not collect their connections.
		s.transport.MaxIdleConnsPerHost, s.transport.IdleConnTimeout = parallelRequests, time.Second
	}
	c.Recorder = &web.Recorder{Client: web.NewClient(s.transport), Logger: s.Logger}
	return c, nil
}

// target says where a request goes, and who signs it. caller is nil for a request that is not signed.
type target struct {
	service
	region string
	caller awssdk.CredentialsProvider
}

// operation is a method of an SDK client, such as (*sts.Client).AssumeRole.
type operation[Client, Options, In, Out any] func(*Client, context.Context, *In, ...func(*Options)) (*Out, error)

// call sends one request through a new SDK client. The output is zero if there is an error.
func call[Client, Options, In, Out any](
	ctx context.Context, s *session, to target, newClient func(awssdk.Config, ...func(*Options)) *Client,
	op operation[Client, Options, In, Out], input *In, options ...func(*Options),
) (none Out, _ error) {
	c, err := s.connect(to.service)
	if err != nil {
		return none, err
	}
	client := newClient(awssdk.Config{
		Region: to.region, Credentials: to.caller, HTTPClient: c.HTTPClient(), BaseEndpoint: c.override,
		Retryer:       func() awssdk.Retryer { return awssdk.NopRetryer{} },
		ConfigSources: []any{config.LoadOptions{UseFIPSEndpoint: c.fips, UseDualStackEndpoint: c.dualStack}},
	})
	out, err := send(ctx, s, c, func() (*Out, error) { return op(client, ctx, input, options...) })
	if err != nil {
		return none, err
	}
	return *out, nil
}

// regionalURL returns the address of a service whose SDK client is not linked. The partition's domain comes from STS.
func (c connection) regionalURL(ctx context.Context, region string) (string, error) {
	if c.override != nil {
		return *c.override, nil
	}
	endpoint, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, sts.EndpointParameters{
		Region: &region, UseFIPS: new(c.fips == awssdk.FIPSEndpointStateEnabled),
		UseDualStack: new(c.dualStack == awssdk.DualStackEndpointStateEnabled),
	})
	if err != nil {
		return "", credential.Errorf(credential.Usage, "%s has no endpoint in region %s: %w", c.title, region, err)
	}
	return "https://" + c.id + strings.TrimPrefix(endpoint.URI.Host, "sts"), nil
}

func (s *session) endpointOverride(of service) source.Setting {
	if s.enabled("ignore_configured_endpoint_urls") {
		return source.Setting{}
	}
	name := s.profile.settings["services"]
	return cmp.Or(
		source.Variable("AWS_ENDPOINT_URL_"+strings.ToUpper(of.id), "AWS_ENDPOINT_URL"),
		source.Flag("endpoint_url in [services "+name+"]", s.profile.serviceEndpoints[of.id]),
		s.profile.setting("endpoint_url"),
	)
}

// issuer returns the start of a cache key. It leaves out the region, because a session is valid in its whole
// partition. So one MFA code serves clusters in many regions.
func (s *session) issuer(of service, region string) []string {
	return []string{of.id, partitionOf(region).id, s.endpointOverride(of).Value}
}

// roots returns the CA bundle, or nil for the system's root certificates.
func (s *session) roots() (*x509.CertPool, error) {
	path := cmp.Or(source.Flag("--ca-bundle", s.CABundle), s.setting("ca_bundle"))
	if s.sdk == nil {
		path = cmp.Or(path, source.Variable("REQUESTS_CA_BUNDLE"))
	}
	if !path.Given() {
		return nil, nil
	}
	bundle, err := host.ReadText(expandPath(path.Value), maxConfigSize)
	if err != nil {
		return nil, credential.Errorf(credential.Malformed, "the CA bundle: %w", err).WithHint("check %s", path.Name)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bundle) {
		return nil, credential.Errorf(credential.Malformed, "the CA bundle %s holds no PEM certificate", path.Value).
			WithHint("check %s", path.Name)
	}
	return roots, nil
}
