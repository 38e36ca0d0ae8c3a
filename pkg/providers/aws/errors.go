package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	attemptsWhenThrottled = 12
	// If the clocks differ by more than this, the clock is the likely cause of a rejected signature.
	maxClockSkew = 4 * time.Minute
)

// apiError is an error response. Its code is empty if the response is not in AWS's format.
type apiError struct {
	service       service
	status        int
	code, message string
	// fromSDK is never shown, because its text can quote the response.
	fromSDK error
}

func (r *apiError) Error() string {
	text := fmt.Sprintf("%s answered %s: %s", r.service.title, redact.String(r.code), redact.Excerpt(r.message))
	return strings.TrimSuffix(text, ": ")
}

// isTransient reports throttling and the like, which STS sends as HTTP 400.
func (r *apiError) isTransient() bool {
	_, throttled := retry.DefaultThrottleErrorCodes[r.code]
	return throttled || strings.HasPrefix(r.code, "RequestTimeout") || r.code == "IDPCommunicationError" ||
		r.code == "SlowDownException"
}

// maxAttempts returns how many times in all to send a request that fails with r.
func (r *apiError) maxAttempts() int {
	switch {
	case web.Transient(r.status):
		// The transport has already retried what the status alone marks as transient.
	case r.isTransient():
		return attemptsWhenThrottled
	case r.code == "InvalidIdentityToken":
		// STS also returns this code for a valid token when it cannot fetch the issuer's keys.
		return retry.DefaultMaxAttempts
	}
	return 1
}

func codeOf(err error) string {
	if r, ok := errors.AsType[*apiError](err); ok {
		return r.code
	}
	return ""
}

// isRevoked reports an error that a new session may avoid. AWS revokes a role's sessions with a policy that denies
// them everything, so an explicit deny counts too.
func isRevoked(err error) bool {
	r, ok := errors.AsType[*apiError](err)
	return ok && (r.code == "UnrecognizedClientException" || r.code == "ExpiredTokenException" ||
		(r.code == "AccessDeniedException" && strings.Contains(r.message, "explicit deny")))
}

// send makes one request to AWS, retries while it is throttled, and classifies any failure.
func send[T any](ctx context.Context, s *session, c connection, request func() (T, error)) (T, error) {
	var pace web.Retry
	for {
		out, err := request()
		if err == nil {
			// Unsigned calls succeed whatever the clock says, but no cluster would accept the token.
			if c.Last.ClockAhead.Abs() >= tokenLife {
				return out, wrongClock(c.Last.ClockAhead)
			}
			return out, nil
		}
		if classified, ok := errors.AsType[*credential.Error](err); ok {
			return out, classified
		}
		r := asAPIError(c.service, err)
		if pace.Attempt() >= r.maxAttempts() || !pace.Wait(ctx) {
			return out, s.classify(ctx, r, c.Last.ClockAhead)
		}
	}
}

func asAPIError(from service, err error) *apiError {
	r, ok := errors.AsType[*apiError](err)
	if !ok {
		r = &apiError{service: from, fromSDK: err}
		if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
			r.status = response.HTTPStatusCode()
		}
		if api, ok := errors.AsType[smithy.APIError](err); ok {
			r.code, r.message = api.ErrorCode(), api.ErrorMessage()
		}
	}
	if r.code == "UnknownError" || len(r.code) > 64 || !containsOnly(r.code, alphanumeric+"._") {
		r.code = ""
	}
	return r
}

func (s *session) classify(ctx context.Context, r *apiError, clockAhead time.Duration) error {
	switch {
	case r.code == "" && ctx.Err() != nil:
		return web.Unreachable(ctx, r.service.title, ctx.Err())
	case r.code == "" && web.Transient(r.status):
		return credential.Errorf(credential.Unavailable, "%s, or a proxy in front of it, kept answering HTTP %d",
			r.service.title, r.status).WithHint("try again, or raise --timeout")
	case r.code == "":
		return notFromAWS(r.service, r.status)
	case r.isTransient() || web.Transient(r.status):
		return credential.Errorf(credential.Unavailable, "%w", r).WithHint("try again, or raise --timeout")
	}
	switch r.code {
	case "SignatureDoesNotMatch", "InvalidSignatureException", "RequestExpired", "RequestTimeTooSkewed":
		if clockAhead.Abs() > maxClockSkew {
			return wrongClock(clockAhead)
		}
		// AWS's message repeats the signed request, including the session token.
		r.message = ""
		return credential.Errorf(credential.Denied, "%w", r).
			WithHint("check that the secret access key belongs to the access key id")
	case "ExpiredToken", "ExpiredTokenException":
		return credential.Errorf(credential.NoCredentials, "%w", r).
			WithHint("renew the session or the token that these credentials come from")
	case "InvalidClientTokenId", "UnrecognizedClientException":
		return credential.Errorf(credential.Denied, "%w", r).
			WithHint("check that the keys are active, that the session token belongs to them, "+
				"and that region %s is enabled for their account", s.signingRegion())
	case "RegionDisabledException":
		return credential.Errorf(credential.Denied, "%w", r).
			WithHint("activate STS in %s under IAM's account settings, in the role's account; "+
				"or set --region to another region of the same partition", s.signingRegion())
	case "InvalidIdentityToken", "IDPRejectedClaim":
		return credential.Errorf(credential.Denied, "%w", r).
			WithHint("check that the role's account has an OIDC provider for the token's issuer and audience")
	case "ValidationError":
		return credential.Errorf(credential.Denied, "%w", r).
			WithHint("check the session's name and duration; a role assumed from another role lasts an hour at most")
	}
	if r.status == http.StatusNotFound && r.code != "ResourceNotFoundException" {
		return credential.Errorf(credential.Unavailable, "%w", r).WithHint("check the endpoint settings")
	}
	return credential.Errorf(credential.Denied, "%w", r).
		WithHint("add --debug to see which identity is used, and check that identity's permissions")
}

// notFromAWS is also for JSON that lacks the field that was asked for, because the SDK accepts any JSON object.
func notFromAWS(from service, status int) error {
	return credential.Errorf(credential.Unavailable, "the answer from %s (HTTP %d) is not in AWS's format", from.title,
		status).WithHint("check the endpoint settings and any proxy")
}

func wrongClock(clockAhead time.Duration) error {
	direction := "ahead of"
	if clockAhead < 0 {
		direction = "behind"
	}
	return credential.Errorf(credential.NoCredentials,
		"this machine's clock is %s %s AWS's, so AWS rejects its signatures",
		clockAhead.Abs().Round(time.Minute), direction).
		WithHint("correct the clock; virtual machines and WSL often drift while the host sleeps")
}
