package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// ErrDeleted is in the chain of the error for a cluster that is served as an empty one.
var ErrDeleted = errors.New("KUBETOKEN_IF_MISSING is empty, so the cluster is treated as deleted")

const (
	deletedHint = "if the cluster was deleted, set KUBETOKEN_IF_MISSING=empty to remove its contents from the state"
	stateRmHint = "remove a resource that still fails, such as a kubernetes_manifest, with `terraform state rm ADDRESS`"
	// A known address gets this long to contradict the cloud API.
	answerLimit = 10 * time.Second
)

// missingError marks a lookup that found no cluster.
type missingError struct{ error }

func (e missingError) Unwrap() error { return e.error }

// IsMissing reports whether err says that the lookup found no cluster.
func IsMissing(err error) bool { return is[missingError](err) }

// lookUp is the only caller of Backend.Locate.
func (p *Proxy) lookUp() (kube.Target, error) {
	target, err := p.config.Backend.Locate(p.ctx)
	if credential.KindOf(err) == credential.NotFound {
		return kube.Target{}, missingError{p.judgeMissing(err)}
	}
	if err := cmp.Or(err, p.checkEndpoint(target)); err != nil {
		return kube.Target{}, err
	}
	if p.config.Inline && p.config.EmptyIfMissing && target.IsDirect() && p.Address() == nil &&
		p.isSilent(target, p.config.Timeout, true) {
		return kube.Target{}, missingError{deleted(fmt.Errorf("%s accepts no connection", p.config.Label))}
	}
	return target, nil
}

// judgeMissing decides what the cloud API's NotFound means. A wrong account or region gives the same answer.
func (p *Proxy) judgeMissing(notFound error) error {
	if !p.config.EmptyIfMissing {
		return withHint(fmt.Errorf("%w%s", notFound, p.askedAs()),
			"if the cluster still exists, correct the settings that say where to look; "+deletedHint)
	}
	for _, known := range []*kube.Target{p.endpointTarget(), p.Address(), p.config.LastAddress} {
		if known != nil && known.Dial != nil {
			if err := p.confirmThroughTunnel(*known); err != nil {
				return credential.Errorf(credential.NotFound, "%w%s, but the cluster is not treated as deleted: %s",
					notFound, p.askedAs(), err.Error()).WithHint("correct the tunnel and the settings that say where " +
					"to look; if the cluster was deleted, remove its contents with `terraform state rm ADDRESS`")
			}
		} else if known != nil && !p.isSilent(*known, answerLimit, false) {
			return credential.Errorf(credential.NotFound,
				"%w%s, but %s still answers, so the cluster is not treated as deleted", notFound, p.askedAs(),
				known.Server).WithHint("correct the settings that say where to look; if another server now has " +
				"that address, remove the cluster's contents with `terraform state rm ADDRESS`")
		}
	}
	return deleted(notFound)
}

// confirmThroughTunnel succeeds only if a working bastion reports that it cannot connect to target.
// A wrong account or region makes both the lookup and the tunnel fail, so the tunnel's own failure proves nothing.
func (p *Proxy) confirmThroughTunnel(target kube.Target) error {
	if _, known := p.silent.Load(target.Server); known {
		return nil
	}
	ctx, cancel := context.WithTimeout(p.ctx, answerLimit)
	defer cancel()
	_, err := target.Status(ctx, credential.Credential{}, "/version")
	failed, isTunnel := errors.AsType[*tunnel.Error](err)
	switch {
	case isTunnel && failed.Unreachable:
		p.silent.Store(target.Server, true)
		return nil
	case err == nil || is[*tls.CertificateVerificationError](err):
		return fmt.Errorf("%s still answers", target.Server)
	}
	return fmt.Errorf("its address could not be checked: %w", err)
}

func (p *Proxy) askedAs() string {
	if name := p.principalOf(credential.Credential{}); name != "" {
		return ", for the identity" + source.Aside(name)
	}
	return ""
}

func deleted(cause error) error {
	return credential.Errorf(credential.NotFound, "%w; %w", cause, ErrDeleted).WithHint(stateRmHint)
}

// isSilent tries target for up to limit: once, or with insist again and again.
func (p *Proxy) isSilent(target kube.Target, limit time.Duration, insist bool) bool {
	if _, known := p.silent.Load(target.Server); known {
		return true
	}
	ctx, cancel := context.WithTimeout(p.ctx, limit)
	defer cancel()
	for retry := (web.Retry{Longest: time.Second}); !p.answers(ctx, target); {
		if !insist || !retry.Wait(ctx) {
			if p.ctx.Err() == nil {
				p.silent.Store(target.Server, true)
			}
			return p.ctx.Err() == nil
		}
	}
	return false
}

// answers sends no credential. Any sign of a server counts, even a certificate that does not verify.
func answers(ctx context.Context, target kube.Target) bool {
	server, urlErr := target.URL()
	transport, err := target.Transport(credential.Credential{})
	if urlErr != nil || err != nil {
		return true
	}
	if target.IsDirect() {
		conn, err := transport.DialContext(
			ctx,
			"tcp",
			net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")),
		)
		if err == nil {
			_ = conn.Close()
		}
		return err == nil
	}
	// A proxy may accept a connection that leads nowhere.
	_, err = target.Status(ctx, credential.Credential{}, "/version")
	alert, isNetwork := errors.AsType[*net.OpError](err)
	return err == nil || is[*tls.CertificateVerificationError](err) || isNetwork && alert.Op == "remote error"
}

// emptyDiscovery lets the providers get as far as finding that an object is gone.
var emptyDiscovery = map[string]string{
	"/version": `{"major":"0","minor":"0","gitVersion":"v0.0.0"}`,
	"/api":     `{"kind":"APIVersions","versions":["v1"]}`,
	"/api/v1":  `{"kind":"APIResourceList","groupVersion":"v1","resources":[]}`,
	"/apis":    `{"kind":"APIGroupList","apiVersion":"v1","groups":[]}`,
}

// answerEmpty answers for a deleted cluster. It is the only place where the proxy itself says 404.
func answerEmpty(req *http.Request, deleted error) (*http.Response, error) {
	wanted, _, isLookup := releaseIn(req)
	document, isDocument := emptyDiscovery[req.URL.Path]
	switch {
	case !isRead(req) && req.Method != http.MethodDelete:
		return nil, deleted
	case isLookup:
		return recordList(wanted, ""), nil
	case !fromTerraform(req) || parsePath(req.URL.Path).resource != "":
		return statusAnswer(http.StatusNotFound, deleted.Error()), nil
	case isDocument && (fromKubectlProvider(req) || fromHelmProvider(req)):
		return jsonAnswer(http.StatusOK, []byte(document)), nil
	}
	// This resource type needs the cluster's schemas, and would fail with an error that does not say why.
	return nil, deleted
}
