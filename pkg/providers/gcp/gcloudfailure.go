package gcp

import (
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// gcloudFailure classifies a failure by gcloud's message, because gcloud exits with 1 for every cause.
func gcloudFailure(stderr, status, who string) error {
	reason := status
	// Warnings, and HTTP logs where those are on, come before this line.
	if _, message, found := strings.Cut("\n"+stderr, "\nERROR: "); found {
		stderr = message
		reason, _, _ = strings.Cut(strings.TrimPrefix(message, "(gcloud.config.config-helper) "), "\n")
	}
	// For an expired login from another identity provider, gcloud prints only its advice.
	if reason == "Please run:" {
		reason = "the login has expired"
	}
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool {
			return strings.Contains(strings.ToLower(stderr), phrase)
		})
	}
	kind, hint := credential.NoCredentials, "run `gcloud auth login`, or see `gcloud auth list`"
	switch policy := policyHint(stderr); {
	case policy != "":
		kind, hint = credential.Denied, policy
	// gcloud follows these messages with advice about every kind of login, which the later cases must not match.
	case says("does not have any valid credentials", "have an active account"):
	case says("max retries exceeded", "connectionerror", "transporterror", "connection aborted",
		"unable to find the server", "timed out"):
		kind, hint = credential.Unavailable, "check the network and gcloud's proxy settings"
	// gcloud reports these as a failed impersonation or refresh, followed by Google's response.
	case says("unavailable", "resource_exhausted", "internal_failure", "rate_limit_exceeded", "server_error"):
		kind, hint = credential.Unavailable, "try again later"
	case says("failed to impersonate", "permission_denied"):
		kind, hint = credential.Denied,
			"check that the account has roles/iam.serviceAccountTokenCreator on the service account"
	case says("invalid jwt", "account not found", "activate-service-account"):
		kind, hint = credential.Denied, "check that the service account's key is still enabled"
	case says("reauthenticat", "invalid_grant", "problem refreshing"):
		kind, hint = credential.LoginRequired, "run `gcloud auth login`"
	}
	return credential.Errorf(kind, "gcloud gave no token for %s: %s", who, redact.Excerpt(reason)).WithHint("%s", hint)
}
