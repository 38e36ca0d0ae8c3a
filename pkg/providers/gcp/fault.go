package gcp

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const proxyHint = "try again; if it lasts, check the endpoint and whether a proxy is in the way"

// fault is a failure in Google's own words. It is zero for an answer in any other format.
type fault struct{ code, message string }

func (f fault) String() string {
	return redact.Excerpt(strings.TrimSuffix(f.code+": "+f.message, ": "))
}

// apiFault reads the error format of Google's APIs.
func apiFault(answer web.Answer) fault {
	var body struct {
		Error struct {
			Code    int    `json:"code"`
			Status  string `json:"status"`
			Message string `json:"message"`
		} `json:"error"`
	}
	if json.Unmarshal(answer.Body, &body) != nil || body.Error.Code != answer.Status {
		return fault{}
	}
	return fault{body.Error.Status, body.Error.Message}
}

// oauthFault reads OAuth's error format, or that of the APIs, which STS uses too.
func oauthFault(answer web.Answer) fault {
	var body struct {
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	if json.Unmarshal(answer.Body, &body) != nil || !isName(body.Error, "_") {
		return apiFault(answer)
	}
	return fault{body.Error, body.Description}
}

// refuses reports whether Google judged the request itself, as opposed to being busy or not reached.
func (f fault) refuses(answer web.Answer) bool {
	switch f.code {
	case "", "RESOURCE_EXHAUSTED", "rate_limit_exceeded", "quota_exceeded", "temporarily_unavailable":
		return false
	}
	return answer.Status >= http.StatusBadRequest && !web.Transient(answer.Status)
}

func unavailable(host string, answer web.Answer, f fault) error {
	detail := ""
	if f.code != "" {
		detail = " (" + f.String() + ")"
	}
	return credential.Errorf(credential.Unavailable, "%s answered HTTP %d%s", host, answer.Status, detail).
		WithHint(proxyHint)
}

// policyHint is for refusals that logging in again cannot cure, though gcloud advises it. It is "" for any other text.
func policyHint(text string) string {
	says := func(phrase string) bool { return strings.Contains(strings.ToLower(text), phrase) }
	switch {
	case says("context aware access") || (says("access_denied") && says("account restricted")):
		return "Context-Aware Access blocks this device or network; use one that your organisation allows, " +
			"or ask its administrator"
	case says("admin_policy_enforced") || says("org_internal") || says("access_not_configured"):
		return "your organisation does not allow this account to use the program that logged in; ask its administrator"
	}
	return ""
}
