package azure_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/azure"
)

func bind(t *testing.T, args ...string) source.Binding {
	r, err := cmdline.Parse(append([]string{"aks"}, args...), host.Environment{})
	testkit.Must(t, err)
	return r.Bind()
}

func (s scene) byName() []string {
	return []string{"--cluster", "prod", "--resource-group", standin.ResourceGroup, "--arm-endpoint", s.cloud.ARM.URL}
}

func TestFindPinsTheCluster(t *testing.T) {
	s, _ := withCluster(t, standin.Cluster{PublicURL: "https://127.0.0.1:2", Tenant: standin.OtherTenant})
	s.set("ARM_SUBSCRIPTION_ID", standin.Subscription)
	s.Enter()
	binding := bind(t, s.byName()...)
	found := must(source.Find(t.Context(), must(binding.New(source.Env{}))))
	names := []string{"prod.hcp.azmk8s.invalid", "prod.privatelink.azmk8s.invalid", "prod.portal.azmk8s.invalid"}
	pins := map[string]string{
		"subscription": standin.Subscription, "tenant-id": standin.Tenant, "cluster-tenant-id": standin.OtherTenant,
	}
	if found.Server != server || !slices.Equal(found.OtherAddresses, names) || !maps.Equal(found.Pins, pins) {
		t.Errorf("%s is also %q, with pins %v", found.Server, found.OtherAddresses, found.Pins)
	}

	// Another shell's subscription and tenant then have no say.
	args := s.byName()
	for name, value := range found.Pins {
		args = append(args, "--"+name, value)
	}
	s.set("ARM_SUBSCRIPTION_ID", standin.OtherTenant, "ARM_TENANT_ID", standin.OtherTenant)
	s.isGuest("alice", args...)
}

func TestSubscriptionIsPinnedWhereverItIsKnownOffline(t *testing.T) {
	cloud := standin.New(t)
	for name, c := range map[string]struct {
		login, flag string
		env         []string
		missing     bool
	}{
		"nothing names one":     {login: "secret", missing: true},
		"a name that is not az": {login: "secret", flag: "Subscription 1", missing: true},
		"azurerm's variable":    {login: "secret", env: []string{"ARM_SUBSCRIPTION_ID", standin.Subscription}},
		"the SDKs' variable":    {login: "pod", env: []string{"AZURE_SUBSCRIPTION_ID", standin.Subscription}},
		"az's default":          {login: "az"},
		"a name that az knows":  {login: "az", flag: "subscription 1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, cloud, "alice")
			logins[c.login](s)
			s.With(c.env...).Enter()
			binding := bind(t, append(s.byName(), "--subscription", c.flag)...)
			pins := must(binding.Pin())
			switch typed := cmp.Or(pins.Resolved["subscription"], c.flag); {
			case c.missing != (pins.Missing == "subscription"), c.missing == (pins.Flags["subscription"] != ""):
				t.Errorf("the pins are %+v", pins)
			case !c.missing && (pins.Flags["subscription"] != standin.Subscription || strings.Contains(typed, " ")):
				t.Errorf("the pins are %+v, and the flag is %q", pins, typed)
			}
		})
	}
	if cloud.Requests() != 0 {
		t.Error("pinning used the network")
	}
}

// The provider's schema and generated files rest on these traits.
func TestSecretsAndPathsAreMarked(t *testing.T) {
	definition, _ := source.Lookup("aks")
	for _, option := range definition.Options() {
		secret := strings.HasSuffix(option.Name, "secret") || strings.HasSuffix(option.Name, "password")
		if option.Has(source.Secret) != secret || option.Has(source.Path) != strings.Contains(option.Usage, "`file`") {
			t.Errorf("--%s has the traits %v", option.Name, option.Traits)
		}
	}
}
