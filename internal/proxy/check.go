package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Check returns once the cluster answers and accepts this identity, or with the
// reason why it does not. It retries as a client's request does.
func (p *Proxy) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.config.Timeout+2*answerGrace)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, kube.AccessPath, nil)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", "kubetoken")
	resp, err := p.forward(req)
	if err != nil {
		return p.explain(err)
	}
	defer resp.Body.Close()
	return p.explain(p.judgeAccess(p.currentRoute(), resp.StatusCode))
}

// Probe is Check with one attempt. A lookup that outlasts ctx goes on, for the first request.
// Probe also fails if the cluster says that Helm may not read its release records in one of helmNamespaces.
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
	refused := make([]bool, len(helmNamespaces))
	for i, namespace := range helmNamespaces {
		reviews.Go(func() { refused[i] = via.refusesSecrets(ctx, namespace) })
	}
	status, err := kube.Probe(ctx, via.pooled, via.server, kube.AccessPath, via.cred.Token)
	reviews.Wait()
	switch {
	case err != nil:
		return p.explain(fmt.Errorf("%s: %w", p.config.Label, kube.ExplainCertificate(err)))
	case status == http.StatusOK && slices.Contains(refused, true):
		where := "in all namespaces"
		if namespace := helmNamespaces[slices.Index(refused, true)]; namespace != "" {
			where = "in the namespace " + namespace
		}
		return p.explain(forbiddenError{credential.Errorf(credential.Denied,
			"%s: this identity%s may not list Secrets %s, and Helm keeps its release records in Secrets",
			p.config.Label, source.Aside(p.principalOf(via.cred)), where).WithHint(source.WhoamiHint)})
	}
	return p.explain(p.judgeAccess(via, status))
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
