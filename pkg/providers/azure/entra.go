package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// sdkTransport carries the Azure SDKs' requests for one token.
// Their errors are never shown: explain says what happened.
type sdkTransport struct{ web.Recorder }

func newSDKTransport(client *http.Client) *sdkTransport {
	return &sdkTransport{web.Recorder{Client: client}}
}

func (t *sdkTransport) clientOptions(cloud cloud) azcore.ClientOptions {
	return azcore.ClientOptions{
		Cloud:     azcloud.Configuration{ActiveDirectoryAuthorityHost: cloud.authority},
		Transport: t.HTTPClient(),
		Retry:     policy.RetryOptions{MaxRetries: -1},
	}
}

// refusal is an OAuth error.
type refusal struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

// refusal returns the last response if it is an OAuth error from Entra.
func (t *sdkTransport) refusal() (r refusal, ok bool) {
	ok = t.Last.IsRefusal() && json.Unmarshal(t.Last.Body, &r) == nil && r.Code != "" &&
		r.Code != "temporarily_unavailable"
	return r, ok
}

// explain says why the SDK failed.
func (t *sdkTransport) explain(ctx context.Context) error {
	if t.Last.Err != nil {
		return t.Last.Err
	}
	if r, ok := t.refusal(); ok {
		return r.asError(credential.Denied)
	}
	if ctx.Err() != nil {
		return web.Unreachable(ctx, "Entra", ctx.Err())
	}
	if t.Last.Host == "" {
		return credential.Errorf(credential.Usage, "the Azure SDK refused its settings before it sent a request").
			WithHint("check the tenant, and AZURE_REGIONAL_AUTHORITY_NAME if it is set")
	}
	return t.Last.Unexpected()
}

func (r refusal) advice() advice { return adviceFor(aadstsCode(r.Description)) }

func (r refusal) asError(kind credential.Kind) *credential.Error {
	if r.advice().kind == credential.Unavailable {
		kind = credential.Unavailable
	}
	return credential.Errorf(kind, "Entra refused%s", detail(cmp.Or(r.Description, r.Code))).
		WithHint("%s", r.advice().hint)
}

// detail returns ": " and a service's message, or "" if there is none. Entra's trace and correlation IDs are left out.
func detail(message string) string {
	message, _, _ = strings.Cut(message, "Trace ID:")
	if line := redact.Excerpt(message); line != "" {
		return ": " + line
	}
	return ""
}
