package aws

import (
	"cmp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// partition is a group of regions that accept the same credentials. Host names come from the SDK.
type partition struct {
	id, regionPrefix string
	// defaultRegion is used for signing when no region is set.
	defaultRegion string
}

// The last partition matches every region that the others do not.
var partitions = [...]partition{
	{"aws-cn", "cn-", "cn-northwest-1"},
	{"aws-us-gov", "us-gov-", "us-gov-west-1"},
	{"aws-eusc", "eusc-", "eusc-de-east-1"},
	{"aws-iso", "us-iso-", "us-iso-east-1"},
	{"aws-iso-b", "us-isob-", "us-isob-east-1"},
	{"aws-iso-e", "eu-isoe-", "eu-isoe-west-1"},
	{"aws-iso-f", "us-isof-", "us-isof-south-1"},
	{"aws", "", "us-east-1"},
}

func (p partition) isIsolated() bool { return strings.HasPrefix(p.id, "aws-iso") }

func partitionOf(region string) (p partition) {
	for _, p = range partitions {
		if strings.HasPrefix(region, p.regionPrefix) {
			break
		}
	}
	return p
}

// isRegion checks only the format, so that new regions work at once. The check matters because a region becomes part
// of a host name.
func isRegion(text string) bool {
	parts := strings.Split(text, "-")
	for i, part := range parts {
		alphabet := lowerCase
		if i == len(parts)-1 {
			alphabet = digits
		}
		if part == "" || !containsOnly(part, alphabet) {
			return false
		}
	}
	return len(parts) >= 3 && len(text) < 64
}

// parseRegion also accepts fips-us-east-1 and us-east-1-fips, which select the region's FIPS hosts in AWS's tools.
func parseRegion(given source.Setting) (region string, fips bool, err error) {
	text := strings.ToLower(given.Value)
	if text == "" || text == "aws-global" {
		return "", false, nil
	}
	if region = withoutFIPS(text); !isRegion(region) {
		return "", false, credential.Errorf(credential.Usage, "%s is not a region such as eu-west-1", given.Name).
			WithHint("give the region alone: no zone letter, no quotes and no comment after it")
	}
	return region, region != text, nil
}

func withoutFIPS(region string) string {
	return strings.ReplaceAll(strings.ReplaceAll(region, "fips-", ""), "-fips", "")
}

func (s *session) usesFIPS() bool { return s.fipsRegion || s.enabled("use_fips_endpoint") }

func (s *session) implyPartitionOf(resource string) {
	parsed, _ := arn.Parse(resource)
	for _, p := range partitions {
		if p.id == parsed.Partition {
			s.impliedRegion = p.defaultRegion
		}
	}
}

// signingRegion may differ from the cluster's region, because a cluster accepts tokens from its whole partition.
func (s *session) signingRegion() string {
	return cmp.Or(s.region, s.impliedRegion, partitionOf("").defaultRegion)
}
