package gcp_test

import (
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	google "github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
	"github.com/kubetoken/kubetoken/pkg/providers/gcp"
)

const prodID = "projects/shop/locations/europe-west1/clusters/prod"

func (s scene) kubeconfig(args ...string) testkit.Result {
	s.t.Helper()
	return s.Kubetoken(append([]string{"kubeconfig", "gke", "--cluster", prodID}, args...)...)
}

func newClusterScene(t *testing.T) scene {
	s := newScene(t)
	s.cloud.Publish("prod", "https://192.0.2.1", testkit.NewCA())
	return s.using(s.cloud.UserLogin("ada"))
}

func TestEndpoints(t *testing.T) {
	s := newClusterScene(t)
	const public, private, dns = "192.0.2.1", "10.0.0.2", "gke-1f2e.europe-west1.gke.goog"
	ca := testkit.NewCA().PEM
	modern := func(endpoint string, ip object, open bool) object {
		return object{"endpoint": endpoint, "controlPlaneEndpointsConfig": object{
			"ipEndpointsConfig": ip, "dnsEndpointConfig": object{"endpoint": dns, "allowExternalTraffic": open},
		}}
	}
	const off, closed = "off", "closed"
	for _, c := range []struct {
		description object
		want        [4]string
	}{
		{modern(public, object{
			"enabled": true, "enablePublicEndpoint": true, "publicEndpoint": public, "privateEndpoint": private,
		}, true), [4]string{public, public, private, dns}},
		{modern(private, object{"enabled": true, "publicEndpoint": public, "privateEndpoint": private}, false),
			[4]string{private, off, private, closed}},
		{modern(dns, object{"enabled": false, "privateEndpoint": private}, true), [4]string{dns, off, off, dns}},
		{object{"endpoint": public}, [4]string{public, public, off, off}},
		{object{"endpoint": private, "privateClusterConfig": object{
			"enablePrivateEndpoint": true, "privateEndpoint": private,
		}}, [4]string{private, off, private, off}},
	} {
		s.cloud.Describe("prod", edited(edited(c.description, "status", "RUNNING"), "masterAuth", object{
			"clusterCaCertificate": ca,
		}))
		for i, endpoint := range []string{"auto", "public", "private", "dns"} {
			switch result, want := s.kubeconfig("--endpoint", endpoint), c.want[i]; want {
			case off:
				result.Exit(2, "has no "+endpoint+" endpoint")
			case closed:
				result.Exit(12, "allow_external_traffic")
			case dns:
				result.Exit(0, "https://"+dns).Hides("certificate-authority")
			default:
				result.Exit(0, "https://"+want, base64.StdEncoding.EncodeToString(ca))
			}
		}
	}
}

func TestAMergeNeverMovesAnEntryOffItsChosenEndpoint(t *testing.T) {
	s := newClusterScene(t)
	s.cloud.Describe("prod", object{
		"status": "RUNNING", "endpoint": "192.0.2.1", "privateClusterConfig": object{"privateEndpoint": "10.0.0.2"},
		"masterAuth": object{"clusterCaCertificate": testkit.NewCA().PEM},
	})
	s.kubeconfig("--merge", s.Path("config"), "--endpoint", "private").OK()
	before := s.Read("config")
	s.kubeconfig("--merge", s.Path("config")).Exit(2, "give --endpoint again")
	if s.Read("config") != before {
		t.Error("the entry was changed")
	}
	s.kubeconfig("--merge", s.Path("config"), "--endpoint", "public").Exit(0, "changed --endpoint")
}

func TestAbsentDeniedAndProvisioningAreToldApart(t *testing.T) {
	s := newClusterScene(t)
	s.cloud.SetState("prod", testkit.Absent)
	s.kubeconfig().Exit(13, "cluster prod in project shop, location europe-west1", "credentials.json", "zonal cluster")
	s.using(s.cloud.Key("bob")).kubeconfig().Exit(13, "looked up as "+google.Email("bob"))
	s.cloud.SetState("prod", testkit.Forbidden)
	s.kubeconfig().Exit(12, "container.clusters.get")
	s.cloud.SetState("prod", testkit.Creating)
	s.kubeconfig().Exit(14, "PROVISIONING")

	running := func(field string, value any) object {
		return edited(object{"status": "RUNNING", "endpoint": "192.0.2.1", "masterAuth": object{
			"clusterCaCertificate": testkit.WebCA().PEM,
		}}, field, value)
	}
	for status, code := range map[string]int{
		"RECONCILING": 0, "DEGRADED": 0, "PROVISIONING": 14, "STOPPING": 14, "ERROR": 0,
	} {
		s.cloud.Describe("prod", running("status", status))
		s.kubeconfig().Exit(code)
	}
	for _, garbled := range []object{{}, running("masterAuth", nil), running("endpoint", "ada@192.0.2.1/path")} {
		s.cloud.Describe("prod", garbled)
		s.kubeconfig().Exit(15, "not a usable description")
	}
}

func TestWaitStopsAtOnceForAClusterInError(t *testing.T) {
	s := newClusterScene(t)
	s.cloud.Describe("prod", object{"status": "ERROR", "statusMessage": "out of addresses"})
	s.Kubetoken("wait", "gke", "--cluster", prodID, "--timeout", "1h").Exit(14, "out of addresses").
		Hides("waits for it")
	s.kubeconfig().Exit(14, "out of addresses")

	// With an endpoint the cluster can be used, as with gcloud, but it has still not become ready.
	s.cloud.Describe("prod", object{
		"status": "ERROR", "endpoint": "127.0.0.1:1", "masterAuth": object{"clusterCaCertificate": testkit.WebCA().PEM},
	})
	s.kubeconfig().Exit(0, "127.0.0.1:1")
	s.Kubetoken("kubeconfig", "gke", "--all", "--project", "shop").Exit(0, "127.0.0.1:1")
	s.Kubetoken("wait", "gke", "--cluster", prodID, "--timeout", "1h").Exit(14, "ERROR")
}

func TestFindGivesEveryAddressAndPinsTheName(t *testing.T) {
	cloud, s := google.New(t), testkit.NewSandbox(t).With("GOOGLE_PROJECT", "shop", "GOOGLE_REGION", "europe-west1")
	cloud.Login(s, "ada", "prod")
	cloud.Describe("prod", object{
		"status": "RUNNING", "endpoint": "192.0.2.1", "masterAuth": object{"clusterCaCertificate": testkit.WebCA().PEM},
		"controlPlaneEndpointsConfig": object{
			"dnsEndpointConfig": object{"endpoint": "a.gke.goog"},
			"ipEndpointsConfig": object{"enabled": true, "publicEndpoint": "192.0.2.1", "privateEndpoint": "10.0.0.2"},
		},
	})
	s.Enter()
	src, err := gcp.New(gcp.Options{Cluster: "prod", Endpoint: "private"})
	testkit.Must(t, err)
	found, err := source.Find(t.Context(), src)
	testkit.Must(t, err)
	if found.Server != "https://10.0.0.2" || !slices.Equal(found.OtherAddresses, []string{"192.0.2.1", "a.gke.goog"}) ||
		!maps.Equal(found.Pins, map[string]string{"project": "shop", "location": "europe-west1"}) {
		t.Errorf("found %s beside %q, with the pins %v", found.Server, found.OtherAddresses, found.Pins)
	}
	public, err := gcp.New(gcp.Options{Cluster: "prod"})
	testkit.Must(t, err)
	if other, err := source.Find(t.Context(), public); err != nil || other.PrivateEndpoint || !found.PrivateEndpoint {
		t.Errorf("PrivateEndpoint is %t for the public address and %t for the private address; %v",
			other.PrivateEndpoint, found.PrivateEndpoint, err)
	}
}

func TestPinSaysWhenTheProjectIsMissing(t *testing.T) {
	s := testkit.NewSandbox(t)
	s.Write(gcloudDir+"/configurations/config_default", "[core]\nproject = shop\n")
	s.Enter()
	for login, want := range map[string][2]string{"gcloud": {"shop", ""}, "auto": {"", "project"}} {
		r, err := cmdline.Parse([]string{"gke", "--cluster", "prod", "--location", "europe-west1", "--login", login},
			host.Environment{})
		testkit.Must(t, err)
		if pins, err := r.Bind().Pin(); err != nil || [2]string{pins.Flags["project"], pins.Missing} != want {
			t.Errorf("--login %s: got %+v, %v", login, pins, err)
		}
	}
}

func TestOnlyGoogleCanSayThatAClusterIsAbsent(t *testing.T) {
	s := newClusterScene(t)
	for _, body := range []string{
		"", "<html>Not Found", `{"error": "not_found"}`, `{"error": "NOT_FOUND"}`, `{"error": {"code": 404}}`,
		`{"message": "no route"}`,
		`{"error": {"code": 404, "status": "NOT_FOUND", "message": "Method not found."}}`,
		`{"error": {"code": 404, "status": "NOT_FOUND", "message": "Requested entity was not found."}}`,
	} {
		s.cloud.Container.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.WriteHeader(http.StatusNotFound)
			_, _ = w.Write([]byte(body))
		})
		s.kubeconfig().Exit(15)
	}
	// A service account that is gone says nothing of the cluster.
	s.cloud.IAM.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		google.APIError(w, http.StatusNotFound, "NOT_FOUND", "Not found; Gaia id not found for email")
	})
	s.kubeconfig("--impersonate-service-account", google.Email("gone")).Exit(12, "may not impersonate")
}

func TestALookupReplacesARevokedToken(t *testing.T) {
	s := newClusterScene(t)
	s.cloud.AllowImpersonation("ada", "deploy")
	acting := s.with("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", google.Email("deploy"))
	acting.is("deploy")
	fixed := s.with("GOOGLE_OAUTH_ACCESS_TOKEN", s.cloud.AccessToken("ada"))
	s.cloud.Revoke()
	acting.kubeconfig().OK()
	acting.is("deploy")
	fixed.kubeconfig().Exit(12, "GOOGLE_OAUTH_ACCESS_TOKEN", "never refreshed").Hides(s.cloud.Secrets()...)
}

func TestClusterNames(t *testing.T) {
	s := newClusterScene(t)
	for _, c := range []struct {
		args, env []string
		code      int
		want      string
	}{
		{args: []string{"gke_shop_europe-west1_prod"}},
		{args: []string{"https://container.googleapis.com/v1/projects/shop/zones/europe-west1/clusters/prod"}},
		{args: []string{prodID, "--project", "shop"}, env: []string{"GOOGLE_REGION", "elsewhere"}},
		{args: []string{" Prod", "--project", "SHOP", "--location", "Europe-West1\n"}, env: []string{
			"GOOGLE_PROJECT", "other",
		}},
		{args: []string{"prod"}, env: []string{
			"CLOUDSDK_CORE_PROJECT", "other", "GOOGLE_CLOUD_PROJECT", "shop", "GOOGLE_ZONE", "europe-west1",
		}},
		{[]string{""}, nil, 2, "add --cluster"},
		{[]string{"prod", "--project", "shop"}, nil, 2, "add --location"},
		{[]string{"prod", "--location", "europe-west1"}, nil, 2, "add --project"},
		{[]string{"prod", "--project", "shop"},
			[]string{"GOOGLE_REGION", "europe-west1", "GOOGLE_ZONE", "europe-west1-b"}, 2, "could be in either"},
		{[]string{"prod", "--location", "europe-west1"}, []string{"GOOGLE_PROJECT", "../shop"}, 2, "not a project ID"},
		{[]string{prodID}, []string{"GOOGLE_CONTAINER_CUSTOM_ENDPOINT", "ftp://127.0.0.1/"}, 2,
			"must be an https:// URL"},
	} {
		if c.code == 0 {
			c.want = "gke-prod"
		}
		s.with(c.env...).Kubetoken(append([]string{"kubeconfig", "gke", "--cluster"}, c.args...)...).
			Exit(c.code, c.want)
	}
}

// watchBilling gives the project that each lookup asks to be billed to.
func (s scene) watchBilling() <-chan string {
	billed := make(chan string, 16)
	s.cloud.Container.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		billed <- r.Header.Get("X-Goog-User-Project")
		next.ServeHTTP(w, r)
	})
	return billed
}

func TestQuotaProject(t *testing.T) {
	s := newClusterScene(t)
	s.cloud.AllowBilling("ada", "payer")
	billed := s.watchBilling()
	for want, env := range map[string][]string{
		"":      {"GOOGLE_BILLING_PROJECT", "payer"},
		"payer": {"GOOGLE_BILLING_PROJECT", "payer", "USER_PROJECT_OVERRIDE", "true"},
		"shop":  {"USER_PROJECT_OVERRIDE", "TRUE"},
	} {
		s.with(env...).kubeconfig().OK()
		if got := <-billed; got != want {
			t.Errorf("with %q the project billed is %q, want %q", env, got, want)
		}
	}
}
