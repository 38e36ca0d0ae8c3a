package proxy

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Each Helm release downloads the same OpenAPI and discovery documents, about 1.5 MB. So the proxy keeps them, and
// sends a kept document's ETag with the client's request. Every request still goes to the API server, after it has
// arrived and with its own credential. A kept body is used only if that request is answered with 304 Not Modified.

// isDocument reports whether req is a plain read of an OpenAPI or discovery document. A client that sends a condition
// has a cache of its own.
func isDocument(req *http.Request) bool {
	for name := range req.Header {
		if name == "Range" || strings.HasPrefix(name, "If-") {
			return false
		}
	}
	return req.Method == http.MethodGet &&
		(strings.HasPrefix(req.URL.Path, "/openapi/") || parsePath(req.URL.Path).isDiscovery())
}

// documentKey separates clusters, identities and formats. A client certificate is part of the upstream. The token and
// any impersonation are among the request's headers.
type documentKey struct {
	upstream *upstream
	request  [sha256.Size]byte
}

func keyOf(u *upstream, req *http.Request) documentKey {
	query := req.URL.Query()
	query.Del("timeout")
	hash := sha256.New()
	fmt.Fprintln(hash, req.URL.EscapedPath(), query.Encode())
	ignored := map[string]bool{"User-Agent": true, "Kubectl-Command": true, "Kubectl-Session": true}
	_ = req.Header.WriteSubset(hash, ignored)
	return documentKey{u, [sha256.Size]byte(hash.Sum(nil))}
}

// getDocument sends req, to which it adds the kept document's ETag.
func (u *upstream) getDocument(req *http.Request) (*http.Response, error) {
	key := keyOf(u, req)
	// Sharing a download costs an extra round trip, so only the large schemas do it. /openapi/v3 is a short index.
	if strings.Contains(req.URL.Path, "/openapi/") && !strings.HasSuffix(req.URL.Path, "/openapi/v3") {
		defer documents.awaitFirstDownload(req.Context(), key)()
	}
	kept := documents.acquire(req.Context(), key)
	if kept != nil {
		req.Header.Set("If-None-Match", kept.etag)
	}
	resp, err := u.pooled.RoundTrip(req)
	switch {
	case err != nil:
	case resp.StatusCode == http.StatusNotModified && kept != nil:
		kept.fill(resp)
	case resp.StatusCode == http.StatusOK && resp.Header.Get("Etag") != "":
		return documents.download(req.Context(), key, resp)
	}
	return resp, err
}

// fill turns a 304 into a 200. The other headers stay the 304's, so its Audit-Id still shows who answered.
func (d *document) fill(resp *http.Response) {
	_ = resp.Body.Close()
	resp.StatusCode = http.StatusOK
	resp.Header.Set("Content-Type", d.contentType)
	if d.encoding != "" {
		resp.Header.Set("Content-Encoding", d.encoding)
	}
	setBody(resp, d.body)
}

// download reads resp's body before its client does, so that a slow client holds up no other client.
func (s *documentStore) download(ctx context.Context, key documentKey, resp *http.Response) (*http.Response, error) {
	d := s.reserve(ctx)
	if d == nil {
		return resp, nil
	}
	d.etag, d.contentType = resp.Header.Get("Etag"), resp.Header.Get("Content-Type")
	d.encoding = resp.Header.Get("Content-Encoding")
	var err error
	if d.body, err = io.ReadAll(io.LimitReader(resp.Body, largestDocument)); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	if len(d.body) < largestDocument && d.isWhole() {
		s.keep(key, d)
	}
	resp.Body = readCloser{io.MultiReader(bytes.NewReader(d.body), resp.Body), resp.Body}
	return resp, nil
}

// isWhole guards against a gateway that cuts an answer short without an error. The API server would go on confirming
// the ETag of such a body.
func (d *document) isWhole() bool {
	if d.encoding != "gzip" {
		return json.Valid(d.body)
	}
	plain, err := gzip.NewReader(bytes.NewReader(d.body))
	if err == nil {
		// Only the end of the stream, which has a checksum, gives io.EOF.
		_, err = io.CopyN(io.Discard, plain, 64*largestDocument)
	}
	return plain != nil && errors.Is(err, io.EOF)
}
