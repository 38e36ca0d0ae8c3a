package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Identifier is a Backend that can say who it acts as.
type Identifier interface {
	// Principal returns a name for messages, or "". It keeps a short deadline, and never prompts.
	Principal(ctx context.Context) string
}

// A client that is refused asks again and again, so one name serves for this long.
const principalLife = time.Minute

// principal is the last name that the backend gave.
type principal struct {
	mu            sync.Mutex
	subject, name string
	asked         time.Time
}

// principalOf names who cred stands for, or returns "".
func (p *Proxy) principalOf(cred credential.Credential) string {
	identifier, ok := p.config.Backend.(Identifier)
	if !ok {
		return ""
	}
	known, subject := &p.principal, kube.Subject(cred.Token)+string(cred.ClientCertificate)
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.subject != subject || time.Since(known.asked) > principalLife {
		known.subject, known.name, known.asked = subject, identifier.Principal(p.ctx), time.Now()
	}
	return known.name
}

// forbiddenError marks the cluster's own refusal of a request.
type forbiddenError struct{ error }

func (e forbiddenError) Unwrap() error { return e.error }

// IsRefusal reports whether err is the cluster's 401 or 403, and not a refusal by the cloud.
func IsRefusal(err error) bool { return errors.Is(err, kube.ErrRejected) || is[forbiddenError](err) }

func (p *Proxy) rejection(used *route) error {
	return credential.Errorf(credential.Denied, "%s: %w%s, also with a new credential%s", p.config.Label,
		kube.ErrRejected, source.Aside(p.principalOf(used.cred)), source.OversizeNote(used.cred.Token)).
		WithHint("%s; `kubetoken wait` waits for a new grant", source.WhoamiHint)
}

// explainForbidden adds the identity and the next step to the cluster's 403.
func (p *Proxy) explainForbidden(resp *http.Response, used *route) {
	note := credential.Errorf(credential.Denied, "%s: the cluster answers with HTTP 403 to this identity%s",
		p.config.Label, source.Aside(p.principalOf(used.cred))).
		WithHint("if the identity lacks a grant, %s", source.WhoamiHint)
	explained := ownMessage(WithNextStep(p.explain(forbiddenError{note})))
	message := cmp.Or(readStatus(resp).Message, "forbidden") + " (" + explained + ")"
	resp.Header.Set("Content-Type", "application/json")
	resp.Header.Del("Content-Encoding")
	setBody(resp, encodeStatus(resp.StatusCode, message, nil))
}
