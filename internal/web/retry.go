package web

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 4 * time.Second
	// Throttling ends after a wait. A dead host or a broken server seldom recovers that quickly.
	attemptsWhenThrottled = 12
	attemptsWhenBroken    = 4
)

// Answer is a whole HTTP response.
type Answer struct {
	// Host is the server that was asked. It is set even if no response arrived.
	Host   string
	Status int
	Header http.Header
	Body   []byte
}

// IsRefusal reports whether the server itself rejected the request, and was not just busy or broken.
func (a Answer) IsRefusal() bool {
	return a.Status >= http.StatusBadRequest && a.Status != http.StatusProxyAuthRequired && !Transient(a.Status)
}

// Unexpected is the error for a response that is neither the result nor an error in the API's own format.
func (a Answer) Unexpected() error {
	if Transient(a.Status) {
		return credential.Errorf(credential.Unavailable, "%s is throttling or failing (HTTP %d)", a.Host, a.Status).
			WithHint("try again, or raise --timeout")
	}
	return credential.Errorf(credential.Unavailable, "%s answered HTTP %d with unexpected content", a.Host, a.Status).
		WithHint("check the endpoint, and any proxy or captive portal")
}

// Request is an HTTP request that is safe to repeat.
type Request struct {
	// Method defaults to POST if there is a Body, and otherwise to GET.
	Method, URL string
	// Header's empty values are not sent.
	Header map[string]string
	// Body is JSON.
	Body []byte
}

// Send builds the request and passes it to Do.
func Send(ctx context.Context, client *http.Client, r Request) (Answer, error) {
	method, header := http.MethodGet, http.Header{}
	if r.Body != nil {
		method = http.MethodPost
		header.Set("Content-Type", "application/json")
	}
	for name, value := range r.Header {
		if value != "" {
			header.Set(name, value)
		}
	}
	req, err := http.NewRequestWithContext(ctx, cmp.Or(r.Method, method), r.URL, bytes.NewReader(r.Body))
	if err != nil {
		// The error would quote the URL, which may hold a secret.
		return Answer{}, credential.Errorf(credential.Malformed, "the server's address is not a URL")
	}
	req.Header = header
	return Do(client, req)
}

// Do sends req, which must be safe to repeat, and retries broken connections,
// throttling and server faults while req's context leaves time. Any answer that
// arrived last is returned, whatever its status; every error is Unavailable.
func Do(client *http.Client, req *http.Request) (Answer, error) {
	ctx := req.Context()
	var retry Retry
	for {
		answer, err := once(client, req)
		answer.Host = req.URL.Host
		seconds, _ := strconv.ParseUint(answer.Header.Get("Retry-After"), 10, 16)
		retry.Shortest = time.Duration(seconds) * time.Second
		if retry.Attempt() >= attemptsFor(answer, err) || !retry.Wait(ctx) {
			if err != nil {
				return Answer{Host: answer.Host}, Unreachable(ctx, answer.Host, err)
			}
			return answer, nil
		}
	}
}

func once(client *http.Client, req *http.Request) (Answer, error) {
	req = req.Clone(req.Context())
	if req.GetBody != nil {
		body, err := req.GetBody()
		if err != nil {
			return Answer{}, err
		}
		req.Body = body
	}
	resp, err := client.Do(req)
	if err != nil {
		return Answer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Answer{Status: resp.StatusCode, Header: resp.Header, Body: body}, err
}

func attemptsFor(answer Answer, err error) int {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, classified := errors.AsType[*credential.Error](err)
	switch {
	case untrusted || classified:
		return 1
	case err != nil:
		return attemptsWhenBroken
	case answer.Status == http.StatusTooManyRequests:
		return attemptsWhenThrottled
	case Transient(answer.Status):
		return attemptsWhenBroken
	}
	return 1
}

// Transient reports whether an HTTP status is about the server's current state, so that a retry may succeed.
func Transient(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= 500
}

// backoff returns a jittered pause that doubles with each attempt, counted from 1.
func backoff(attempt int) time.Duration {
	limit := min(firstPause<<min(attempt-1, 10), longestPause)
	return limit/2 + rand.N(limit/2)
}

// Retry paces the attempts of one operation, with a random pause that doubles each time. The zero value retries for
// as long as the context leaves time.
type Retry struct {
	// Until, if set, is a deadline in addition to the context's.
	Until time.Time
	// Shortest and Longest, if set, bound the pause.
	Shortest, Longest time.Duration

	waited int
}

// Attempt returns the number of the current attempt, counted from 1.
func (r *Retry) Attempt() int { return r.waited + 1 }

// Wait pauses, and reports whether to try again. It returns false at once if the next attempt would have no time
// left, so that the caller reports the real cause and not a timeout.
func (r *Retry) Wait(ctx context.Context) bool {
	pause := max(min(backoff(r.Attempt()), cmp.Or(r.Longest, longestPause)), r.Shortest)
	left := callctx.Remaining(ctx, time.Minute)
	if !r.Until.IsZero() {
		left = min(callctx.Remaining(ctx, time.Until(r.Until)), time.Until(r.Until))
	}
	r.waited++
	return pause+firstPause < left && callctx.Sleep(ctx, pause)
}

// Unreachable explains a transport error. It leaves out the URL, whose query may hold a secret.
func Unreachable(ctx context.Context, host string, err error) error {
	if classified, ok := errors.AsType[*credential.Error](err); ok {
		return classified
	}
	if ctx.Err() != nil {
		return credential.Errorf(credential.Unavailable, "%s did not answer in time: %w", host, context.Cause(ctx)).
			WithHint("check the network and the proxy variables, or raise --timeout")
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	failure := credential.Errorf(credential.Unavailable, "cannot reach %s: %w", host, err)
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return failure.WithHint("check this machine's clock")
	}
	return failure.WithHint("check the network, the proxy variables and the trusted CAs")
}
