package proxy

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Before helm provider 3 reads or deletes a release, it checks whether the release exists: a GET of /version, then
// a lookup of the release's records. If either fails, it removes the release from the state and reports nothing.
// It then repeats both requests for the work itself, and there it does report a failure.
//
// So the check must never fail, although its requests look like any others:
//
//   - /version is answered here. Helm only tests that it can be read.
//   - A failed lookup gets the answer that the same lookup got a moment ago, or else a placeholder.
//   - The lookup that follows a placeholder gets the error.
//   - The placeholder is revision 0, which no release has, and every request for that revision fails.

const (
	recordPrefix = "sh.helm.release.v1."
	// A placeholder is held back for this long, so that a concurrent lookup of
	// the same release by another resource is not taken for the follow-up.
	placeholderDelay = 3 * time.Second
	// With no version, upgrade_install would take the release for one that is not installed, and install over it.
	placeholderVersion = "0.0.0-kubetoken-placeholder"
)

// release names a Helm release, whose records are the given resource: secrets or configmaps.
type release struct{ resource, namespace, name string }

// lookup is an outcome: the records, or an error that was answered with a placeholder.
type lookup struct {
	records []byte
	err     error
}

// releaseIn recognises a lookup of one release's records.
func releaseIn(req *http.Request) (wanted release, selector labels.Set, ok bool) {
	path, query := parsePath(req.URL.Path), req.URL.Query()
	selector, err := labels.ConvertSelectorToLabelsMap(query.Get("labelSelector"))
	return release{path.resource, path.namespace, selector["name"]}, selector,
		err == nil && req.Method == http.MethodGet && path.groupVersion == "v1" && path.name == "" &&
			(path.resource == "secrets" || path.resource == "configmaps") &&
			selector["owner"] == "helm" && selector.Has("name") && !query.Has("watch")
}

func (p *Proxy) serveHelm(req *http.Request) (*http.Response, error) {
	s, name := sessionOf(req), parsePath(req.URL.Path).name
	wanted, selector, isLookup := releaseIn(req)
	switch {
	// Where Helm needs the real version, to render a chart, it adds ?timeout=32s and reports a failure.
	case req.URL.Path == "/version" && req.URL.RawQuery == "":
		return jsonAnswer(http.StatusOK, []byte("{}")), nil
	case isLookup:
		return p.lookUpRelease(req, wanted, selector.Has("status"))
	case strings.HasPrefix(name, recordPrefix) && strings.HasSuffix(name, ".v0"):
		s.mu.Lock()
		defer s.mu.Unlock()
		return nil, cmp.Or(s.hidden, fmt.Errorf("%s: the lookup of this Helm release failed", p.config.Label))
	case isWrite(req):
		s.mu.Lock()
		maps.DeleteFunc(s.lookups, func(_ release, l *lookup) bool { return l.err == nil })
		s.mu.Unlock()
	}
	return p.forward(req)
}

// lookUpRelease answers a lookup. byStatus marks a lookup of the deployed revision,
// which gets no placeholder: only an upgrade sends it, and an upgrade reports a failure.
func (p *Proxy) lookUpRelease(req *http.Request, wanted release, byStatus bool) (*http.Response, error) {
	s, arrived := sessionOf(req), time.Now()
	previous := s.take(wanted)
	if previous.err != nil {
		if byStatus || !p.config.FailsPlan {
			return nil, previous.err
		}
		// This could also be the check of a second resource with the same name. A placeholder is safe for both: a plan
		// fails in the end, and an apply fails on revision 0. It has no version, since a plan would fetch that chart.
		s.remember(wanted, previous)
		return placeholder(wanted, ""), nil
	}
	_, records, err := p.fetch(req, func(resp *http.Response) error { return p.judgeLookup(wanted, resp.StatusCode) })
	switch {
	case err != nil && (byStatus || errors.Is(err, ErrDeleted) || req.Context().Err() != nil):
		return nil, err
	case err != nil:
		p.report(err)
		records = previous.records
	}
	if records == nil {
		callctx.Sleep(req.Context(), placeholderDelay-time.Since(arrived))
		s.remember(wanted, lookup{err: err})
		return placeholder(wanted, placeholderVersion), nil
	}
	if !byStatus {
		s.remember(wanted, lookup{records: records})
	}
	return jsonAnswer(http.StatusOK, records), nil
}

func (p *Proxy) judgeLookup(wanted release, status int) error {
	if status == http.StatusOK {
		return nil
	}
	failure := fmt.Sprintf("%s: the cluster answers Helm's lookup of the release %s in the namespace %s with HTTP %d",
		p.config.Label, wanted.name, wanted.namespace, status)
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return forbiddenError{credential.Errorf(credential.Denied, "%s, for this identity%s", failure,
			source.Aside(p.principalOf(p.currentRoute().cred))).WithHint(source.WhoamiHint)}
	case web.Transient(status):
		return credential.Errorf(credential.Unavailable, "%s", failure).
			WithHint("try again when the cluster is healthy")
	}
	return credential.Errorf(credential.Unexpected, "%s", failure).WithHint(gatewayHint)
}

func (s *session) take(wanted release) (latest lookup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.lookups[wanted]; l != nil {
		if latest = *l; l.err != nil {
			delete(s.lookups, wanted)
		}
	}
	return latest
}

func (s *session) remember(wanted release, l lookup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookups[wanted], s.hidden = &l, cmp.Or(l.err, s.hidden)
	time.AfterFunc(followUpWindow, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.lookups[wanted] == &l {
			delete(s.lookups, wanted)
		}
	})
}

// placeholder is a list of one record. Its status makes an install stop, and an upgrade look for a deployed revision.
func placeholder(of release, chartVersion string) *http.Response {
	name, _ := json.Marshal(of.name)
	namespace, _ := json.Marshal(of.namespace)
	record := base64.StdEncoding.EncodeToString(fmt.Appendf(nil,
		`{"name":%s,"namespace":%s,"version":0,"info":{"status":"unknown"},`+
			`"chart":{"metadata":{"name":"kubetoken-placeholder","version":%q}}}`, name, namespace, chartVersion))
	if of.resource == "secrets" {
		record = base64.StdEncoding.EncodeToString([]byte(record))
	}
	return recordList(of, `{"data":{"release":"`+record+`"}}`)
}

func recordList(of release, items string) *http.Response {
	kind := "ConfigMapList"
	if of.resource == "secrets" {
		kind = "SecretList"
	}
	return jsonAnswer(http.StatusOK, fmt.Appendf(nil, `{"kind":%q,"apiVersion":"v1","items":[%s]}`, kind, items))
}
