package proxy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// The kubectl provider ignores an API group whose discovery fails, and then removes the group's objects from the
// state. It does report a failure of /api or /apis, which it reads again whenever it misses a kind. So a group
// that cannot be discovered makes those two fail.

// discoverGroups answers /api and /apis. With aggregated discovery they hold every group's resources too.
func (p *Proxy) discoverGroups(req *http.Request) (*http.Response, error) {
	if err := sessionOf(req).groupFailure(); err != nil {
		return nil, err
	}
	resp, body, err := p.fetch(req, nil)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	var aggregated struct {
		Items []struct {
			Metadata struct{ Name string }
			Versions []struct {
				Version, Freshness string
				Resources          []struct{}
			}
		}
	}
	_ = json.Unmarshal(body, &aggregated)
	for _, group := range aggregated.Items {
		for _, version := range group.Versions {
			if version.Freshness != "Stale" || len(version.Resources) > 0 {
				continue
			}
			if err := p.undiscovered(req.Context(), group.Metadata.Name+"/"+version.Version); err != nil {
				return nil, err
			}
		}
	}
	// Clients ignore a stale group. With its last known resources they ask for the object, and report that failure.
	resp.Header.Del("Etag")
	setBody(resp, bytes.ReplaceAll(body, []byte(`"freshness":"Stale"`), []byte(`"freshness":"Current"`)))
	return resp, nil
}

// discoverGroup answers a client or a cluster without aggregated discovery.
func (p *Proxy) discoverGroup(req *http.Request, groupVersion string) (*http.Response, error) {
	resp, _, err := p.fetch(req, nil)
	if errors.Is(err, ErrDeleted) ||
		err == nil && (resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusNotFound) {
		return resp, err
	}
	if failure := p.undiscovered(context.WithoutCancel(req.Context()), groupVersion); failure != nil {
		s := sessionOf(req)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.groupErr, s.groupFailed = cmp.Or(err, failure), time.Now()
	}
	return resp, err
}

func (s *session) groupFailure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.groupFailed) > followUpWindow {
		return nil
	}
	return s.groupErr
}

// undiscovered returns the error for a group whose discovery failed, or nil if the group cannot hold objects: the
// metrics APIs are read-only, and an API that has never been available may be one that this run is installing.
func (p *Proxy) undiscovered(ctx context.Context, groupVersion string) error {
	group, version, named := strings.Cut(groupVersion, "/")
	if strings.HasSuffix("."+group, ".metrics.k8s.io") || named && p.neverAvailable(ctx, version+"."+group) {
		return nil
	}
	return credential.Errorf(credential.Unavailable, "%s: the discovery of the API %s fails, so its objects "+
		"could be removed from the state", p.config.Label, groupVersion).
		WithHint("`kubectl get apiservices` shows which API is unavailable; fix or delete it, and run again")
}

func (p *Proxy) neverAvailable(ctx context.Context, apiService string) bool {
	via := p.currentRoute()
	if via == nil {
		return false
	}
	var object struct {
		Metadata metav1.ObjectMeta
		Status   struct{ Conditions []metav1.Condition }
	}
	_, body := via.get(ctx, "/apis/apiregistration.k8s.io/v1/apiservices/"+apiService)
	if json.Unmarshal(body, &object) != nil || object.Metadata.Name != apiService {
		return false
	}
	for _, c := range object.Status.Conditions {
		if c.Type == "Available" {
			return c.Status == metav1.ConditionFalse &&
				c.LastTransitionTime.Sub(object.Metadata.CreationTimestamp.Time) <= 2*time.Second
		}
	}
	return true
}
