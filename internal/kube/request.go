package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Request is for one object or, with no Name, for a list. Its address is known without discovery.
type Request struct {
	// Group is empty for the core API. Namespace is empty for an object that has none.
	Group, Version, Namespace   string
	Resource, Name, Subresource string
	// Kind is the kind of the answer.
	Kind string
	// Body, in JSON, makes the verb create. Without it the verb is get.
	Body []byte

	query url.Values
}

type statusError struct {
	error
	status metav1.Status
}

func (e statusError) Unwrap() error { return e.error }

// StatusOf returns the Status behind an error from Do, or the zero Status. Its message may quote a
// secret, so use it only to tell causes apart.
func StatusOf(err error) metav1.Status {
	found, _ := errors.AsType[statusError](err)
	return found.status
}

// Do sends the request and decodes the answer into object. The error is NotFound
// only when the API server says so of this very object or its namespace.
func Do[T any](ctx context.Context, s *Session, r Request, object *T) error {
	if err := CheckName("the namespace", r.Namespace); err != nil {
		return err
	}
	answer, err := s.send(ctx, r)
	if err == nil && answer.Status == http.StatusUnauthorized && s.plugin != nil {
		// Running a plugin again is how a client tells it of a rejection.
		s.client.plugin.invalidate(s.cred)
		s.cred = credential.Credential{}
		s.Close()
		answer, err = s.send(credential.WithTerminal(ctx, nil), r)
	}
	if err != nil {
		return err
	}
	if answer.Status != http.StatusOK && answer.Status != http.StatusCreated {
		status := ParseStatus(answer.Body)
		return statusError{s.explain(r, answer.Status, status), status}
	}
	var head struct {
		Kind string `json:"kind"`
	}
	if json.Unmarshal(answer.Body, &head) != nil || head.Kind != r.Kind || json.Unmarshal(answer.Body, object) != nil {
		return credential.Errorf(credential.Unavailable, "%s did not answer with a %s", s, r.Kind).
			WithHint(wrongServerHint)
	}
	return nil
}

const wrongServerHint = "check that --kubeconfig and --context select the right cluster, and check any proxy"

func (s *Session) send(ctx context.Context, r Request) (web.Answer, error) {
	if err := s.connect(ctx); err != nil {
		return web.Answer{}, err
	}
	accept := "application/json"
	if r.Kind == MetadataList {
		accept = AcceptMetadataList
	}
	answer, err := web.Send(ctx, s.http, web.Request{
		URL: strings.TrimSuffix(s.cluster.Server+r.path()+"?"+r.query.Encode(), "?"), Body: r.Body,
		Header: map[string]string{"Accept": accept},
	})
	s.client.log.Debug("management request", "path", r.path(), "status", answer.Status)
	if err != nil {
		return answer, fmt.Errorf("%s: %w", s.entries.name, ExplainCertificate(err))
	}
	return answer, nil
}

func (r Request) path() string {
	api := path.Join("/api", r.Version)
	if r.Group != "" {
		api = path.Join("/apis", r.Group, r.Version)
	}
	if r.Namespace != "" {
		api = path.Join(api, "namespaces", r.Namespace)
	}
	return path.Join(api, r.Resource, r.Name, r.Subresource)
}

func (r Request) object() string {
	if r.Name == "" {
		return "the list of " + r.Resource
	}
	return strings.TrimSuffix(r.Resource, "s") + " " + path.Join(r.Namespace, r.Name)
}

// rule is the permission that the request needs, in RBAC's words.
func (r Request) rule() string {
	verb := "get"
	if r.Body != nil {
		verb = "create"
	} else if r.Name == "" {
		verb = "list"
	}
	rule := fmt.Sprintf("the verb %q on the resource %q", verb, path.Join(r.Resource, r.Subresource))
	if r.Group != "" {
		rule += fmt.Sprintf(" of the API group %q", r.Group)
	}
	if r.Name != "" {
		rule += fmt.Sprintf(", for the name %q", r.Name)
	}
	if r.Namespace != "" {
		rule += fmt.Sprintf(" in the namespace %q", r.Namespace)
	}
	return rule
}

func (s *Session) explain(r Request, code int, status metav1.Status) error {
	refused := code == http.StatusUnauthorized || (code == http.StatusForbidden && status.Kind != "")
	brokerSays, viaBroker := ProxyError(status)
	switch {
	case viaBroker && s.Brokered():
		// The broker answers 502 after it has already retried, so the caller must not retry again.
		kinds := map[int]credential.Kind{
			http.StatusUnauthorized: credential.Denied, http.StatusBadGateway: credential.NoCredentials,
		}
		return credential.Errorf(cmp.Or(kinds[code], credential.Unavailable), "%s, through the broker: %s",
			s.entries.name, brokerSays)
	case refused && s.anonymous() && s.Encrypted():
		return credential.Errorf(credential.NoCredentials, "%s has no credentials, and the cluster requires them", s).
			WithHint("give that context a user, or choose another with --context")
	case code == http.StatusUnauthorized:
		err := credential.Errorf(credential.Denied, "the credentials of %s were rejected", s)
		if expiry := kubeconfig.TokenExpiry(s.cred.Token); !expiry.IsZero() && expiry.Before(time.Now()) {
			return err.WithHint("renew its token, which expired at %s", expiry.Format(time.RFC3339))
		}
		return err.WithHint("renew them, or choose another identity with --kubeconfig and --context")
	case refused && strings.Contains(status.Message, "cannot impersonate"):
		return credential.Errorf(credential.Denied, "%s of %s may not impersonate as its kubeconfig asks",
			describeUser(status), s).
			WithHint(`grant it the verb "impersonate", or take "as" out of the kubeconfig`)
	case refused:
		return credential.Errorf(credential.Denied, "%s of %s is forbidden: it needs %s",
			describeUser(status), s, r.rule()).
			WithHint("bind it to a role with that rule, or choose another identity with --context")
	case code == http.StatusNotFound && saysMissing(status, r):
		return credential.Errorf(credential.NotFound, "%s does not exist in %s%s", r.object(), s, s.lookedUpAs()).
			WithHint("check the name, the namespace and --context")
	case code == http.StatusNotFound && r.Group != "":
		return credential.Errorf(credential.Unavailable, "%s does not serve %s of %s (HTTP 404)", s,
			path.Join(r.Resource, r.Subresource), r.Group).WithHint(wrongServerHint)
	case web.Transient(code):
		return credential.Errorf(credential.Unavailable, "%s keeps answering HTTP %d for %s", s, code, r.object()).
			WithHint("try again later")
	}
	return credential.Errorf(credential.Unavailable, "%s answered HTTP %d for %s", s, code, r.object()).
		WithHint(wrongServerHint)
}

func saysMissing(status metav1.Status, r Request) bool {
	details := cmp.Or(status.Details, &metav1.StatusDetails{})
	kind, name := details.Kind, details.Name
	return status.Reason == metav1.StatusReasonNotFound && name != "" &&
		((kind == r.Resource && name == r.Name) || (kind == "namespaces" && name == r.Namespace))
}

// ParseStatus returns the zero Status for a response body that is not an API server's Status.
func ParseStatus(body []byte) (status metav1.Status) {
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		return metav1.Status{}
	}
	return status
}

// ProxyStatusGroup is in the details of each Status that kubetoken's proxy writes itself.
const ProxyStatusGroup = "kubetoken"

// ProxyError returns the message of a Status that comes from kubetoken's proxy, and not from the API server.
func ProxyError(status metav1.Status) (message string, ok bool) {
	return strings.TrimPrefix(
			status.Message,
			ownPrefix,
		), status.Details != nil &&
			status.Details.Group == ProxyStatusGroup
}

// ForbiddenUser returns the user name in a 403, which is the name that a RoleBinding needs, or "".
func ForbiddenUser(status metav1.Status) string {
	_, rest, _ := strings.Cut(status.Message, "User ")
	quoted, _ := strconv.QuotedPrefix(rest)
	// A shortened name could hold the start of a secret, which redaction would then miss.
	if name, _ := strconv.Unquote(quoted); len(name) <= 256 {
		return name
	}
	return ""
}

func describeUser(status metav1.Status) string {
	if name := ForbiddenUser(status); name != "" {
		return "user " + strconv.Quote(name)
	}
	return "the user"
}
