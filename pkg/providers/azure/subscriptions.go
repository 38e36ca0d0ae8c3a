package azure

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// subscription is one to list, with the login that can see it.
type subscription struct {
	ID    string `json:"subscriptionId"`
	Name  string `json:"displayName"`
	State string `json:"state"`

	arm *resourceManager
}

// directory is the logins that a listing may use.
type directory struct {
	first *resourceManager
	// others are az's other users and tenants. A token sees the subscriptions of one tenant only.
	others []*resourceManager
}

func (a *aks) directory() (directory, error) {
	first, err := a.login()
	if err != nil {
		return directory{}, err
	}
	d := directory{first: a.resourceManager(first)}
	if first.account.identity() == nil || a.options.TenantID != "" {
		return d, nil
	}
	profile := readAzProfile()
	for _, account := range profile.Subscriptions {
		if d.of(account) != nil {
			continue
		}
		// If two users share a subscription, it is not known whose token az would give.
		if _, alone := profile.find(account.Subscription); !alone {
			continue
		}
		other, err := a.azLoginBy(first.reason, func() (azChoice, error) {
			now, _ := readAzProfile().find(account.Subscription)
			return azChoice{now, "--subscription", account.Subscription}, nil
		})
		if err != nil {
			return directory{}, err
		}
		d.others = append(d.others, a.resourceManager(other))
	}
	return d, nil
}

func (d directory) all() []*resourceManager { return append([]*resourceManager{d.first}, d.others...) }

// of returns the login of one of az's accounts, or nil.
func (d directory) of(account azAccount) *resourceManager {
	for _, arm := range d.all() {
		if arm.login.account.User == account.User && strings.EqualFold(arm.login.azTenant, account.Tenant) {
			return arm
		}
	}
	return nil
}

func (r *resourceManager) subscriptions(ctx context.Context) ([]subscription, error) {
	found, err := listARMPages[subscription](ctx, r, "/subscriptions", subscriptionsVersion,
		"name them with --subscriptions")
	for i := range found {
		found[i].arm = r
	}
	return slices.DeleteFunc(found, func(s subscription) bool { return s.State == "Deleted" || !isGUID(s.ID) }), err
}

// everySubscription reports a tenant that fails, and continues with the others.
func (d directory) everySubscription(ctx context.Context, report func(source.Scope)) []subscription {
	found := make([][]subscription, len(d.all()))
	source.Parallel(mostAtOnce, d.all(), func(i int, arm *resourceManager) {
		var err error
		if found[i], err = arm.subscriptions(ctx); err != nil {
			name := "the subscriptions of " + arm.login.who
			if tenant := arm.login.azTenant; tenant != "" {
				name += " in tenant " + tenant
			}
			report(source.Scope{Name: name, Err: err})
		}
	})
	return slices.Concat(found...)
}

// namedSubscriptions asks Resource Manager only about names that az does not know.
func (d directory) namedSubscriptions(
	ctx context.Context, names []string, report func(source.Scope),
) (found []subscription) {
	var profile azProfile
	if d.first.login.account.identity() != nil {
		profile = readAzProfile()
	}
	visible := sync.OnceValues(func() ([]subscription, error) { return d.first.subscriptions(ctx) })
	for _, name := range names {
		if account, known := profile.find(name); known && isGUID(account.Subscription) {
			found = append(found, subscription{ID: account.Subscription, arm: cmp.Or(d.of(account), d.first)})
			continue
		}
		if isGUID(name) {
			found = append(found, subscription{ID: name, arm: d.first})
			continue
		}
		all, err := visible()
		matches := slices.DeleteFunc(slices.Clone(all), func(s subscription) bool {
			return !strings.EqualFold(s.Name, name)
		})
		if found = append(found, matches...); len(matches) == 0 {
			report(
				source.Scope{
					Name: "subscription " + redact.Quote(name),
					Err:  cmp.Or(err, d.first.errNoSuchSubscription()),
				},
			)
		}
	}
	return found
}

func (r *resourceManager) errNoSuchSubscription() error {
	return credential.Errorf(credential.Denied, "%s sees no subscription of that name", r.login.who).
		WithHint("check the name and --tenant-id, or give the subscription's ID")
}
