package proxy

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const configMap = "/api/v1/namespaces/shop/configmaps/settings"

func missing(s *state) { s.locateErr = failure(credential.NotFound) }

func TestMissingClusterIsAnErrorWithBothNextSteps(t *testing.T) {
	inWorld(t, Config{}, func(_ *testing.T, w *world) {
		w.set(missing)
		for _, says := range []string{"the cloud says 13", "correct the settings", "KUBETOKEN_IF_MISSING=empty"} {
			w.expect(http.MethodDelete, configMap, 502, says)
			w.client(kubectlProvider).expect(http.MethodGet, "/api", 502, says)
		}
	})
}

func TestKnownAddressThatAnswersIsNotDeleted(t *testing.T) {
	last := &kube.Target{Cluster: credential.Cluster{Server: "first"}}
	for name, config := range map[string]Config{
		"endpoint": {Endpoint: "first"}, "last": {LastAddress: last}, "own": {},
	} {
		t.Run(name, func(t *testing.T) {
			config.EmptyIfMissing = true
			inWorld(t, config, func(_ *testing.T, w *world) {
				if name == "own" {
					w.get(200, "first")
					w.Renew(Findings{})
				}
				w.set(missing)
				w.expect(http.MethodGet, configMap, 502, "still answers")
				w.set(func(s *state) { s.down = "first" })
				w.expect(http.MethodGet, configMap, 404, "treated as deleted")
			})
		})
	}
}

func TestInlineClusterIsDeletedOnlyIfADirectConnectionIsSilent(t *testing.T) {
	for name, c := range map[string]struct {
		empty            bool
		proxyURL         string
		downFor          time.Duration
		status           int
		namesTheVariable bool
	}{
		"silent":                {true, "", time.Hour, 404, true},
		"back in time":          {true, "", timeout / 2, 200, false},
		"without the variable":  {false, "", time.Hour, 503, true},
		"its proxy is down":     {true, "socks5://jump", time.Hour, 503, false},
		"the same, no variable": {false, "socks5://jump", time.Hour, 503, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{Inline: true, EmptyIfMissing: c.empty}, func(t *testing.T, w *world) {
				w.set(func(s *state) { s.down, s.proxyURL = "first", c.proxyURL })
				time.AfterFunc(c.downFor, func() { w.set(func(s *state) { s.down = "" }) })
				got := w.client(kubectl).send(http.MethodGet, configMap)
				if got.Code != c.status || strings.Contains(got.Body.String(), "IF_MISSING") != c.namesTheVariable {
					t.Errorf("got %d %s", got.Code, got.Body)
				}
			})
		})
	}
}

func TestDeletedClusterLooksEmpty(t *testing.T) {
	inWorld(t, Config{EmptyIfMissing: true, WaitForCluster: true}, func(t *testing.T, w *world) {
		w.set(missing)
		for _, agent := range []string{helm2, helm3} {
			w.client(agent).expect(http.MethodGet, "/version", 200, "{")
			w.client(agent).expect(http.MethodGet, lookupOfApp, 200, `"items":[]`)
		}
		provider := w.client(kubectlProvider)
		for _, path := range []string{"/api", "/api/v1", "/apis", "/api"} {
			provider.expect(http.MethodGet, path, 200, `"kind":"API`)
		}
		w.client(kubectlProvider).expect(http.MethodDelete, configMap, 404, "")
		if err := w.Probe(t.Context(), nil); !errors.Is(err, ErrDeleted) || len(w.now().failures) > 0 {
			t.Errorf("got %v, and the failures %v", err, w.now().failures)
		}
		w.client(manifestResource).expect(http.MethodGet, "/apis", 502, "state rm")
		w.client(kubectlProvider).expect(http.MethodPost, secrets, 502, "treated as deleted")
	})
}

func TestOnlyAnAddressWithNoServerIsSilent(t *testing.T) {
	const name = "private.cluster.test"
	server, closed := testkit.NewServer(t, http.NotFoundHandler()), testkit.NewServer(t, http.NotFoundHandler())
	closed.Close()
	via := func(proxy string) credential.Cluster {
		return credential.Cluster{Server: "https://" + name, ProxyURL: proxy}
	}
	live, dead := strings.TrimPrefix(server.URL, "https://"), strings.TrimPrefix(closed.URL, "https://")
	wantsLogin := testkit.NewPlainServer(t, reply(http.StatusProxyAuthRequired, "")).URL
	for what, c := range map[string]struct {
		credential.Cluster
		says string
	}{
		"an unknown CA":              {credential.Cluster{Server: server.URL}, "still answers"},
		"a closed port":              {credential.Cluster{Server: closed.URL}, ""},
		"a server behind a proxy":    {via(testkit.ConnectProxy(t, name+":443", live)), "still answers"},
		"an HTTP proxy's 5xx":        {via(testkit.ConnectProxy(t, name+":443", dead)), "could not be checked"},
		"a closed port over SOCKS":   {via(testkit.SOCKSProxy(t, name+":443", dead)), ""},
		"a proxy that wants a login": {via(wantsLogin), "could not be checked"},
		"a proxy that is down":       {via("http://" + dead), "could not be checked"},
		"a SOCKS proxy that is down": {via("socks5://" + dead), "could not be checked"},
	} {
		err := checkSilent(t.Context(), kube.Target{Cluster: c.Cluster})
		if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}
