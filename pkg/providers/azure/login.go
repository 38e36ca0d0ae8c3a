package azure

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// defaultScope turns a resource into a scope.
const defaultScope = "/.default"

// login is one chosen way to get tokens. Making one reads variables and files, and nothing slower.
type login struct {
	// method and reason say what was chosen and why.
	method, reason string
	// who names the identity in messages.
	who string
	// identity is the account and its credential, for the cache key. If it is nil, nothing is cached.
	identity []string
	// account is set by the Azure CLI's login alone, and azTenant is where its tokens come from.
	account  azAccount
	azTenant string
	// managedClientID is set for a user-assigned managed identity.
	managedClientID string
	// tenant is the ID or name of the tenant that issues the token. It is empty if another program chooses the tenant.
	tenant string
	fetch  func(ctx context.Context, resource string) (credential.Credential, error)
	// inTenant returns the same principal's login to another tenant.
	inTenant func(tenant string) (*login, error)
}

// errOneTenant is inTenant for an identity that exists in its own tenant alone.
func errOneTenant(string) (*login, error) {
	return nil, credential.Errorf(credential.Denied, "a managed identity gets tokens of its own tenant only").
		WithHint("log in as an application or a person that the cluster's tenant knows")
}

// cacheFor returns the cache, and the key of something that only this login may read back.
func (a *aks) cacheFor(l *login, label string, subject ...string) (*cache.Cache, cache.Key) {
	if l.identity == nil {
		return nil, cache.Key{}
	}
	return a.options.Cache, cache.Key{
		Source: sourceName, Label: label + " for " + l.who,
		Identity: slices.Concat(subject, []string{a.cloud.authority}, l.identity),
	}
}

// token returns l's access token for a resource.
func (a *aks) token(ctx context.Context, l *login, resource string) (credential.Credential, error) {
	store, key := a.cacheFor(l, "token to "+resource, "token", resource)
	return store.Credential(ctx, key, func(ctx context.Context) (credential.Credential, error) {
		a.log.Debug("asking for a token", "resource", resource)
		cred, err := l.fetch(ctx, resource)
		if err == nil {
			cred, err = checkToken(cred)
		}
		if err != nil {
			return credential.Credential{}, fmt.Errorf("%s login of %s: %w", l.method, l.who, err)
		}
		return cred, nil
	})
}

func checkToken(cred credential.Credential) (credential.Credential, error) {
	redact.Add(cred.Token)
	if !source.IsToken(cred.Token) || !cred.Expiry.After(time.Now()) {
		return credential.Credential{},
			credential.Errorf(credential.Unavailable, "the answer holds no token that is valid now").
				WithHint("check this machine's clock and any proxy")
	}
	// An exp claim in the past means that this machine's clock is wrong. The relative lifetime is then still right.
	claimed := readClaims(cred.Token).ExpiresAt
	if claimed != nil && claimed.After(time.Now()) && claimed.Before(cred.Expiry) {
		cred.Expiry = claimed.Time
	}
	return cred, nil
}
