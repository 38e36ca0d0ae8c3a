package aws

import (
	"crypto/x509"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Each seed is refused, and holds the marker where a decoder's own error would quote it.
func FuzzParseProcessOutput(f *testing.F) {
	const marker = "90817263"
	for _, seed := range []string{
		marker, `{"Version": ` + marker + `}`, `{"Version": 0.` + marker + `}`, `{"SecretAccessKey": "` + marker + `"`,
		`{"Version": 1, "SecretAccessKey": ` + marker + `}`, `{"Version": 1, "Expiration": "` + marker + `"}`,
	} {
		if _, err := parseProcessOutput([]byte(seed)); err == nil {
			f.Errorf("%s is accepted", seed)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, output string) {
		if _, err := parseProcessOutput([]byte(output)); err != nil && strings.Contains(err.Error(), marker) {
			t.Errorf("the error quotes the output: %v", err)
		}
	})
}

// A description gives a cluster that can be verified, or an error other than NotFound.
func FuzzDescription(f *testing.F) {
	ca := base64.StdEncoding.EncodeToString(testkit.NewCA().PEM)
	f.Add("https://a", ca)
	f.Add("http://a", ca)
	f.Add("https://a", base64.StdEncoding.EncodeToString([]byte("no PEM")))
	f.Fuzz(func(t *testing.T, endpoint, ca string) {
		cluster, err := description{types.Cluster{
			Status: "ACTIVE", Endpoint: &endpoint, CertificateAuthority: &types.Certificate{Data: &ca},
		}}.cluster()
		verifiable := strings.HasPrefix(strings.ToLower(cluster.Server), "https://") &&
			x509.NewCertPool().AppendCertsFromPEM(cluster.CertificateAuthority)
		if credential.KindOf(err) == credential.NotFound || (err == nil) != verifiable {
			t.Errorf("got %+v, %v", cluster, err)
		}
	})
}
