package proxy

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
)

// A load balancer or an ingress that has lost its route answers by itself: with 404, a page of its own, or a
// redirect to one. Terraform takes the first for a missing object, and the others for a delete that worked.

// auditHeader is on every answer of an API server.
const auditHeader = "Audit-Id"

// fromAPIServer reports whether resp may be passed on. A failure may, whoever sent it.
func (r *route) fromAPIServer(req *http.Request, resp *http.Response) bool {
	ctx, path := req.Context(), parsePath(req.URL.Path)
	gone := resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusGone
	if resp.Header.Get(auditHeader) != "" || isUpgrade(req) || resp.StatusCode >= http.StatusBadRequest && !gone {
		return true
	}
	// Some gateways strip the header from every answer. Then the content has to tell.
	if !r.audited.Load() && (gone || !r.stripped.Load()) {
		status, body := r.get(ctx, "/api")
		r.stripped.Store(status == http.StatusOK && bytes.Contains(body, []byte(`"APIVersions"`)))
	}
	switch {
	case r.audited.Load() || !r.stripped.Load():
		return false
	case path.root == "" || path.isForService() || resp.StatusCode == http.StatusNotModified:
		return true
	case gone:
		if holdsObject(resp) {
			return true
		}
		// The API server answers in plain text only for an API that it does not serve.
		status, _ := r.get(ctx, path.root+"/"+path.groupVersion)
		return status == http.StatusNotFound
	case resp.StatusCode >= http.StatusMultipleChoices:
		return false
	}
	isStream := req.URL.Query().Has("watch") || path.resource == "watch" || path.subresource == "log"
	return isStream || req.Method == http.MethodHead || holdsObject(resp)
}

// holdsObject looks at the start of the body, which it leaves to be read.
func holdsObject(resp *http.Response) bool {
	if contentType := resp.Header.Get("Content-Type"); strings.HasPrefix(contentType, "application/vnd.kubernetes.") ||
		strings.HasPrefix(contentType, "application/cbor") {
		return true
	}
	if decompress(resp) != nil {
		return false
	}
	body := bufio.NewReader(resp.Body)
	start, _ := body.Peek(256)
	resp.Body = readCloser{body, resp.Body}
	return bytes.Contains(start, []byte(`"kind"`)) || bytes.Contains(start, []byte("apiVersion"))
}

type readCloser struct {
	io.Reader
	io.Closer
}
