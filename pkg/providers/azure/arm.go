package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	clustersVersion      = "2025-02-01"
	subscriptionsVersion = "2022-12-01"
	mostPages            = 1000
)

var errForbidden = errors.New("access is denied to")

// resourceManager is a client of Azure Resource Manager for one login. It is safe for concurrent use.
// It does not use azcore/arm, whose pipeline may register resource providers in the user's subscription.
type resourceManager struct {
	*aks
	login         *login
	url, audience string

	mu     sync.Mutex
	bearer string
}

func (a *aks) resourceManager(l *login) *resourceManager {
	r := &resourceManager{aks: a, login: l, url: a.cloud.arm, audience: a.cloud.armAudience}
	if cli, known := cloudNamed(l.account.Cloud); known && !a.cloud.chosen {
		r.audience = cli.armAudience
		if a.options.ARMEndpoint == "" {
			r.url = cli.arm
		}
	}
	return r
}

// callARM makes one request and decodes the answer. explain turns any other answer into an error.
func callARM[T any](
	ctx context.Context, r *resourceManager, method, address string, explain func(web.Answer) error,
) (result T, err error) {
	r.log.Debug("asking Resource Manager", "method", method, "url", address)
	answer, err := r.send(ctx, method, address)
	if err != nil {
		return result, err
	}
	if answer.Status != http.StatusOK || json.Unmarshal(answer.Body, &result) != nil {
		return result, explain(answer)
	}
	return result, nil
}

// listARMPages follows a listing to its end, past empty pages. With an error it returns the items so far.
func listARMPages[T any](ctx context.Context, r *resourceManager, path, version, grant string) (items []T, err error) {
	explain := func(answer web.Answer) error { return r.explain(answer, grant) }
	next := r.url + path + "?api-version=" + version
	for range mostPages {
		page, err := callARM[struct {
			Value    []T
			NextLink string
		}](ctx, r, http.MethodGet, next, explain)
		if err == nil && page.Value == nil {
			// Any other JSON would look like an empty list.
			err = errIncomplete()
		}
		if items = append(items, page.Value...); err != nil || page.NextLink == "" {
			return items, err
		}
		if page.NextLink == next || origin(page.NextLink) != origin(r.url) {
			return items, credential.Errorf(credential.Unavailable,
				"Resource Manager's link to the next page leads to the same page, or to another host").
				WithHint("check --arm-endpoint and any proxy")
		}
		next = page.NextLink
	}
	return items, credential.Errorf(credential.Unavailable, "the listing has more than %d pages", mostPages)
}

// errIncomplete is for JSON that lacks the field that was asked for, such as a proxy's.
func errIncomplete() error {
	return web.Answer{Host: "Resource Manager", Status: http.StatusOK}.Unexpected()
}

// origin leaves out https's own port, which Resource Manager's links may spell out.
func origin(raw string) string {
	u, err := url.Parse(strings.ToLower(raw))
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + strings.TrimSuffix(u.Host, ":443")
}

// send tries a second token after a 401, since Resource Manager can revoke one before it expires.
func (r *resourceManager) send(ctx context.Context, method, address string) (answer web.Answer, err error) {
	rejected := ""
	for range 2 {
		token, err := r.tokenOtherThan(ctx, rejected)
		if err != nil || token == rejected {
			return answer, err
		}
		answer, err = web.Send(ctx, web.DefaultClient(), web.Request{
			Method: method, URL: address,
			Header: map[string]string{"Accept": "application/json", "Authorization": "Bearer " + token},
		})
		if err != nil || answer.Status != http.StatusUnauthorized {
			return answer, err
		}
		rejected = token
	}
	return answer, nil
}

// tokenOtherThan returns the rejected token only if no other token is available.
func (r *resourceManager) tokenOtherThan(ctx context.Context, rejected string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bearer != rejected && r.bearer != "" {
		return r.bearer, nil
	}
	if rejected != "" {
		ctx = callctx.WithSeenRejection(ctx, time.Now())
	}
	cred, err := r.token(ctx, r.login, r.audience)
	r.bearer = cred.Token
	return r.bearer, err
}

// tenant returns the ID of the tenant that issued the login's token, or "" if it cannot be known.
func (r *resourceManager) tenant() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, tenant := range []string{readClaims(r.bearer).Tenant, r.login.tenant} {
		if isGUID(tenant) {
			return tenant
		}
	}
	return ""
}

// armError is Resource Manager's error, which AKS's own provider sends without the wrapper.
type armError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func parseARMError(body []byte) armError {
	var wrapped struct {
		armError
		Error armError `json:"error"`
	}
	_ = json.Unmarshal(body, &wrapped)
	return cmp.Or(wrapped.Error, wrapped.armError)
}

func (e armError) detail() string { return detail(e.Code + ": " + e.Message) }

// explain is for the answers that mean the same whatever was asked. grant is the hint for a 403.
func (r *resourceManager) explain(answer web.Answer, grant string) error {
	e := parseARMError(answer.Body)
	if e.Code == "" || !answer.IsRefusal() {
		return answer.Unexpected()
	}
	refused := credential.Errorf(credential.Denied, "Resource Manager refused %s%s", r.login.who, e.detail())
	switch {
	case e.Code == "SubscriptionNotFound" || e.Code == "InvalidAuthenticationTokenTenant":
		return refused.WithHint("check --subscription, and that --tenant-id is the subscription's tenant")
	case answer.Status == http.StatusUnauthorized:
		return refused.WithHint("check --environment and this machine's clock")
	case answer.Status == http.StatusForbidden:
		return credential.Errorf(credential.Denied, "%w %s%s", errForbidden, r.login.who, e.detail()).
			WithHint("%s", grant)
	}
	return credential.Errorf(credential.Unavailable, "Resource Manager answered HTTP %d%s", answer.Status, e.detail())
}
