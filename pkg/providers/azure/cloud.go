package azure

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// cloud is where Entra and Resource Manager are. Its URLs have no trailing slash.
type cloud struct {
	// names are azurerm's, then kubelogin's and the Azure CLI's, in lower case.
	names       []string
	authority   string
	arm         string
	armAudience string
	// chosen is false when nothing named a cloud and the public one is assumed.
	chosen bool
	// discover makes MSAL ask the public cloud whether authority is really Entra.
	discover bool
}

func knownClouds() []cloud {
	return []cloud{
		{
			names:     []string{"public", "global", "azurecloud", "azurepublic", "azurepubliccloud"},
			authority: "https://login.microsoftonline.com", arm: "https://management.azure.com",
			armAudience: "https://management.core.windows.net/",
		},
		{
			names: []string{
				"usgovernment", "usgovernmentl4", "usgovernmentl5", "dod", "azureusgovernment",
				"azureusgovernmentcloud",
			},
			authority: "https://login.microsoftonline.us", arm: "https://management.usgovcloudapi.net",
			armAudience: "https://management.core.usgovcloudapi.net/",
		},
		{
			names:     []string{"china", "azurechinacloud"},
			authority: "https://login.chinacloudapi.cn", arm: "https://management.chinacloudapi.cn",
			armAudience: "https://management.core.chinacloudapi.cn/",
		},
	}
}

// cloudNames returns the main name of each cloud.
func cloudNames() (names []string) {
	for _, c := range knownClouds() {
		names = append(names, c.names[0])
	}
	return names
}

func findCloud(matches func(cloud) bool) (cloud, bool) {
	clouds := knownClouds()
	i := slices.IndexFunc(clouds, matches)
	if i < 0 {
		return clouds[0], false
	}
	clouds[i].chosen = true
	return clouds[i], true
}

func cloudNamed(name string) (cloud, bool) {
	return findCloud(func(c cloud) bool { return slices.Contains(c.names, strings.ToLower(name)) })
}

func cloudOfAuthority(authority string) (cloud, bool) {
	// China's Entra has two names.
	authority = strings.Replace(authority, "//login.partner.microsoftonline.cn", "//login.chinacloudapi.cn", 1)
	return findCloud(func(c cloud) bool { return c.authority == authority })
}

// chooseCloud never guesses, since a wrong guess sends a secret to another cloud.
func chooseCloud(o Options) (cloud, error) {
	c, err := baseCloud(o)
	if err != nil {
		return cloud{}, err
	}
	authority := source.Flag("--authority-host", o.AuthorityHost)
	if !c.chosen {
		authority = cmp.Or(authority, source.Variable("AZURE_AUTHORITY_HOST"))
	}
	if authority.Given() {
		u, err := url.Parse(strings.ToLower(authority.Value))
		if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" {
			return cloud{}, source.BadOption(
				optionOf(authority),
				authority.Name+" must be an https:// URL with no path",
				"",
			)
		}
		host := "https://" + u.Host
		owner, known := cloudOfAuthority(host)
		if !c.chosen {
			c = owner
		}
		// Discovery costs a request, is not needed for Entra's own hosts, and cannot verify a loopback host.
		c.authority, c.discover = host, !known && !o.DisableInstanceDiscovery && !web.IsLoopback(u.Hostname())
	}
	if o.ARMEndpoint != "" {
		u, err := web.ParseEndpoint("--arm-endpoint", o.ARMEndpoint)
		if err != nil {
			return cloud{}, source.About("arm-endpoint", err)
		}
		c.arm = u.Scheme + "://" + u.Host + strings.TrimRight(u.EscapedPath(), "/")
	}
	return c, nil
}

func baseCloud(o Options) (cloud, error) {
	if metadata := source.Variable("ARM_METADATA_HOSTNAME"); metadata.Given() && o.Environment == "" {
		arm := "https://" + strings.ToLower(metadata.Value)
		c, known := findCloud(func(c cloud) bool { return c.arm == arm })
		if !known && (o.AuthorityHost == "" || (o.Cluster != "" && o.ARMEndpoint == "")) {
			return cloud{}, credential.Errorf(credential.Usage, "%s names a cloud that kubetoken does not know",
				metadata.Name).
				WithHint("give its --authority-host and, with --cluster, its --arm-endpoint")
		}
		return c, nil
	}
	name := cmp.Or(source.Flag("--environment", o.Environment), source.Variable("ARM_ENVIRONMENT"))
	c, known := cloudNamed(name.Value)
	if name.Given() && !known {
		return cloud{}, source.BadOption(optionOf(name), name.Name+" is not a known cloud",
			"use public, usgovernment or china; for another cloud give --authority-host and --arm-endpoint")
	}
	return c, nil
}
