package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	iamVariable       = "GOOGLE_IAM_CREDENTIALS_CUSTOM_ENDPOINT"
	iamGcloudVariable = "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS"

	accountPrefix = "projects/-/serviceAccounts/"
	maxDelegates  = 16
)

func isAccount(text string) bool { return isName(text, "@.-_+'") }

// parseChain reads gcloud's syntax: delegates, then the account to act as.
func parseChain(given source.Setting) ([]string, error) {
	if !given.Given() {
		return nil, nil
	}
	chain := strings.Split(given.Value, ",")
	if len(chain) > maxDelegates+1 {
		return nil, credential.Errorf(credential.Usage, "%s names more than the limit of %d delegates", given.Name,
			maxDelegates)
	}
	for i, account := range chain {
		// A service account's `name` in Terraform is projects/P/serviceAccounts/EMAIL.
		if _, email, found := strings.Cut(account, "/serviceAccounts/"); found {
			account = email
		}
		chain[i] = strings.TrimSpace(account)
		if isID := strings.Trim(chain[i], "0123456789") == ""; !isAccount(chain[i]) ||
			(!isID && !strings.Contains(chain[i], "@")) {
			return nil, credential.Errorf(credential.Usage,
				"%s must be a service account's email address, after any comma-separated delegates", given.Name)
		}
	}
	return chain, nil
}

// impersonation is a request to IAM's generateAccessToken.
type impersonation struct {
	url       string
	delegates []string
	// seconds is zero for Google's default of an hour.
	seconds int
}

func (g *gke) impersonation() (impersonation, error) {
	base, err := g.apiBase("iamcredentials", iamVariable)
	chain, last := g.chain, len(g.chain)-1
	return impersonation{
		url: base + "/" + accountPrefix + chain[last] + ":generateAccessToken", delegates: chain[:last],
	}, err
}

func accountIn(impersonationURL string) string {
	account := strings.TrimSuffix(path.Base(impersonationURL), ":generateAccessToken")
	if account = strings.ReplaceAll(account, "%40", "@"); !isAccount(account) {
		return "a service account"
	}
	return account
}

func (i impersonation) body() []byte {
	request := struct {
		Scope     []string `json:"scope"`
		Lifetime  string   `json:"lifetime"`
		Delegates []string `json:"delegates,omitempty"`
	}{Scope: scopes, Lifetime: strconv.Itoa(cmp.Or(i.seconds, 3600)) + "s"}
	for _, delegate := range i.delegates {
		request.Delegates = append(request.Delegates, accountPrefix+path.Base(delegate))
	}
	body, _ := json.Marshal(request)
	return body
}

// impersonate caches the caller's token and the target's token separately, so that several targets share one login.
func (g *gke) impersonate(base login, request impersonation) login {
	target := accountIn(request.url)
	call := apiCall{
		url:  request.url,
		body: request.body(),
		explain: func(f googleError) error {
			return credential.Errorf(credential.Denied, "%s may not impersonate %s: %s", base.who, target, f).
				WithHint("check the address, and that the caller has roles/iam.serviceAccountTokenCreator on " +
					"that account " +
					"(if federated, roles/iam.workloadIdentityUser)")
		},
	}
	acting := login{who: target + " (through " + base.who + ")"}
	if base.identity != nil {
		acting.identity = slices.Concat([]string{"impersonation", call.url, string(call.body)}, base.identity)
	}
	acting.fetch = func(ctx context.Context) (credential.Credential, error) {
		body, err := g.callAPI(ctx, base, call)
		if err != nil {
			return credential.Credential{}, err
		}
		var answer struct {
			Token  string    `json:"accessToken"`
			Expiry time.Time `json:"expireTime"`
		}
		if json.Unmarshal(body, &answer) != nil {
			return credential.Credential{}, noToken("IAM")
		}
		return checkIssued("IAM", answer.Token, answer.Expiry)
	}
	return acting
}
