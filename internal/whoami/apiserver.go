package whoami

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const defaultNamespace = "default"

// apiServer is a cluster, and a client that sends the credential.
type apiServer struct {
	client *http.Client
	url    string
}

// verdict is how a cluster responds to a credential.
type verdict struct {
	user   string
	groups []string
	// refused is 401, 403 or 0.
	refused int
	message string
	// onlyOtherRights means that the user may not list pods, but has other rights.
	onlyOtherRights bool
}

// examine asks who the caller is. Every authenticated user may ask that, so it then tries to list pods.
func (a apiServer) examine(ctx context.Context, namespace string) (v verdict, err error) {
	namespace = cmp.Or(namespace, defaultNamespace)
	answer, err := a.reviewSelf(ctx, &v)
	if err == nil && answer.Status != http.StatusUnauthorized {
		answer, err = a.send(ctx, "/api/v1/namespaces/"+url.PathEscape(namespace)+"/pods?limit=1", nil)
	}
	if err != nil || answer.Status == http.StatusOK {
		return v, err
	}
	status := kube.ParseStatus(answer.Body)
	if answer.Status != http.StatusUnauthorized && answer.Status != http.StatusForbidden {
		return v, a.unexpected(answer)
	}
	if answer.Status == http.StatusForbidden {
		v.user = cmp.Or(v.user, kube.ForbiddenUser(status))
		if v.onlyOtherRights = a.hasOwnRights(ctx, namespace); v.onlyOtherRights {
			return v, nil
		}
	}
	v.refused, v.message = answer.Status, cmp.Or(status.Message, redact.Excerpt(string(answer.Body)))
	return v, nil
}

// reviewSelf leaves v as it is for a cluster before 1.27, which cannot say.
func (a apiServer) reviewSelf(ctx context.Context, v *verdict) (answer web.Answer, err error) {
	for _, version := range []string{"authentication.k8s.io/v1", "authentication.k8s.io/v1beta1"} {
		answer, err = a.send(ctx, "/apis/"+version+"/selfsubjectreviews",
			fmt.Appendf(nil, `{"apiVersion":%q,"kind":"SelfSubjectReview"}`, version))
		if err != nil || answer.Status != http.StatusNotFound {
			break
		}
	}
	if err == nil && web.Transient(answer.Status) {
		return answer, a.unexpected(answer)
	}
	var review struct {
		Status struct {
			UserInfo struct {
				Username string
				Groups   []string
			}
		}
	}
	if json.Unmarshal(answer.Body, &review) == nil {
		v.user, v.groups = review.Status.UserInfo.Username, review.Status.UserInfo.Groups
	}
	return answer, err
}

// send makes a POST of body, or a GET if there is none. A review stores nothing, so it is safe to repeat.
func (a apiServer) send(ctx context.Context, path string, body []byte) (web.Answer, error) {
	accept := "application/json"
	if body == nil {
		// Names are enough, and a pod's own text may hold secrets.
		accept = kube.AcceptMetadataList
	}
	answer, err := web.Send(ctx, a.client, web.Request{
		URL: strings.TrimRight(a.url, "/") + path, Body: body,
		Header: map[string]string{"Accept": accept, "User-Agent": "kubetoken"},
	})
	return answer, kube.ExplainCertificate(err)
}

func (a apiServer) unexpected(answer web.Answer) error {
	if message, own := kube.ProxyError(kube.ParseStatus(answer.Body)); own {
		return credential.Errorf(credential.Unavailable, "the proxy says: %s", message)
	}
	return credential.Errorf(credential.Unavailable, "%s answers HTTP %d", a.url, answer.Status).
		WithHint("check that this is an API server, and check any proxy in front of it")
}
