package tunnel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/coder/websocket"
	"github.com/google/uuid"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// ssmClient makes SSM's few calls with the SDK's signer. The generated client has about 150 operations.
type ssmClient struct {
	config    aws.Config
	keys      aws.Credentials
	transport http.RoundTripper
}

type (
	sessionName struct {
		SessionID string `json:"SessionId"`
	}
	// sessionTicket is the answer to StartSession and ResumeSession. TokenValue is a secret.
	sessionTicket struct{ SessionID, StreamURL, TokenValue string }

	listRequest struct {
		Filters                    []tagFilter      `json:",omitempty"`
		InstancePropertyFilterList []propertyFilter `json:",omitempty"`
		NextToken                  string           `json:",omitempty"`
		MaxResults                 int
	}
	tagFilter struct {
		Key    string
		Values []string
	}
	propertyFilter struct {
		Key      string   `json:"key"`
		ValueSet []string `json:"valueSet"`
	}
	ssmInstance struct {
		InstanceID, PingStatus       string
		LaunchTime, RegistrationDate float64
	}
)

// ssmError is an error in the API's own format.
type ssmError struct{ action, code, message string }

func (e *ssmError) Error() string {
	text := fmt.Sprintf("ssm:%s failed with %s: %s", e.action, e.code, e.message)
	return redact.Excerpt(strings.TrimSuffix(text, ": "))
}

func codeOf(err error) string {
	if e, ok := errors.AsType[*ssmError](err); ok {
		return e.code
	}
	return ""
}

func isStaleCredential(err error) bool {
	return slices.Contains([]string{"ExpiredTokenException", "UnrecognizedClientException"}, codeOf(err))
}

// withClient calls use with fresh credentials, and once more if AWS rejects credentials that came from a cache.
func (c ssmConnector) withClient(ctx context.Context, use func(*ssmClient) error) (*ssmClient, error) {
	for replaced := false; ; replaced = true {
		config, err := c.options.AWS(ctx, c.profile, c.region)
		if err != nil {
			return nil, err
		}
		client := &ssmClient{config: config, transport: config.HTTPClient.(*http.Client).Transport}
		if client.keys, err = config.Credentials.Retrieve(ctx); err != nil {
			return nil, err
		}
		obtained := time.Now()
		if err = use(client); replaced || client.keys.SessionToken == "" || !isStaleCredential(err) {
			return client, err
		}
		ctx = callctx.WithSeenRejection(ctx, obtained)
	}
}

func (c *ssmClient) sign(req *http.Request, body []byte, service string) error {
	sum := sha256.Sum256(body)
	return v4.NewSigner().
		SignHTTP(req.Context(), c.keys, req, hex.EncodeToString(sum[:]), service, c.config.Region, time.Now())
}

func callSSM[Answer, Request any](ctx context.Context, c *ssmClient, action string, input Request) (Answer, error) {
	var output Answer
	body, _ := json.Marshal(input)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, aws.ToString(c.config.BaseEndpoint)+"/",
		bytes.NewReader(body))
	if err != nil {
		return output, err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.1")
	req.Header.Set("X-Amz-Target", "AmazonSSM."+action)
	// The calls are minutes apart, and each client has a transport of its own.
	req.Close = true
	if err := c.sign(req, body, "ssm"); err != nil {
		return output, err
	}
	answer, err := web.Do(web.NewClient(c.transport), req)
	if err != nil || answer.Status == http.StatusOK && json.Unmarshal(answer.Body, &output) == nil {
		return output, err
	}
	var fault struct {
		Type    string `json:"__type"`
		Message string
	}
	_ = json.Unmarshal(answer.Body, &fault)
	// The type may come as "namespace#Code:address".
	code, _, _ := strings.Cut(cmp.Or(answer.Header.Get("X-Amzn-Errortype"), fault.Type), ":")
	if code == "" {
		return output, credential.Errorf(credential.Unavailable,
			"%s answered ssm:%s with HTTP %d, and not in the format of AWS", req.URL.Host, action, answer.Status).
			WithHint("check the SSM endpoint and the proxy variables")
	}
	return output, classify(answer.Status, &ssmError{action, code[strings.IndexByte(code, '#')+1:], fault.Message})
}

func classify(status int, e *ssmError) error {
	switch {
	case web.Transient(status) || strings.HasPrefix(e.code, "Throttling"):
		return &credential.Error{Kind: credential.Unavailable, Err: e}
	case e.code == "AccessDeniedException":
		hint := "allow ssm:" + e.action + " for this identity"
		if e.action == "StartSession" {
			hint += ", on the instance and on the document " + portForwardingDocument
		}
		return &credential.Error{Kind: credential.Denied, Err: e, Hint: hint}
	case status == http.StatusForbidden || isStaleCredential(e) || e.code == "InvalidSignatureException":
		return &credential.Error{
			Kind: credential.Denied, Err: e, Hint: "check the AWS credentials, the region and this machine's clock",
		}
	}
	return &credential.Error{Kind: credential.Usage, Err: e, Hint: "check --cluster-proxy"}
}

func listSSM(ctx context.Context, c *ssmClient, action string, request listRequest) ([]ssmInstance, error) {
	var all []ssmInstance
	request.MaxResults = 50
	for range mostPages {
		page, err := callSSM[struct {
			InstanceInformationList, InstanceProperties []ssmInstance
			NextToken                                   string
		}](ctx, c, action, request)
		all = slices.Concat(all, page.InstanceInformationList, page.InstanceProperties)
		if request.NextToken = page.NextToken; err != nil || page.NextToken == "" {
			return all, err
		}
	}
	return nil, fmt.Errorf("ssm:%s returned more than %d pages", action, mostPages)
}

// openSocket connects to a session's data channel, and presents the session's token.
func (c *ssmClient) openSocket(ctx context.Context, ticket sessionTicket, clientID string) (*websocket.Conn, error) {
	redact.Add(ticket.TokenValue)
	address, err := web.ParseEndpoint("", "http"+strings.TrimPrefix(ticket.StreamURL, "ws"))
	if err != nil {
		return nil, errors.New("SSM did not return a wss:// address for the session")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err == nil && !address.Query().Has("X-Amz-Signature") {
		err = c.sign(req, nil, "ssmmessages")
	}
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport:     c.transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	//nolint:bodyclose // The library closes the body.
	opened, resp, err := websocket.Dial(ctx, req.URL.String(),
		&websocket.DialOptions{HTTPClient: client, HTTPHeader: req.Header})
	switch {
	case err != nil && resp != nil && resp.StatusCode == http.StatusForbidden:
		return nil, credential.Errorf(credential.Denied, "%s refused the session with HTTP 403", address.Host).
			WithHint("allow ssmmessages:OpenDataChannel for this identity, and WebSockets in any HTTP proxy")
	case err != nil:
		return nil, web.Unreachable(ctx, address.Host, err)
	}
	greeting, _ := json.Marshal(map[string]string{
		"MessageSchemaVersion": "1.0", "RequestId": uuid.NewString(), "ClientId": clientID,
		"TokenValue": ticket.TokenValue, "ClientVersion": protocolVersion,
	})
	if err := opened.Write(ctx, websocket.MessageText, greeting); err != nil {
		_ = opened.CloseNow()
		return nil, err
	}
	return opened, nil
}
