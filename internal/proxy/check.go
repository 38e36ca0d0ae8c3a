package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Check returns once the cluster answers and accepts this identity, or with the
// reason why it does not. It retries as a client's request does.
func (p *Proxy) Check(ctx context.Context) error {
	status, err := p.get(ctx, kube.AccessPath, nil)
	if err == nil {
		err = p.judgeAccess(p.currentRoute(), status)
	}
	return p.explain(err)
}

// get sends a request of the proxy's own. accept is as in exchange.
func (p *Proxy) get(ctx context.Context, path string, accept func(*http.Response) error) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.config.Timeout+2*answerGrace)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("User-Agent", "kubetoken")
	resp, err := p.exchange(req, accept)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

// Probe is Check with one attempt. A lookup that outlasts ctx goes on, for the first request.
// Probe also fails if the cluster says that Helm may not read its release records in any of helmNamespaces.
func (p *Proxy) Probe(ctx context.Context, helmNamespaces []string) error {
	via, err := p.route(ctx, time.Now().Add(p.config.Timeout))
	if err != nil {
		if errors.Is(err, errOverdue) || errors.Is(err, ctx.Err()) {
			err = credential.Errorf(credential.Unavailable, "%s: the lookup has not finished yet", p.config.Label)
		}
		return p.explain(err)
	}
	// The reviews run at the same time as the request below, so they add no round trip.
	var reviews sync.WaitGroup
	var refusals atomic.Int64
	for _, namespace := range helmNamespaces {
		reviews.Go(func() {
			if via.refusesSecrets(ctx, namespace) {
				refusals.Add(1)
			}
		})
	}
	status, err := kube.Probe(ctx, via.pooled, via.server, kube.AccessPath, via.cred.Token)
	reviews.Wait()
	switch {
	case err != nil:
		return p.explain(fmt.Errorf("%s: %w", p.config.Label, kube.ExplainCertificate(err)))
	case status == http.StatusOK && len(helmNamespaces) > 0 && int(refusals.Load()) == len(helmNamespaces):
		return p.explain(p.secretsRefused(helmNamespaces[len(helmNamespaces)-1]))
	}
	return p.explain(p.judgeAccess(via, status))
}

// AwaitHelmAccess looks for release records as Helm does. It retries, and fails, as that request would.
func (p *Proxy) AwaitHelmAccess(ctx context.Context, namespace string) error {
	_, err := p.get(ctx, "/api/v1/namespaces/"+url.PathEscape(namespace)+"/secrets?labelSelector=owner%3Dhelm&limit=1",
		func(resp *http.Response) error {
			if resp.StatusCode == http.StatusForbidden {
				_ = resp.Body.Close()
				return p.secretsRefused(namespace)
			}
			return nil
		})
	return p.explain(err)
}

// secretsRefused takes an empty name for all namespaces.
func (p *Proxy) secretsRefused(namespace string) error {
	where := "in the namespace " + namespace
	if namespace == "" {
		where = "in all namespaces"
	}
	return forbiddenError{credential.Errorf(credential.Denied,
		"%s: this identity%s may not list Secrets %s, and Helm keeps its release records in Secrets",
		p.config.Label, source.Aside(p.principalOf(p.currentRoute().cred)), where).WithHint(source.WhoamiHint)}
}

// refusesSecrets is true only if the cluster itself says that this identity may not list a namespace's Secrets.
func (r *route) refusesSecrets(ctx context.Context, namespace string) bool {
	name, _ := json.Marshal(namespace)
	_, body := r.ask(ctx, http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
		fmt.Appendf(nil, `{"spec":{"resourceAttributes":{"verb":"list","resource":"secrets","namespace":%s}}}`, name))
	var review struct{ Status struct{ Allowed *bool } }
	return json.Unmarshal(body, &review) == nil && review.Status.Allowed != nil && !*review.Status.Allowed
}

func (p *Proxy) judgeAccess(via *route, status int) error {
	err := kube.JudgeAccess(status, via.cred, func() string { return p.principalOf(via.cred) })
	if err != nil {
		return fmt.Errorf("%s: %w", p.config.Label, err)
	}
	return nil
}
