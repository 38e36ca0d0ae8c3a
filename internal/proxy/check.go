package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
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
func (p *Proxy) Probe(ctx context.Context) error {
	via, err := p.route(ctx, time.Now().Add(p.config.Timeout))
	if err != nil {
		if errors.Is(err, errOverdue) || errors.Is(err, ctx.Err()) {
			err = credential.Errorf(credential.Unavailable, "%s: the lookup has not finished yet", p.config.Label)
		}
		return p.explain(err)
	}
	status, err := kube.Probe(ctx, via.pooled, via.server, kube.AccessPath, via.cred.Token)
	if err != nil {
		return p.explain(fmt.Errorf("%s: %w", p.config.Label, kube.ExplainCertificate(err)))
	}
	return p.explain(p.judgeAccess(via, status))
}

func (p *Proxy) judgeAccess(via *route, status int) error {
	err := kube.JudgeAccess(status, via.cred, func() string { return p.principalOf(via.cred) })
	if err != nil {
		return fmt.Errorf("%s: %w", p.config.Label, err)
	}
	return nil
}
