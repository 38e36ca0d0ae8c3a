package proxy

import (
	"errors"
	"testing"
)

func TestClusterWithTheSameNameGetsNoRequest(t *testing.T) {
	inWorld(t, Config{Endpoint: "prod.example", EmptyIfMissing: true}, func(t *testing.T, w *world) {
		w.get(502, "(alice), is not the cluster at cluster_endpoint, prod.example")
		if err := w.Probe(t.Context(), nil); !errors.Is(err, ErrWrongCluster) || w.now().sent > 0 {
			t.Errorf("got %v, after %d requests", err, w.now().sent)
		}
	})
	for _, endpoint := range []string{"first", "https://private.example"} {
		inWorld(t, Config{Endpoint: endpoint}, func(_ *testing.T, w *world) { w.get(200, "first") })
	}
}

func TestSameEndpoint(t *testing.T) {
	for _, c := range []struct {
		endpoint, found string
		want            bool
	}{
		{"https://AB12.gr7.eu-west-1.eks.amazonaws.com", "https://ab12.gr7.eu-west-1.eks.amazonaws.com/", true},
		{"prod-x.hcp.westeurope.azmk8s.io.", "https://prod-x.hcp.westeurope.azmk8s.io:443", true},
		{" 34.1.2.3\n", "https://34.1.2.3", true},
		{"2001:db8::1", "https://[2001:db8::1]:6443", true},
		{"https://prod.example", "prod.example", true},
		{"34.1.2.3", "https://34.1.2.30", false},
		{"prod.example", "https://prod.example.evil", false},
		{"https://127.0.0.1", "https://127.0.0.1:6443", false},
		{"https://rancher/k8s/clusters/a", "https://rancher/k8s/clusters/b", false},
		{"prod.example", "", false},
	} {
		if !ValidEndpoint(c.endpoint) || SameEndpoint(c.endpoint, c.found) != c.want {
			t.Errorf("%q and %q: want %t", c.endpoint, c.found, c.want)
		}
	}
}
