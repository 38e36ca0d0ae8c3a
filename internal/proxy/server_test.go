package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

type fixedBackend struct{ url string }

func (b fixedBackend) Locate(context.Context) (kube.Target, error) {
	return kube.Target{Cluster: credential.Cluster{Server: b.url, CertificateAuthority: testkit.WebCA().PEM}}, nil
}

func (fixedBackend) Mint(context.Context, time.Time) (credential.Credential, error) {
	return credential.Credential{Token: "minted", Expiry: time.Now().Add(time.Hour)}, nil
}

func TestPrivateTakesItsOwnTokenAndLeavesNothingRunning(t *testing.T) {
	// Every request is a watch that never ends.
	cluster := testkit.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(auditHeader, "1")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	var private *Private
	var err error
	// Goroutines inherit the label from those that start them.
	pprof.Do(t.Context(), pprof.Labels("owner", "the-proxy"), func(ctx context.Context) {
		private, err = Listen(New(ctx, Config{Backend: fixedBackend{cluster.URL}, Timeout: time.Minute}))
	})
	testkit.Must(t, err)
	hasGoroutines := func() bool {
		var profile bytes.Buffer
		testkit.Must(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		return strings.Contains(profile.String(), "the-proxy")
	}

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(private.CA)
	client := &http.Transport{DialContext: web.Dial, TLSClientConfig: &tls.Config{RootCAs: roots}}
	for token, want := range map[string]int{"": 401, "minted": 401, private.Token + "x": 401, private.Token: 200} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, private.URL+"/watch", nil)
		testkit.Must(t, err)
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := client.RoundTrip(req)
		testkit.Must(t, err)
		defer resp.Body.Close()
		if resp.StatusCode != want {
			t.Errorf("got %d, want %d", resp.StatusCode, want)
		}
	}
	if !hasGoroutines() || len(cluster.Requests()) != 1 {
		t.Fatalf("no goroutine is seen, or the cluster saw other than one request: %q", cluster.Requests())
	}
	private.Close()
	testkit.Eventually(t, "the proxy's goroutines to end", func() bool { return !hasGoroutines() })
}
