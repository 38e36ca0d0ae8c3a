package azure

import (
	"cmp"
	"net/url"
	"strings"
	"unicode"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// clusterID names a cluster. Its subscription is empty until flags, variables or the Azure CLI give one.
type clusterID struct{ subscription, group, name string }

func parseClusterID(o Options) (clusterID, error) {
	if o.Cluster == "" {
		return clusterID{}, nil
	}
	id := clusterID{o.Subscription, o.ResourceGroup, o.Cluster}
	if strings.Contains(o.Cluster, "/") {
		var err error
		if id, err = parseResourceID(o.Cluster); err != nil {
			return clusterID{}, source.About("cluster", err)
		}
		if !strings.EqualFold(cmp.Or(o.Subscription, id.subscription), id.subscription) ||
			!strings.EqualFold(cmp.Or(o.ResourceGroup, id.group), id.group) {
			return clusterID{}, source.BadOption("cluster",
				"--subscription or --resource-group differs from the resource ID in --cluster", "leave them out")
		}
	}
	switch {
	case id.group == "":
		return clusterID{}, source.BadOption("resource-group", "--cluster needs --resource-group",
			"add it, or give the cluster's whole resource ID")
	case id.name == "" || len(id.name) > 63 || !web.IsPlainName(id.name, "-_"):
		return clusterID{}, source.BadOption("cluster",
			"the cluster's name must be at most 63 letters, digits, hyphens and underscores", "")
	case !isGroupName(id.group):
		return clusterID{}, errGroupName()
	}
	return id, nil
}

func errGroupName() error {
	return source.BadOption("resource-group",
		"the resource group's name must be at most 90 letters, digits and -_.(), and not end in a dot", "")
}

func parseResourceID(raw string) (clusterID, error) {
	parts := strings.Split(strings.Trim(raw, "/"), "/")
	if len(parts) == 8 && isGUID(parts[1]) {
		switch strings.ToLower(strings.Join([]string{parts[0], parts[2], parts[4], parts[5], parts[6]}, "/")) {
		case "subscriptions/resourcegroups/providers/microsoft.containerservice/managedclusters":
			return clusterID{parts[1], parts[3], parts[7]}, nil
		case "subscriptions/resourcegroups/providers/microsoft.kubernetes/connectedclusters":
			return clusterID{}, errProofOfPossession()
		}
	}
	return clusterID{},
		credential.Errorf(credential.Usage, "--cluster is neither a name nor an AKS cluster's resource ID").
			WithHint(
				"an ID is /subscriptions/ID/resourceGroups/GROUP" +
					"/providers/Microsoft.ContainerService/managedClusters/NAME")
}

func errProofOfPossession() error {
	return credential.Errorf(credential.Usage,
		"proof-of-possession tokens, which Azure Arc clusters take, are not supported").
		WithHint("keep kubelogin for this cluster")
}

func isGroupName(name string) bool {
	return len([]rune(name)) <= 90 && !strings.HasSuffix(name, ".") && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.()", r)
	})
}

func isGUID(s string) bool {
	return len(s) == 36 && strings.Count(s, "-") == 4 && strings.Trim(s, "0123456789abcdefABCDEF-") == ""
}

func inheritedSubscription() source.Setting {
	return source.Variable("ARM_SUBSCRIPTION_ID", "AZURE_SUBSCRIPTION_ID")
}

// complete fills in the subscription's ID. account is the Azure CLI's, or zero.
func (id clusterID) complete(account azAccount) (clusterID, error) {
	id.subscription = cmp.Or(id.subscription, inheritedSubscription().Value, account.Subscription)
	if strings.EqualFold(id.subscription, account.Name) {
		id.subscription = account.Subscription
	}
	if !isGUID(id.subscription) {
		return clusterID{}, credential.Errorf(credential.Usage, "--cluster needs a subscription's ID").
			WithHint("give --subscription, set ARM_SUBSCRIPTION_ID, or run `az login`")
	}
	return id, nil
}

// placeOf reads only the flags, and leaves out what they do not say. Azure ignores the case of all three names.
func placeOf(o Options) source.Place {
	o.tidy()
	id := clusterID{o.Subscription, o.ResourceGroup, o.Cluster}
	if strings.Contains(o.Cluster, "/") {
		id, _ = parseResourceID(o.Cluster)
	}
	if !isGUID(id.subscription) {
		id.subscription = ""
	}
	return source.Place{
		Account: strings.ToLower(id.subscription), Area: strings.ToLower(id.group), Name: strings.ToLower(id.name),
	}
}

func (id clusterID) resourceID() string {
	return "/subscriptions/" + id.subscription + "/resourceGroups/" + id.group +
		"/providers/Microsoft.ContainerService/managedClusters/" + id.name
}

// path is the resource ID as a URL holds it.
func (id clusterID) path() string {
	id.group = url.PathEscape(id.group)
	return id.resourceID()
}
