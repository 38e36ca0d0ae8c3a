package azure

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// azChoice is the account that az will use, which is zero if it cannot be known, and the
// flag that selects it. That is a tenant or a subscription: az refuses both together.
type azChoice struct {
	account     azAccount
	flag, value string
}

func (c azChoice) args() []string {
	if c.flag == "" {
		return nil
	}
	return []string{c.flag, c.value}
}

// tenant returns the tenant that issues the token, or "" for az's default tenant.
func (c azChoice) tenant() string {
	switch c.flag {
	case "--tenant":
		return c.value
	case "--subscription":
		return c.account.Tenant
	}
	return ""
}

// azLogin lets both ARM_ and AZURE_ variables select one of az's accounts.
func (a *aks) azLogin(reason string) (*login, error) {
	return a.azLoginBy(reason, func() (azChoice, error) {
		return a.chooseAzAccount(inheritedTenant().Value, inheritedSubscription().Value), nil
	})
}

// azurermAzLogin ignores AZURE_ variables as azurerm does, except for the subscription of a named cluster.
func (a *aks) azurermAzLogin() (*login, error) {
	subscription := source.Variable("ARM_SUBSCRIPTION_ID")
	if a.options.Cluster != "" {
		subscription = inheritedSubscription()
	}
	return a.azLoginBy("ARM_USE_CLI is true", func() (azChoice, error) {
		return a.chooseAzAccount(source.Variable("ARM_TENANT_ID").Value, subscription.Value), nil
	})
}

// azLoginBy calls choose again after each run of az, to see that the account is still the same.
func (a *aks) azLoginBy(reason string, choose func() (azChoice, error)) (*login, error) {
	choice, err := choose()
	if err != nil {
		return nil, err
	}
	if !web.IsPlainName(choice.value, "-._ ") {
		return nil, credential.Errorf(credential.Usage, "the value for az's %s holds a character that is not allowed",
			choice.flag)
	}
	account := choice.account
	l := &login{
		method: "Azure CLI", reason: reason, who: cmp.Or(account.User.Name, "its current account"), account: account,
		azTenant: cmp.Or(choice.tenant(), account.Tenant),
	}
	if identity := account.identity(); identity != nil {
		l.identity = slices.Concat([]string{l.method, lastAzLogin()}, identity, choice.args())
	}
	l.inTenant = func(tenant string) (*login, error) {
		return a.azLoginBy(reason, func() (azChoice, error) { return chooseAzTenant(account, tenant) })
	}
	l.fetch = func(ctx context.Context, resource string) (credential.Credential, error) {
		az := tool{
			name: "az", configVariable: "AZURE_CONFIG_DIR", loginCommand: "az login", tenantFlag: "--tenant",
			tenant: choice.tenant(), scope: resource + defaultScope,
		}
		args := []string{"account", "get-access-token", "--output", "json", "--resource", resource}
		return az.token(ctx, append(args, choice.args()...), func() bool {
			now, _ := choose()
			return slices.Equal(now.account.identity(), account.identity())
		})
	}
	return l, nil
}

// chooseAzAccount takes the tenant and subscription from variables. Flags override them.
func (a *aks) chooseAzAccount(inheritedTenant, inheritedSubscription string) azChoice {
	profile := readAzProfile()
	current, _ := profile.current()
	tenant := a.options.TenantID

	subscription := cmp.Or(a.cluster.subscription, a.options.Subscription)
	account, listed := profile.find(cmp.Or(subscription, inheritedSubscription))
	switch {
	case listed && (tenant == "" || strings.EqualFold(tenant, account.Tenant)):
		return azChoice{account, "--subscription", account.Subscription}
	case subscription != "" && tenant == "" && a.options.Cluster == "":
		return azChoice{flag: "--subscription", value: subscription}
	case tenant == "" && current.isPerson():
		tenant = inheritedTenant
	}
	if tenant == "" || strings.EqualFold(tenant, current.Tenant) {
		return azChoice{account: current}
	}
	return azChoice{current, "--tenant", tenant}
}

// chooseAzTenant keeps the account's user. With --tenant alone, az would use its default user.
func chooseAzTenant(of azAccount, tenant string) (azChoice, error) {
	if of.isManaged() {
		_, err := errOneTenant(tenant)
		return azChoice{}, err
	}
	profile := readAzProfile()
	if current, _ := profile.current(); current.User == of.User {
		return azChoice{current, "--tenant", tenant}, nil
	}
	for _, account := range profile.Subscriptions {
		if account.User == of.User && strings.EqualFold(account.Tenant, tenant) {
			return azChoice{account, "--subscription", account.Subscription}, nil
		}
	}
	return azChoice{}, credential.Errorf(credential.LoginRequired, "az is not logged in there as %s", of.User.Name).
		WithHint("run `az login --tenant %s --allow-no-subscriptions` as that user", tenant)
}
