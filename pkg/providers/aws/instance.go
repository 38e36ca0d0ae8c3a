package aws

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const metadataName = "instance metadata"

// metadata is the SDK's client for EC2 instance metadata, with the records that are needed to explain a failure.
type metadata struct {
	client   *imds.Client
	recorder web.Recorder
	probe    probe
}

// probe fails quickly on a machine that has no metadata service and drops packets to its address. Until one request
// has been answered, it returns an error that web.Do does not retry.
type probe struct {
	client   *http.Client
	attempts uint64
	answered bool
}

func (p *probe) RoundTrip(req *http.Request) (*http.Response, error) {
	for range p.attempts {
		resp, err := p.client.Do(req)
		if p.answered = p.answered || err == nil; p.answered {
			return resp, err
		}
	}
	return nil, credential.Errorf(credential.NoCredentials, "%s did not answer", metadataName)
}

func metadataDisabled() bool {
	return strings.EqualFold(source.Variable("AWS_EC2_METADATA_DISABLED").Value, "true")
}

func (s *session) openMetadata() (*metadata, error) {
	endpoint := s.setting("ec2_metadata_service_endpoint")
	if u, err := url.Parse(endpoint.Value); endpoint.Given() && (err != nil || u.Host == "") {
		return nil, credential.Errorf(credential.Usage, "%s is not a URL", endpoint.Name)
	}
	seconds, _ := strconv.ParseUint(s.setting("metadata_service_timeout").Value, 10, 16)
	attempts, _ := strconv.ParseUint(s.setting("metadata_service_num_attempts").Value, 10, 8)
	m := &metadata{probe: probe{client: web.NewDirectClient(), attempts: cmp.Or(attempts, 1)}}
	m.probe.client.Timeout = time.Duration(cmp.Or(seconds, 1)) * time.Second
	m.recorder = web.Recorder{Client: &http.Client{Transport: &m.probe}, Logger: s.Logger}
	options := imds.Options{
		Endpoint: endpoint.Value, HTTPClient: m.recorder.HTTPClient(), Retryer: awssdk.NopRetryer{},
		EnableFallback: awssdk.BoolTernary(!s.enabled("ec2_metadata_v1_disabled")), DisableDefaultTimeout: true,
	}
	if strings.EqualFold(s.setting("ec2_metadata_service_endpoint_mode").Value, "ipv6") {
		options.EndpointMode = imds.EndpointModeStateIPv6
	}
	m.client = imds.New(options)
	return m, nil
}

func (s *session) instanceRole() (*method, error) {
	if metadataDisabled() {
		return nil, nil
	}
	return &method{name: metadataName, get: func(ctx context.Context) (keys, error) {
		m, err := s.openMetadata()
		if err != nil {
			return keys{}, err
		}
		got, err := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = m.client }).Retrieve(ctx)
		if err != nil {
			return keys{}, s.explainMetadata(m, err)
		}
		if s.region == "" {
			s.region, s.askedInstance = m.region(ctx), true
		}
		// During an outage, the service keeps returning the expired keys, and AWS keeps accepting them.
		return fromSDK(got).allowExpired().validateTemporary(metadataName)
	}}, nil
}

// explainMetadata uses the last response and not the SDK's error text, which can quote credentials.
func (s *session) explainMetadata(m *metadata, err error) error {
	last := m.recorder.Last
	status := last.Status
	refused, hasCode := errors.AsType[*smithy.GenericAPIError](err)
	switch {
	case s.enabled("ec2_metadata_v1_disabled") && (!m.probe.answered || status == http.StatusForbidden):
		return s.noCredentials(metadataName + " gave no session token while version 1 is turned off")
	case !m.probe.answered:
		return s.noCredentials(metadataName + " did not answer")
	case last.Err != nil:
		return last.Err
	case status == http.StatusUnauthorized:
		return credential.Errorf(credential.NoCredentials, "%s needs a session token, and none arrived", metadataName).
			WithHint("in a container, raise the instance's metadata hop limit to 2, " +
				"or give the container a role of its own")
	case hasCode && refused.Code != "":
		return credential.Errorf(credential.Denied, "%s has no keys for the instance's role: %s", metadataName,
			redact.Excerpt(refused.Code+": "+refused.Message)).
			WithHint("check that the role exists and trusts ec2.amazonaws.com")
	case web.Transient(status) || (status == http.StatusOK && len(last.Body) > 0):
		return credential.Errorf(credential.Unavailable, "%s answered HTTP %d without credentials",
			metadataName, status)
	}
	return s.noCredentials(metadataName + " has no role")
}

// defaultToInstanceRegion uses the EC2 instance's region if no region is set. AWS's tools ask instance metadata on
// every machine, and wait for seconds if there is none. kubetoken asks only if a setting or the firmware indicates
// EC2.
func (s *session) defaultToInstanceRegion(ctx context.Context) {
	if s.region != "" || s.askedInstance || metadataDisabled() {
		return
	}
	s.askedInstance = true
	if !source.Variable("AWS_EC2_METADATA_DISABLED").Given() && !s.setting("ec2_metadata_service_endpoint").Given() &&
		!s.setting("ec2_metadata_service_endpoint_mode").Given() && !isEC2(os.DirFS("/sys")) {
		return
	}
	// A role or a login may belong to another partition than the machine.
	if region := s.instanceRegion(ctx); s.impliedRegion == "" || partitionOf(region) == partitionOf(s.impliedRegion) {
		s.region = region
	}
}

// isEC2 reads the firmware details from Linux. A Nitro instance names Amazon as its vendor, and a Xen instance names
// Amazon in its BIOS version.
func isEC2(sys fs.FS) bool {
	maker, _ := fs.ReadFile(sys, "class/dmi/id/sys_vendor")
	bios, _ := fs.ReadFile(sys, "class/dmi/id/bios_version")
	return bytes.HasPrefix(maker, []byte("Amazon EC2")) || bytes.Contains(bios, []byte("amazon"))
}

// instanceRegion returns "" on any machine but an EC2 instance.
func (s *session) instanceRegion(ctx context.Context) string {
	m, err := s.openMetadata()
	if err != nil || metadataDisabled() {
		return ""
	}
	return m.region(ctx)
}

func (m *metadata) region(ctx context.Context) string {
	answer, err := m.client.GetMetadata(ctx, &imds.GetMetadataInput{Path: "placement/region"})
	if err != nil {
		return ""
	}
	defer answer.Content.Close()
	text, _ := io.ReadAll(answer.Content)
	if region := strings.TrimSpace(string(text)); isRegion(region) {
		return region
	}
	return ""
}
