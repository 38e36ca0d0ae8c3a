package provider

import (
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

func TestSSHSettings(t *testing.T) {
	testkit.NewSandbox(t).Enter()
	const (
		eks = `eks = { cluster = "prod" }, cluster_endpoint = "a.test", `
		key = `ssh_key = "s3cr3t-marker"`
	)
	pinned := testkit.NewSSHKey().Fingerprint()
	old, _ := read(t, eks+`cluster_proxy = "ssh://ops@old.test", ssh_host_key = "`+pinned+`", `+key)
	if strings.Contains(old.json(), "marker") || clusterSchema().Attributes[sshKeyAttribute] != nil {
		t.Fatal("the state can hold the private key")
	}
	remembered := ", remembered = " + quote(old.json())
	for _, c := range []struct {
		block, proxy, hostKey string
		unknown               []string
	}{
		{eks + `cluster_proxy = "ssm://i-0abc", ssh_host_key = "any", ` + key, "ssm://i-0abc", "", nil},
		{eks + `cluster_proxy = unknown, ssh_host_key = "any", ` + key, "", "", []string{"cluster_proxy"}},
		{eks + `cluster_proxy = "ssh://a@b", ssh_key = unknown`, "ssh://a@b", "", []string{"ssh_key"}},
		// Without its fingerprint, a new bastion must not be checked against known_hosts or the old fingerprint.
		{eks + `cluster_proxy = "ssh://a@b", ssh_host_key = unknown`, "ssh://a@b", "", []string{"ssh_host_key"}},
		{
			`cluster = {` + eks + `cluster_proxy = "ssh://a@b", ssh_host_key = unknown` + remembered + `}, ` + key,
			"ssh://ops@old.test", pinned, nil,
		},
		{
			`cluster = {` + eks + `cluster_proxy = unknown, ssh_host_key = "any"` + remembered + `}, ` + key,
			"ssh://ops@old.test", pinned, nil,
		},
		{`cluster = {` + eks + `cluster_proxy = "ssh://a@b"}, ssh_host_key = "any", ` + key, "ssh://a@b", "any", nil},
	} {
		s, diags := read(t, c.block)
		r := s.request
		if len(diags) > 0 || r.ClusterProxy != c.proxy || r.SSHHostKey != c.hostKey ||
			!slices.Equal(s.unknown, c.unknown) || c.hostKey != "" && r.SSHKey == "" {
			t.Errorf("%s: %q, %q, unknown %v, %v", c.block, r.ClusterProxy, r.SSHHostKey, s.unknown, diags)
		}
	}

	_, diags := read(t, eks+`cluster_proxy = "ssh://a@b", ssh_host_key = "s3cr3t-marker"`)
	if len(diags) != 1 || diags[0].(diag.DiagnosticWithPath).Path().String() != "ssh_host_key" ||
		!strings.Contains(diags[0].Summary(), "ssh_host_key must be") {
		t.Errorf("a bad fingerprint gives %v", diags)
	}
}

func TestOldClusterIsNotJudgedThroughAnotherProxy(t *testing.T) {
	testkit.NewSandbox(t).Enter()
	const eks, closed = `eks = { cluster = "prod" }, `, `cluster_endpoint = "https://127.0.0.1:1"`
	for route, kept := range map[string]bool{"": false, `, cluster_proxy = "ssm://i-0abc"`: true} {
		old, _ := read(t, eks+closed+route)
		s, _ := read(t, `cluster = {`+eks+`cluster_endpoint = "https://127.0.0.1:2", replaced_in_run = unknown, `+
			`remembered = `+quote(old.json())+`}`)
		c, err := openConnection(s, &auth.Backend{Request: s.request}, nil)
		testkit.Must(t, err)
		if got := (&alias{settings: s}).leavesLiveCluster(c); got != kept {
			t.Errorf("with the old route %q, leavesLiveCluster is %t", route, got)
		}
		c.Close()
	}
}

func TestOnlyABastionThatMayBeNewIsWaitedFor(t *testing.T) {
	r := newResourceServer(t)
	const instance, tag, ssh = "ssm://i-01", "ssm://tag:Name=bastion", "ssh://ops@a.test"
	through := func(route string) string {
		return `eks = { cluster = "prod" }, cluster_endpoint = "a.test", cluster_proxy = ` + quote(route)
	}
	longAgo := func(route string) string {
		s, _ := read(t, through(route))
		return ", remembered = " + quote(s.json())
	}

	config := encode(t, r.kind, through(instance))
	created, err := r.ApplyResourceChange(t.Context(), &tfprotov6.ApplyResourceChangeRequest{
		TypeName: "kubetoken_cluster", Config: config, PlannedState: config,
	})
	testkit.Must(t, err)
	justNow := r.open(created.NewState).text(rememberedAttribute)
	refreshed, err := r.ReadResource(t.Context(),
		&tfprotov6.ReadResourceRequest{TypeName: "kubetoken_cluster", CurrentState: created.NewState})
	testkit.Must(t, err)
	for _, later := range []*tfprotov6.DynamicValue{
		refreshed.NewState, r.plan(refreshed.NewState, through(instance)).PlannedState,
	} {
		if got := r.open(later).text(rememberedAttribute); got != justNow {
			t.Errorf("remembered changes from %s to %s", justNow, got)
		}
	}

	for resource, want := range map[string]bool{
		through(instance) + longAgo(instance):                              false,
		through(tag) + ", remembered = unknown, replaced_in_run = unknown": false,
		through(instance) + ", remembered = " + quote(justNow):             true,
		through(instance) + longAgo("ssm://i-02"):                          true,
		// The apply may have put a new machine behind these.
		through(tag) + longAgo(tag): true,
		through(ssh) + longAgo(ssh): true,
	} {
		if s, diags := read(t, "cluster = {"+resource+"}"); len(diags) > 0 || s.bastionMayBeNew() != want {
			t.Errorf("%s: want %t; %v", resource, want, diags)
		}
	}
}
