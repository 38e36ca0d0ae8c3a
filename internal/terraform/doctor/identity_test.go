package doctor_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
)

// shells returns the variables of each shell, as NAME, VALUE pairs. doctor runs in none but the clean one.
func (c *scene) shells() map[string][]string {
	azureVariables := func(prefix, user string) []string {
		return []string{
			prefix + "TENANT_ID", azure.Tenant, prefix + "SUBSCRIPTION_ID", azure.Subscription,
			prefix + "CLIENT_ID", azure.ClientID(user), prefix + "CLIENT_SECRET", c.azure.Secret(user),
		}
	}
	machine := &testkit.Sandbox{Env: map[string]string{}}
	c.azure.LoginManaged(machine, "trudy")
	return map[string][]string{
		"clean": nil,
		"keys": slices.Concat(c.aws.Temporary("eve", time.Hour).Env(), azureVariables("ARM_", "eve"),
			[]string{"GOOGLE_OAUTH_ACCESS_TOKEN", c.gcp.AccessToken("eve")}),
		"profile": slices.Concat(azureVariables("ARM_", "mallory"), azureVariables("AZURE_", "trudy"), []string{
			"AWS_PROFILE", "mallory",
			"GOOGLE_CREDENTIALS", c.gcp.Key("mallory").String(),
			"GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", gcp.Email("trudy"),
			// Only the old plugins read these: gardenlogin, aws-iam-authenticator and kubelogin.
			"GL_ACCESS_LEVEL", "viewer",
			"DEFAULT_ROLE", aws.RoleARN("viewer"),
			"AAD_LOGIN_METHOD", "msi",
			"IDENTITY_ENDPOINT", machine.Env["IDENTITY_ENDPOINT"],
			"IDENTITY_HEADER", machine.Env["IDENTITY_HEADER"],
		}),
	}
}

// probe is what a Kubernetes resource of a probed configuration recorded.
type probe struct {
	// provider is NAME or NAME.ALIAS.
	provider string
	// user is the API server's answer, or starts with "error:".
	user string
}

func (r probe) hasUser() bool { return r.user != "" && !strings.HasPrefix(r.user, "error:") }

// observation is the result of one refresh.
type observation struct {
	probes map[string]probe
	// cloudUsers are the identities of the cloud providers that create or read a cluster.
	cloudUsers []string
	state      string
}

// observe refreshes an applied, probed configuration.
func (c *scene) observe(t *testing.T, s *testkit.Sandbox, args []string) observation {
	s.Terraform("terraform", folder, "refresh", args...).OK()
	seen := observation{probes: map[string]probe{}, state: s.Read(folder + "/terraform.tfstate")}
	var state struct {
		Resources []struct {
			Module, Mode, Type, Name, Provider string
			Instances                          []struct{ Attributes struct{ User, Caller string } }
		}
	}
	testkit.Must(t, json.Unmarshal([]byte(seen.state), &state))
	for _, r := range state.Resources {
		provider := strings.Replace(r.Provider[strings.LastIndex(r.Provider, "/")+1:], `"]`, "", 1)
		for i, instance := range r.Instances {
			if user := instance.Attributes.User; user != "" {
				address := strings.TrimPrefix(fmt.Sprintf("%s.%s.%s.%s[%d]", r.Module, r.Mode, r.Type, r.Name, i), ".")
				seen.probes[address] = probe{provider, user}
			} else if user, err := c.review(instance.Attributes.Caller); err == nil {
				seen.cloudUsers = append(seen.cloudUsers, user)
			}
		}
	}
	return seen
}

// checkIdentity compares each resource's user before and after the fix. edited names the changed provider blocks.
func checkIdentity(t *testing.T, shell string, old, fixed observation, edited map[string]bool) {
	if len(old.probes) != len(fixed.probes) || !slices.ContainsFunc(slices.Collect(maps.Values(fixed.probes)),
		probe.hasUser) {
		t.Errorf("%s shell: a resource is gone, or none has a user:\nbefore %v\nafter %v", shell, old.probes,
			fixed.probes)
	}
	for address, is := range fixed.probes {
		was := old.probes[address]
		t.Logf("%s shell: %s: %q -> %q", shell, address, was.user, is.user)
		switch {
		case was.hasUser():
			// An external id that the fix adds does not change who assumes the role.
			if is.user != was.user && !strings.HasPrefix(is.user, was.user+withExternalID) {
				t.Errorf("%s shell: %s was %q, and is now %q", shell, address, was.user, is.user)
			}
		case is.hasUser():
			if !slices.Contains(old.cloudUsers, is.user) {
				t.Errorf("%s shell: %s had no user (%s), and is now %q, but the cloud provider is %q", shell, address,
					was.user, is.user, old.cloudUsers)
			}
		case was.provider != is.provider || edited[is.provider]:
			t.Errorf("%s shell: %s has no user after its fix: %s", shell, address, is.user)
		}
	}
}

// editedProviders returns the provider blocks that differ, by NAME or NAME.ALIAS.
func (e *example) editedProviders(before, after map[string]string) map[string]bool {
	edited := map[string]bool{}
	for name, text := range after {
		if text == before[name] || !strings.HasSuffix(name, ".tf") {
			continue
		}
		old := providerBlocks(e.parse(before[name]))
		for provider, block := range providerBlocks(e.parse(text)) {
			if old[provider] == nil ||
				string(old[provider].BuildTokens(nil).Bytes()) != string(block.BuildTokens(nil).Bytes()) {
				edited[provider] = true
			}
		}
	}
	return edited
}

// checkShellsDiffer guards the property, which proves little unless each shell changes the cloud providers' identities.
func (c *scene) checkShellsDiffer(t *testing.T) {
	t.Parallel()
	s := c.newSandbox(t, true)
	c.offerProviders(s, cloudProviders())
	s.Write(folder+"/main.tf", `data "aws_eks_cluster" "this" { name = "prod" }
data "azurerm_kubernetes_cluster" "this" {}
data "google_container_cluster" "this" {}
`)
	want := map[string][]string{
		"clean":   {"aws:alice", "azure:alice", "google:" + gcp.Email("alice")},
		"keys":    {"aws:eve", "azure:eve", "google:" + gcp.Email("eve")},
		"profile": {"aws:mallory", "azure:mallory", "google:" + gcp.Email("trudy")},
	}
	s.Terraform("terraform", folder, "apply", "-auto-approve").OK()
	for shell, variables := range c.shells() {
		if got := c.observe(t, s.With(variables...), nil).cloudUsers; !slices.Equal(got, want[shell]) {
			t.Errorf("%s shell: the cloud providers are %q, want %q", shell, got, want[shell])
		}
	}
}
