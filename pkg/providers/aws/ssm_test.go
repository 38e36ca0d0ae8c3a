package aws_test

import (
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/awsconfig"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
	"github.com/kubetoken/kubetoken/pkg/providers/aws"
)

func TestSSMConfigChoosesTheIdentity(t *testing.T) {
	w := newWorld(t)
	w.asUser("alice")
	w.Write(".aws/credentials", w.expand(workKeys))
	own := w.inProcess(aws.Options{RoleARNs: []string{role("admin")}}).(awsconfig.Provider)
	for _, c := range []struct {
		provider          awsconfig.Provider
		profile, idPrefix string
	}{
		{own, "", "ASIA"},
		{own, "work", w.cloud.User("work").ID},
		{awsconfig.Default(nil, nil), "", w.cloud.User("alice").ID},
		{awsconfig.Default(nil, nil), "work", w.cloud.User("work").ID},
	} {
		config, err := c.provider.SSMConfig(t.Context(), c.profile, "")
		testkit.Must(t, err)
		got, err := config.Credentials.Retrieve(t.Context())
		if err != nil || !strings.HasPrefix(got.AccessKeyID, c.idPrefix) {
			t.Errorf("profile %q: got key %s, want %s; %v", c.profile, got.AccessKeyID, c.idPrefix, err)
		}
	}
	w.wantCalls("AssumeRole", 1)
}

func TestSSMConfigChoosesTheEndpoint(t *testing.T) {
	testkit.NewSandbox(t).With("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true").Enter()
	want := func(region, address string) {
		t.Helper()
		config, err := awsconfig.Default(nil, nil).SSMConfig(t.Context(), "", region)
		testkit.Must(t, err)
		if *config.BaseEndpoint != address {
			t.Errorf("%s: got %s, want %s", region, *config.BaseEndpoint, address)
		}
	}
	want("eu-west-1", "https://ssm.eu-west-1.amazonaws.com")
	want("fips-us-east-1", "https://ssm-fips.us-east-1.amazonaws.com")
	want("fips-us-gov-west-1", "https://ssm.us-gov-west-1.amazonaws.com")
	want("cn-north-1", "https://ssm.cn-north-1.amazonaws.com.cn")
	t.Setenv("AWS_USE_DUALSTACK_ENDPOINT", "true")
	want("us-east-1", "https://ssm.us-east-1.api.aws")
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "")
	t.Setenv("AWS_ENDPOINT_URL_SSM", "https://127.0.0.1:1/")
	want("us-east-1", "https://127.0.0.1:1")

	_, err := awsconfig.Default(nil, nil).SSMConfig(t.Context(), "", "")
	if credential.KindOf(err) != credential.Usage {
		t.Errorf("with no region: got %v", err)
	}
}
