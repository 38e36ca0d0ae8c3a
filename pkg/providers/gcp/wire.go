package gcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const proxyHint = "try again; if it lasts, check the endpoint and whether a proxy is in the way"

var errTokenRefused = errors.New("does not accept the token")

// Both are made on first use, which a cached token never reaches.
var (
	client = sync.OnceValue(func() *http.Client {
		transport := web.NewTransport(nil)
		transport.Proxy = proxyFor
		return web.NewClient(transport)
	})
	directClient = sync.OnceValue(func() *http.Client {
		transport := web.NewTransport(nil)
		transport.Proxy = nil
		return web.NewClient(transport)
	})
)

func proxyFor(req *http.Request) (*url.URL, error) {
	if isInstanceAddress(req.URL.Hostname()) {
		return nil, nil
	}
	return http.ProxyFromEnvironment(req)
}

// isInstanceAddress matches other clouds' metadata services. Through a proxy they would answer for the proxy's machine.
func isInstanceAddress(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && (address.IsLinkLocalUnicast() || address.String() == "fd00:ec2::254")
}

// wire carries the OAuth library's requests, some of which have no context, and remembers the last outcome.
type wire struct {
	ctx    context.Context
	host   string
	answer web.Answer
	err    error
}

func (w *wire) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(w.ctx)
	if req.Body != nil {
		body, err := io.ReadAll(req.Body)
		_ = req.Body.Close()
		if err != nil {
			return nil, err
		}
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		form, _ := url.ParseQuery(string(body))
		redact.Add(form.Get("assertion"), form.Get("subject_token"))
	}
	w.host = req.URL.Host
	if w.answer, w.err = web.Do(client(), req); w.err != nil {
		return nil, w.err
	}
	return &http.Response{StatusCode: w.answer.Status, Header: w.answer.Header, Body: io.NopCloser(bytes.NewReader(w.answer.Body)), Request: req}, nil
}

// fault is a refusal in Google's own words.
type fault struct{ code, message string }

func (f fault) String() string {
	return oneLine(strings.TrimSuffix(f.code+": "+f.message, ": "))
}

// oneLine makes another program's words fit to show. It cuts last, so that no secret is cut short of being recognised.
func oneLine(text string) string {
	return fmt.Sprintf("%.400s", strings.Join(strings.Fields(redact.String(text)), " "))
}

// parseFault reads OAuth's error format and that of Google's APIs. It reports
// whether Google judged the request itself, as opposed to being busy or not reached.
func parseFault(answer web.Answer) (f fault, judged bool) {
	var oauth struct {
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	var api struct {
		Error struct {
			Code    int    `json:"code"`
			Status  string `json:"status"`
			Message string `json:"message"`
		} `json:"error"`
	}
	if json.Unmarshal(answer.Body, &oauth) == nil && isWord(oauth.Error, "_") {
		f = fault{oauth.Error, oauth.Description}
	} else if json.Unmarshal(answer.Body, &api) == nil && api.Error.Code == answer.Status && api.Error.Status != "" {
		f = fault{api.Error.Status, api.Error.Message}
	}
	busy := web.Transient(answer.Status) || f.code == "RESOURCE_EXHAUSTED" || f.code == "rate_limit_exceeded" || f.code == "quota_exceeded"
	return f, f.code != "" && answer.Status >= http.StatusBadRequest && !busy
}

func unavailable(host string, answer web.Answer, f fault) error {
	detail := ""
	if f.code != "" {
		detail = " (" + f.String() + ")"
	}
	return credential.Errorf(credential.Unavailable, "%s answered HTTP %d%s", host, answer.Status, detail).WithHint(proxyHint)
}

// apiBase returns a Google API's v1 URL with no trailing slash. Terraform's
// variable for it includes the version, and gcloud's does not.
func apiBase(service, terraformVariable, gcloudVariable string) (string, error) {
	override := variable(terraformVariable, gcloudVariable)
	if override.value == "" {
		return "https://" + service + "." + publicUniverse + "/v1", nil
	}
	base, err := web.ParseEndpoint(override.from, override.value)
	if err != nil {
		return "", err
	}
	if override.from == gcloudVariable || strings.Trim(base.Path, "/") == "" {
		base = base.JoinPath("v1")
	}
	return strings.TrimRight(base.String(), "/"), nil
}

// apiCall is a request to one of Google's APIs.
type apiCall struct {
	method, url string
	body        []byte
	// quotaProject, if set, is billed for the call.
	quotaProject string
	// explain turns Google's refusal into an error. It is not asked about a refused token.
	explain func(fault) error
}

// call returns the body of a 200.
func (g *gke) call(ctx context.Context, as login, call apiCall) (body []byte, err error) {
	err = g.withToken(ctx, as, func(token string) error {
		req, err := http.NewRequestWithContext(ctx, call.method, call.url, bytes.NewReader(call.body))
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+token)
		if call.body != nil {
			req.Header.Set("Content-Type", "application/json")
		}
		if call.quotaProject != "" {
			req.Header.Set("X-Goog-User-Project", call.quotaProject)
		}
		g.Logger.Debug("calling Google", "host", req.URL.Host, "path", req.URL.Path)
		answer, err := web.Do(client(), req)
		if err != nil || answer.Status == http.StatusOK {
			body = answer.Body
			return err
		}
		fault, judged := parseFault(answer)
		switch {
		case !judged:
			return unavailable(req.URL.Host, answer, fault)
		case answer.Status == http.StatusUnauthorized:
			return credential.Errorf(credential.Denied, "%s %w for %s", req.URL.Host, errTokenRefused, as.who).
				WithHint("renew the credentials; a token given in a variable lasts an hour and is never refreshed")
		}
		return call.explain(fault)
	})
	return body, err
}
