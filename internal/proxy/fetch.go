package proxy

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// fetch is forward for a read whose answer must arrive whole, in JSON. It also retries an
// answer that breaks off, and one for which accept, if set, returns a transient error.
func (p *Proxy) fetch(req *http.Request, accept func(*http.Response) error) (*http.Response, []byte, error) {
	// The last retry gets time to end by itself, with an error that says more than a timeout.
	ctx, cancel := context.WithTimeout(req.Context(), p.config.Timeout+2*answerGrace)
	defer cancel()
	out := req.Clone(ctx)
	out.Header.Del("If-None-Match")
	if !parsePath(req.URL.Path).isDiscovery() {
		out.Header.Set("Accept", "application/json")
	}
	var body []byte
	resp, err := p.exchange(out, func(resp *http.Response) (err error) {
		if err = decompress(resp); err == nil {
			body, err = io.ReadAll(resp.Body)
		}
		_ = resp.Body.Close()
		if setBody(resp, body); err != nil || resp.StatusCode == http.StatusOK && !json.Valid(body) {
			return credential.Errorf(credential.Unavailable, "%s: the answer to GET %s is incomplete",
				p.config.Label, req.URL.Path).WithHint(gatewayHint)
		}
		if accept == nil {
			return nil
		}
		return accept(resp)
	})
	if err != nil && req.Context().Err() == nil && !is[*credential.Error](err) && ctx.Err() != nil {
		err = credential.Errorf(credential.Unavailable, "%s: the cluster did not answer GET %s within %s",
			p.config.Label, req.URL.Path, p.config.Timeout).WithHint(gatewayHint)
	}
	return resp, body, err
}

func decompress(resp *http.Response) error {
	if resp.Header.Get("Content-Encoding") != "gzip" {
		return nil
	}
	plain, err := gzip.NewReader(resp.Body)
	if err != nil {
		return err
	}
	resp.Header.Del("Content-Encoding")
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength = readCloser{plain, resp.Body}, -1
	return nil
}
