package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// ErrDeleted is in the chain of the error for a cluster that is served as an empty one.
var ErrDeleted = errors.New("KUBETOKEN_IF_MISSING is empty, so the cluster is treated as deleted")

const (
	deletedHint = "If the cluster was deleted, set KUBETOKEN_IF_MISSING=empty to remove its contents from the state"
	stateRmHint = "if a resource such as a kubernetes_manifest still fails, run `terraform state rm RESOURCE` " +
		"and comment out its block"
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
		p.requireSilent(target, p.config.Timeout, true) == nil {
		return kube.Target{}, missingError{deleted(fmt.Errorf("%s accepts no connection", p.config.Label))}
	}
	return target, nil
}

// judgeMissing decides what the cloud API's NotFound means. A wrong account or region gives the same answer,
// so the source's error says where it looked and as whom.
func (p *Proxy) judgeMissing(notFound error) error {
	if !p.config.EmptyIfMissing {
		return &credential.Error{Kind: credential.NotFound, Err: notFound, Hint: cmp.Or(credential.HintOf(notFound),
			"if the cluster exists, correct the settings that say where to look") + ". " + deletedHint}
	}
	for _, known := range []*kube.Target{p.endpointTarget(p.config.Endpoint), p.Address(), p.config.LastAddress} {
		if known == nil {
			continue
		}
		if err := p.requireSilent(*known, answerLimit, false); err != nil {
			return credential.Errorf(credential.NotFound, "%w; but the cluster is not treated as deleted: %s", notFound,
				err.Error()).WithHint("correct the settings that say where to look, and any proxy or tunnel; " +
				"if the cluster was deleted, remove its contents with `terraform state rm RESOURCE`")
		}
	}
	return deleted(notFound)
}

// IsSilent reports whether no server is at endpoint, which is reached as Config.Via says. It sends no credential.
func (p *Proxy) IsSilent(endpoint string) bool {
	target := p.endpointTarget(endpoint)
	return target != nil && p.requireSilent(*target, answerLimit, false) == nil
}

func deleted(cause error) error {
	return credential.Errorf(credential.NotFound, "%w; %w", cause, ErrDeleted).WithHint(stateRmHint)
}

// requireSilent tries target for up to limit: once, or with repeat until the limit.
func (p *Proxy) requireSilent(target kube.Target, limit time.Duration, repeat bool) error {
	if _, known := p.silent.Load(target.Server); known {
		return nil
	}
	ctx, cancel := context.WithTimeout(p.ctx, limit)
	defer cancel()
	for retry := (web.Retry{Longest: time.Second}); ; {
		if err := cmp.Or(p.checkSilent(ctx, target), p.ctx.Err()); err != nil {
			return err
		}
		if !repeat || !retry.Wait(ctx) {
			p.silent.Store(target.Server, true)
			return p.ctx.Err()
		}
	}
}

// checkSilent returns nil only if no server is at target. It sends no credential, and any sign of a server counts,
// even a certificate that does not verify. A tunnel or SOCKS proxy must itself work, and report that it cannot
// connect. An HTTP proxy proves nothing, because it gives the same 5xx for its own failures.
func checkSilent(ctx context.Context, target kube.Target) error {
	server, urlErr := target.URL()
	transport, err := target.Transport(credential.Credential{})
	if err := cmp.Or(urlErr, err); err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	answers := fmt.Errorf("%s still answers", target.Server)
	if target.IsDirect() {
		address := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))
		if conn, err := transport.DialContext(ctx, "tcp", address); err == nil {
			_ = conn.Close()
			return answers
		}
		return nil
	}
	_, err = kube.Probe(ctx, transport, server, "/version", "")
	network, isNetwork := errors.AsType[*net.OpError](err)
	tunnelErr, isTunnel := errors.AsType[*tunnel.Error](err)
	switch {
	case err == nil || is[*tls.CertificateVerificationError](err) || isNetwork && network.Op == "remote error":
		return answers
	case isTunnel && tunnelErr.Unreachable,
		isNetwork && network.Op == "socks connect" && isSOCKSUnreachable(network.Err):
		return nil
	}
	return fmt.Errorf("its address could not be checked: %w", err)
}

// isSOCKSUnreachable matches the replies that are about the destination. net/http gives a reply only as text.
func isSOCKSUnreachable(reply error) bool {
	return strings.Contains(reply.Error(), "host unreachable") || strings.Contains(reply.Error(), "connection refused")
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
		return statusAnswer(http.StatusNotFound, WithNextStep(deleted)), nil
	case isDocument && (fromKubectlProvider(req) || fromHelmProvider(req)):
		return jsonAnswer(http.StatusOK, []byte(document)), nil
	}
	// This resource type needs the cluster's schemas, and would fail with an error that does not say why.
	return nil, deleted
}
