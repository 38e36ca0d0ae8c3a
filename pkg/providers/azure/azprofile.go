package azure

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/ini"
	"github.com/kubetoken/kubetoken/internal/source"
)

// largestProfile leaves room for tens of thousands of subscriptions.
const largestProfile = 16 << 20

// azProfile is azureProfile.json, where the Azure CLI lists who is logged in. It holds no secret.
type azProfile struct {
	Subscriptions []azAccount `json:"subscriptions"`
}

// azAccount is one user's access to one subscription.
type azAccount struct {
	Subscription string `json:"id"`
	Name         string `json:"name"`
	Tenant       string `json:"tenantId"`
	Cloud        string `json:"environmentName"`
	IsDefault    bool   `json:"isDefault"`
	User         struct {
		Name            string `json:"name"`
		Type            string `json:"type"`
		ManagedIdentity string `json:"assignedIdentityInfo"`
		CloudShell      bool   `json:"cloudShellID"`
	} `json:"user"`
}

// configFolder returns the absolute folder that the variable names, or the usual one in the home folder, or "".
func configFolder(name, usual string) string {
	if dir := source.Variable(name); dir.Given() {
		absolute, _ := filepath.Abs(dir.Value)
		return absolute
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, usual)
}

func azFolder() string { return configFolder("AZURE_CONFIG_DIR", ".azure") }

// readConfig returns nil for a file that cannot be read. az or azd reports the problem when it runs.
func readConfig(dir, name string) []byte {
	if dir == "" {
		return nil
	}
	data, _ := host.ReadText(filepath.Join(dir, name), largestProfile)
	return data
}

// lastLogin marks when a tool last wrote its list of accounts, which it does at each login and not for a token.
// People log in again to get a token with a new group or role.
func lastLogin(dir, name string) string {
	info, err := os.Stat(filepath.Join(dir, name))
	if err != nil {
		return ""
	}
	return info.ModTime().UTC().Format(time.RFC3339Nano)
}

func lastAzLogin() string { return lastLogin(azFolder(), "azureProfile.json") }

func readAzProfile() azProfile {
	profile := parseAzProfile(readConfig(azFolder(), "azureProfile.json"))
	// The CLI sees only the accounts of its active cloud.
	active := activeAzCloud()
	profile.Subscriptions = slices.DeleteFunc(profile.Subscriptions, func(account azAccount) bool {
		return account.Cloud != "" && !strings.EqualFold(account.Cloud, active)
	})
	return profile
}

func parseAzProfile(data []byte) azProfile {
	var profile azProfile
	if json.Unmarshal(data, &profile) != nil {
		return azProfile{}
	}
	return profile
}

// activeAzCloud is what `az cloud set` chose.
func activeAzCloud() string {
	if name := source.Variable("AZURE_CLOUD_NAME"); name.Given() {
		return name.Value
	}
	// az itself reports a file that it cannot parse.
	config, _ := ini.Parse(string(readConfig(azFolder(), "config")))
	return cmp.Or(config.Section("cloud")["name"], "AzureCloud")
}

// only returns the account that matches. If several match, it returns none, since az's choice is not known.
func (p azProfile) only(matches func(azAccount) bool) (azAccount, bool) {
	found := slices.DeleteFunc(slices.Clone(p.Subscriptions), func(account azAccount) bool {
		return !matches(account)
	})
	if len(found) != 1 || found[0].User.Name == "" {
		return azAccount{}, false
	}
	return found[0], true
}

func (p azProfile) current() (azAccount, bool) {
	return p.only(func(account azAccount) bool { return account.IsDefault })
}

// find takes a subscription's ID or name.
func (p azProfile) find(subscription string) (azAccount, bool) {
	return p.only(func(account azAccount) bool {
		return subscription != "" &&
			(strings.EqualFold(account.Subscription, subscription) || strings.EqualFold(account.Name, subscription))
	})
}

// identity is nil for the zero account.
func (c azAccount) identity() []string {
	if c.User.Name == "" {
		return nil
	}
	identity := []string{azFolder(), c.Cloud, c.Tenant, c.User.Type, c.User.Name, c.User.ManagedIdentity}
	if c.User.ManagedIdentity != "" {
		// Every machine's identity has the same name in the profile.
		host, _ := os.Hostname()
		identity = append(identity, host)
	}
	return identity
}

// isManaged is true for managed identities and Cloud Shell, where az refuses --tenant.
func (c azAccount) isManaged() bool { return c.User.ManagedIdentity != "" || c.User.CloudShell }

func (c azAccount) isPerson() bool { return c.User.Type == "user" && !c.isManaged() }
