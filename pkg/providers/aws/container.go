package aws

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/smithy-go"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const ecsHost = "169.254.170.2"

// container gets keys from the ECS or EKS Pod Identity agent, which caches them itself.
func (s *session) container() (*method, error) {
	endpoint, err := containerEndpoint(source.Variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").Value,
		source.Variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").Value)
	if endpoint == nil {
		return nil, err
	}
	name := "the container credentials endpoint at " + endpoint.Host
	return &method{name: name, get: func(ctx context.Context) (keys, error) {
		token, err := containerToken()
		if err != nil {
			return keys{}, err
		}
		agent := &agentClient{web.Recorder{Client: web.NewDirectClient(), Logger: s.Logger}}
		got, err := endpointcreds.New(endpoint.String(), func(o *endpointcreds.Options) {
			o.HTTPClient, o.Retryer, o.AuthorizationToken = agent, awssdk.NopRetryer{}, token
		}).Retrieve(ctx)
		if err != nil {
			return keys{}, explainAgent(name, agent.Last, err)
		}
		return s.allowExpiredUnderSDK(fromSDK(got)).validateFromServer(name)
	}}, nil
}

// agentClient hides a response of JSON null from the SDK, which panics on it.
type agentClient struct{ web.Recorder }

func (a *agentClient) Do(req *http.Request) (*http.Response, error) {
	resp, err := a.RoundTrip(req)
	if err == nil && bytes.HasPrefix(bytes.TrimSpace(a.Last.Body), []byte("null")) {
		resp.Body = http.NoBody
	}
	return resp, err
}

// explainAgent reports the agent's own reason. It drops the SDK's error text, which can quote credentials.
func explainAgent(name string, last web.Exchange, err error) error {
	if last.Err != nil {
		return last.Err
	}
	status, reason := last.Status, ""
	if refused, ok := errors.AsType[smithy.APIError](err); ok {
		reason = redact.Excerpt(strings.Trim(refused.ErrorCode()+": "+refused.ErrorMessage(), ": "))
	}
	// An HTML page does not come from an agent.
	if strings.HasPrefix(reason, "<") {
		reason = ""
	} else if reason != "" {
		reason = ": " + reason
	}
	if status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusForbidden ||
		(status == http.StatusNotFound && reason != "") {
		return credential.Errorf(credential.Denied, "%s refused the request (HTTP %d)%s", name, status, reason).
			WithHint("check the task's role or the pod identity association, and the authorization token")
	}
	return credential.Errorf(credential.Unavailable, "%s answered HTTP %d without credentials%s", name, status, reason)
}

// containerEndpoint allows plain HTTP to the agents' own addresses only.
func containerEndpoint(relative, full string) (*url.URL, error) {
	if relative != "" {
		full = "http://" + ecsHost + "/" + strings.TrimPrefix(relative, "/")
	}
	if full == "" {
		return nil, nil
	}
	u, err := url.Parse(full)
	if err == nil && u.Host != "" {
		local := web.IsLoopback(u.Hostname()) ||
			slices.Contains([]string{ecsHost, "169.254.170.23", "fd00:ec2::23"}, u.Hostname())
		if u.Scheme == "https" || (u.Scheme == "http" && local) {
			return u, nil
		}
	}
	return nil, credential.Errorf(credential.NoCredentials,
		"AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, or http to loopback or to the ECS or EKS agent")
}

func containerToken() (token string, err error) {
	token = source.Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").Value
	if file := source.Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); file.Given() {
		if token, err = readToken(file.Name, file.Value); err != nil {
			return "", err
		}
	}
	redact.Add(token)
	// The token is the whole header value, so it may start with a scheme and a space.
	if token != "" && !source.IsToken(strings.ReplaceAll(token, " ", "")) {
		return "", credential.Errorf(credential.Malformed,
			"the container authorization token contains a character that is invalid in an HTTP header")
	}
	return token, nil
}
