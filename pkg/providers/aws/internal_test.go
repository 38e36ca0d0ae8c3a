package aws

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestStderrIsHiddenAfterAQuickSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heard := &listener{}
		a := &stderrRelay{terminal: heard}
		fmt.Fprintln(a, "using the cached session")
		told := a.end(false)
		time.Sleep(time.Minute)
		if told || len(heard.messages) != 0 {
			t.Errorf("told %q", heard.messages)
		}
	})
}

type listener struct {
	credential.Terminal
	messages []string
}

func (l *listener) Tell(message string) { l.messages = append(l.messages, message) }

func TestAnUnreadableFileMattersOnlyIfItCouldDecideWhoSigns(t *testing.T) {
	t.Setenv("AWS_SECRET_ACCESS_KEY", "example")
	t.Setenv("AWS_CREDENTIAL_EXPIRATION", "")
	s := &session{eks: &eks{}, files: &sharedFiles{unreadable: fs.ErrPermission}}
	for id, want := range map[string]error{"AKIAEXAMPLE": nil, "": fs.ErrPermission} {
		t.Setenv("AWS_ACCESS_KEY_ID", id)
		if _, err := s.chooseAsCLI(); !errors.Is(err, want) {
			t.Errorf("with key %q: got %v", id, err)
		}
	}
}

func TestEC2IsKnownByItsFirmware(t *testing.T) {
	for firmware, want := range map[[2]string]bool{
		{"Amazon EC2\n", "1.0\n"}: true, {"Xen\n", "4.11.amazon\n"}: true, {"Xen\n", "4.17\n"}: false, {}: false,
	} {
		if got := isEC2(fstest.MapFS{
			"class/dmi/id/sys_vendor": {Data: []byte(firmware[0])}, "class/dmi/id/bios_version": {
				Data: []byte(firmware[1]),
			},
		}); got != want {
			t.Errorf("%q: got %t", firmware, got)
		}
	}
}

func TestAgentAddresses(t *testing.T) {
	for given, want := range map[[2]string]string{
		{"/v2/credentials/x", "https://ignored.example"}: "http://169.254.170.2/v2/credentials/x",
		{"@other.example/", ""}:                          "http://169.254.170.2/@other.example/",
		{"", "http://169.254.170.23/v1/credentials"}:     "http://169.254.170.23/v1/credentials",
		{"", "http://[fd00:ec2::23]/v1/credentials"}:     "http://[fd00:ec2::23]/v1/credentials",
		{"", "https://vault.example/aws"}:                "https://vault.example/aws",
		{"", "http://vault.example/aws"}:                 "",
	} {
		got, err := containerEndpoint(given[0], given[1])
		if (err != nil) != (want == "") || (err == nil && got.String() != want) {
			t.Errorf("%q: got %v, %v", given, got, err)
		}
	}
}

func TestAnInvalidOptionIsNamed(t *testing.T) {
	const arn = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
	for want, options := range map[string]Options{
		"cluster":          {},
		"cluster-id":       {ClusterID: "a\x01"},
		"account":          {Cluster: arn, Account: "444455556666"},
		"region":           {Cluster: "prod", Region: "eu-west-1a"},
		"credential-chain": {Cluster: "prod", CredentialChain: "go"},
		"role-arn":         {Cluster: "prod", RoleARNs: []string{"admin"}},
		"session-name":     {Cluster: "prod", SessionName: "two words"},
		"source-identity":  {Cluster: "prod", SourceIdentity: "x"},
		"duration":         {Cluster: "prod", Duration: time.Minute},
	} {
		if _, err := New(options); source.FieldOf(err) != want {
			t.Errorf("%v is about %q, want %s", err, source.FieldOf(err), want)
		}
	}
}
