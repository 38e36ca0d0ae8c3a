package gcp

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
)

const proxyHint = "try again; if the error persists, check the endpoint and any proxy"

// googleError is the code and message of an error response. It is zero if the response is not in Google's format.
type googleError struct{ code, message string }

func (f googleError) String() string {
	return redact.Excerpt(strings.TrimSuffix(f.code+": "+f.message, ": "))
}

// parseAPIError reads the error format of Google's APIs.
func parseAPIError(answer web.Answer) googleError {
	var body struct {
		Error struct {
			Code    int    `json:"code"`
			Status  string `json:"status"`
			Message string `json:"message"`
		} `json:"error"`
	}
	if json.Unmarshal(answer.Body, &body) != nil || body.Error.Code != answer.Status {
		return googleError{}
	}
	return googleError{body.Error.Status, body.Error.Message}
}

// parseOAuthError reads OAuth's error format, and also the APIs' format, because STS uses both.
func parseOAuthError(answer web.Answer) googleError {
	var body struct {
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	if json.Unmarshal(answer.Body, &body) != nil || !isName(body.Error, "_") {
		return parseAPIError(answer)
	}
	return googleError{body.Error, body.Description}
}

// isRejection reports whether Google rejected the request itself, and was not just busy or unreachable.
func (f googleError) isRejection(answer web.Answer) bool {
	switch f.code {
	case "", "RESOURCE_EXHAUSTED", "rate_limit_exceeded", "quota_exceeded", "temporarily_unavailable":
		return false
	}
	return answer.IsRefusal()
}

// unexpected is the error for a response that is not a rejection. It adds Google's message, if there is one.
func (f googleError) unexpected(answer web.Answer) error {
	if f.code == "" {
		return answer.Unexpected()
	}
	return fmt.Errorf("%w: %s", answer.Unexpected(), f)
}

// policyHint returns a hint for a denial by an organisation's policy, or "" for any other text. gcloud advises a new
// login in these cases, which does not help.
func policyHint(text string) string {
	says := func(phrase string) bool { return strings.Contains(strings.ToLower(text), phrase) }
	switch {
	case says("context aware access") || (says("access_denied") && says("account restricted")):
		return "Context-Aware Access blocks this device or network; use an approved device and network, " +
			"or ask your administrator"
	case says("admin_policy_enforced") || says("org_internal") || says("access_not_configured"):
		return "your organisation does not allow this account to use the program that logged in; ask your administrator"
	}
	return ""
}
