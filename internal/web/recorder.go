package web

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/kubetoken/kubetoken/internal/redact"
)

// Recorder sends an SDK's requests through Do, and keeps the last outcome. An SDK's own errors lose the type of the
// cause and quote whole bodies, so callers explain a failure from the recorded outcome. Turn the SDK's own retries off.
// A Recorder serves one request at a time.
type Recorder struct {
	Client *http.Client
	// Context, if set, replaces each request's own. Some libraries give theirs none.
	Context context.Context
	// Logger, if set, is told of each exchange at debug level.
	Logger *slog.Logger

	// Last is zero until a request is made.
	Last Exchange
}

// Exchange is how a request ended: with an Answer, or with an Err that is safe to show.
type Exchange struct {
	Answer
	Err error
	// ClockAhead is how far this machine's clock is ahead of the answer's Date, or 0 if it has none.
	ClockAhead time.Duration
}

// HTTPClient returns a client whose requests r carries.
func (r *Recorder) HTTPClient() *http.Client { return &http.Client{Transport: r} }

// RoundTrip also marks the secrets in a form for redaction, since a refusal may quote the request.
func (r *Recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := r.Context
	if ctx == nil {
		ctx = req.Context()
	}
	req = req.Clone(ctx)
	if req.Body != nil {
		body, err := io.ReadAll(req.Body)
		_ = req.Body.Close()
		if err != nil {
			return nil, err
		}
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		redactForm(body)
	}
	r.debug("sending a request", "method", req.Method, "host", req.URL.Host, "path", req.URL.Path)
	answer, err := Do(r.Client, req)
	r.Last = Exchange{Answer: answer, Err: err}
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(answer.Header.Get("Date")); err == nil {
		r.Last.ClockAhead = time.Since(date)
	}
	r.debug("answered", "status", answer.Status, "clock-ahead", r.Last.ClockAhead.Truncate(time.Second))
	return &http.Response{
		StatusCode: answer.Status, Status: strconv.Itoa(answer.Status) + " " + http.StatusText(answer.Status),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: answer.Header, Request: req,
		Body: io.NopCloser(bytes.NewReader(answer.Body)), ContentLength: int64(len(answer.Body)),
	}, nil
}

func (r *Recorder) debug(message string, args ...any) {
	if r.Logger != nil {
		r.Logger.Debug(message, args...)
	}
}

// redactForm covers the OAuth grants that a library makes or keeps itself, which its caller never sees.
func redactForm(body []byte) {
	form, _ := url.ParseQuery(string(body))
	for _, field := range []string{
		"assertion", "client_assertion", "subject_token", "refresh_token", "device_code", "code", "code_verifier",
	} {
		redact.Add(form[field]...)
	}
}
