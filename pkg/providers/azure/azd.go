package azure

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func (a *aks) azdLogin(reason string) (*login, error) {
	tenant := cmp.Or(source.Flag("--tenant-id", a.options.TenantID), inheritedTenant())
	if err := checkID(tenant); err != nil {
		return nil, err
	}
	return azdLoginTo(tenant.Value, reason), nil
}

// azdLoginTo leaves the tenant to azd if it is empty.
func azdLoginTo(tenant, reason string) *login {
	account := azdAccount()
	l := &login{
		method: "Azure Developer CLI", reason: reason, who: "its current account", tenant: tenant,
		inTenant: func(other string) (*login, error) { return azdLoginTo(other, reason), nil },
	}
	if account != nil {
		l.identity = append([]string{
			l.method, tenant, lastLogin(azdFolder(), "auth.json"), lastAzLogin(),
		}, account...)
	}
	l.fetch = func(ctx context.Context, resource string) (credential.Credential, error) {
		azd := tool{
			name: "azd", configVariable: "AZD_CONFIG_DIR", loginCommand: "azd auth login", tenantFlag: "--tenant-id",
			tenant: tenant, scope: resource + defaultScope,
		}
		args := []string{"auth", "token", "--output", "json", "--no-prompt", "--scope", azd.scope}
		if tenant != "" {
			args = append(args, "--tenant-id", tenant)
		}
		return azd.token(ctx, args, func() bool { return account == nil || slices.Equal(azdAccount(), account) })
	}
	return l
}

func azdFolder() string { return configFolder("AZD_CONFIG_DIR", ".azd") }

// azdAccount returns the settings that decide whose token azd gives, or nil if they cannot be read.
func azdAccount() []string {
	if source.Variable("AZD_AUTH_ENDPOINT").Given() {
		return nil
	}
	dir := azdFolder()
	auth, config := readConfig(dir, "auth.json"), readConfig(dir, "config.json")
	host, _ := os.Hostname()
	account := []string{dir, host, string(auth), string(config), os.Getenv("AZURE_SUBSCRIPTION_ID")}
	own := bytes.Contains(auth, []byte(`"currentUser"`))

	var settings struct {
		Auth struct{ UseAzCliAuth json.RawMessage }
	}
	_ = json.Unmarshal(config, &settings)
	delegates := strings.ToLower(strings.Trim(string(settings.Auth.UseAzCliAuth), `"`))
	if delegates == "true" || delegates == "t" || delegates == "1" {
		current, ok := readAzProfile().current()
		account, own = append(account, current.identity()...), ok
	}
	if !own {
		return nil
	}
	return account
}
