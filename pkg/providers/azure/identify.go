package azure

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Identify needs no request: an Entra token names its owner.
func (a *aks) Identify(_ context.Context, cred credential.Credential) (identity source.Identity, err error) {
	l, err := a.choose()
	if err == nil {
		identity.Origin, identity.Reason = l.method+" login of "+l.who, l.reason
	}
	c := readClaims(cred.Token)
	if c.Tenant == "" {
		if a.options.Cluster != "" && (cred.Token != "" || cred.ClientCertificate != nil) {
			identity.Roles = []string{"the cluster's local account " + a.localAccount()}
		}
		return identity, err
	}
	identity.Principal, identity.Account = c.user(), c.Tenant
	identity.Details = map[string]string{
		"object id": c.ObjectID, "client id": cmp.Or(c.AppID, c.AuthorizedParty),
		"audience": strings.Join(c.Audience, ", "), "groups": strings.Join(c.Groups, ", "),
	}
	maps.DeleteFunc(identity.Details, func(_, value string) bool { return value == "" })
	if c.hasTooManyGroups() {
		identity.Details["groups"] = "more than 200, so the token holds none"
		if !c.isPerson() {
			identity.Flaw = tooManyGroups
		}
	}
	return identity, err
}

const tooManyGroups = "the application is in more than 200 groups, and AKS looks groups up only for people"

func (a *aks) localAccount() string {
	if a.options.Admin {
		return "clusterAdmin"
	}
	return "clusterUser"
}
