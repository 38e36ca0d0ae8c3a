package proxy

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const labelPrefix = "/clusters/"

// URL returns the address that clients use. The label only keeps their discovery caches apart.
func URL(addr, label string) string {
	// Kubernetes clients unescape and rejoin a server's path, so only plain characters survive.
	label = strings.Trim(strings.Map(func(r rune) rune {
		if r == '_' || r == '.' || (r >= '0' && r <= '9') || (r >= 'a' && r <= 'z') || (r >= 'A' && r <= 'Z') {
			return r
		}
		return '-'
	}, label), ".")
	if label == "" {
		return "https://" + addr
	}
	return "https://" + addr + labelPrefix + label
}

var discardLog = log.New(io.Discard, "", 0)

// ServeHTTP passes the request on, with the cluster's credential in place of the client's token.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	proxy := httputil.ReverseProxy{
		Rewrite: rewrite, Transport: rules{p}, BufferPool: &buffers, ErrorLog: discardLog, ErrorHandler: p.fail,
	}
	proxy.ServeHTTP(w, r)
}

// rules sends each request to the rule that protects its client's state, or else straight on.
type rules struct{ *Proxy }

func (p rules) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	path := parsePath(req.URL.Path)
	switch discovers := fromKubectlProvider(req) && req.Method == http.MethodGet && path.isDiscovery(); {
	case ignoresErrors(req):
		resp, err = p.serveHelm(req)
	case discovers && path.groupVersion == "":
		resp, err = p.discoverGroups(req)
	case discovers:
		resp, err = p.discoverGroup(req, path.groupVersion)
	default:
		resp, err = p.forward(req)
	}
	if errors.Is(err, ErrDeleted) {
		p.deleted.Store(new(err))
		return answerEmpty(req, err)
	}
	return resp, err
}

func rewrite(r *httputil.ProxyRequest) {
	r.Out.URL = &url.URL{Path: r.In.URL.Path, RawPath: r.In.URL.RawPath, RawQuery: r.In.URL.RawQuery}
	if labelled, ok := strings.CutPrefix(r.In.URL.EscapedPath(), labelPrefix); ok {
		_, rest, _ := strings.Cut(labelled, "/")
		r.Out.URL.RawPath = "/" + rest
		r.Out.URL.Path, _ = url.PathUnescape(r.Out.URL.RawPath)
	}
	r.Out.Header.Del("Authorization")
	dropBearerProtocols(r.Out.Header)
}

// dropBearerProtocols removes the other place where a WebSocket client puts its token.
func dropBearerProtocols(header http.Header) {
	const name = "Sec-Websocket-Protocol"
	offered := header[name]
	delete(header, name)
	for _, line := range offered {
		kept := slices.DeleteFunc(strings.Split(line, ","), func(protocol string) bool {
			return strings.HasPrefix(strings.TrimSpace(protocol), "base64url.bearer.")
		})
		if len(kept) > 0 {
			header.Add(name, strings.TrimSpace(strings.Join(kept, ",")))
		}
	}
}

// fail never answers 404, on which Terraform removes an object from the state.
func (p *Proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		if is[*credential.Error](err) {
			p.report(err)
		}
		// Returning would send an empty 200 to a client that has only half closed.
		panic(http.ErrAbortHandler)
	}
	p.report(err)
	message := WithNextStep(p.explain(err))
	// Discovery throws a Status's message away. kubectl prints warnings, and the providers the text of a 502.
	w.Header().Set("Warning", "299 - "+strconv.Quote("kubetoken: "+redact.Line(message)))
	switch {
	case fromTerraform(r) && parsePath(r.URL.Path).resource == "":
		http.Error(w, ownMessage(message), http.StatusBadGateway)
	case errors.Is(err, kube.ErrRejected):
		writeStatus(w, http.StatusUnauthorized, message)
	case isTransient(err):
		writeStatus(w, http.StatusServiceUnavailable, message)
	default:
		writeStatus(w, http.StatusBadGateway, message)
	}
}

// WithNextStep returns err's text followed by its hint.
func WithNextStep(err error) string {
	if hint := credential.HintOf(err); hint != "" {
		return err.Error() + "; " + hint
	}
	return err.Error()
}

func (p *Proxy) explain(err error) error {
	if err == nil || p.config.Explain == nil {
		return err
	}
	return p.config.Explain(err)
}

func (p *Proxy) report(err error) {
	if p.config.OnFailure != nil {
		p.config.OnFailure(p.explain(err))
	}
}

// Each open watch holds one buffer. A TLS record holds no more than this anyway.
const bufferSize = 16 << 10

var buffers bufferPool

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[bufferSize]byte)(buffer)) }
