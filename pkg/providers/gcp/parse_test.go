package gcp

import (
	"net/url"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
)

func TestDefaultAddresses(t *testing.T) {
	for _, name := range []string{
		metadataVariable, tokenHostVariable, iamVariable, iamGcloudVariable, containerVariable, containerGcloudVariable,
	} {
		t.Setenv(name, "")
	}
	metadata, _ := findMetadataServer()
	g := &gke{chain: []string{"a@b"}}
	container, _ := g.apiBase("container", containerVariable)
	iam, _ := g.impersonation()
	token, _ := (&credentials{Type: typeUser}).tokenEndpoint()
	for _, c := range [][2]string{
		{string(metadata), "169.254.169.254"},
		{container, "https://container.googleapis.com/v1"},
		{iam.url, "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/a@b:generateAccessToken"},
		{token, "https://oauth2.googleapis.com/token"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func FuzzCredentials(f *testing.F) {
	f.Add(`{"type": "service_account", "client_email": "a@b", "private_key": "MARKER", "token_uri": "https://a/token"}`)
	f.Add(`{"type": "external_account", "audience": "a", "subject_token_type": "b", "credential_source": ` +
		`{"executable": {"command": "MARKER"}}}`)
	f.Add(`{"type": "impersonated_service_account", "source_credentials": {"type": "MARKER"}}`)
	f.Add(`{"type": "authorized_user", "token_uri": "MARKER"}`)
	f.Add(`{"credential_source": {"headers": {"MARKER": 1}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseCredentials([]byte(text))
		if err != nil {
			if strings.Contains(err.Error(), "MARKER") {
				t.Fatalf("the error quotes the file: %v", err)
			}
			return
		}
		if again, err := parseCredentials([]byte(c.fingerprint())); err != nil ||
			again.fingerprint() != c.fingerprint() {
			t.Fatalf("the fingerprint does not describe the same credentials: %v", err)
		}
	})
}

func FuzzClusterName(f *testing.F) {
	f.Add("prod", "europe-west1", "example.com:shop")
	f.Add("gke_shop_europe-west1_prod", "", "")
	f.Add("prod", "europe-west1", "..")
	f.Add("https://container.googleapis.com/v1/projects/../zones/b/clusters/c", "", "")
	f.Fuzz(func(t *testing.T, cluster, location, project string) {
		name, err := parseClusterName(cluster, location, project)
		if err != nil || name.cluster == "" || name.location == "" || name.project == "" {
			return
		}
		if again, err := parseClusterName(name.String(), "", ""); err != nil || again != name {
			t.Fatalf("%s reads back as %s (%v)", name, again, err)
		}
		if path := (&url.URL{}).JoinPath(name.String()).EscapedPath(); path != name.String() {
			t.Fatalf("%s becomes %s in a URL", name, path)
		}
	})
}

func FuzzChain(f *testing.F) {
	f.Add("a@b, projects/-/serviceAccounts/c@d")
	f.Add("a@b/../c@d?")
	f.Fuzz(func(t *testing.T, text string) {
		chain, _ := parseChain(source.Flag("flag", text))
		for _, account := range chain {
			if account == "" || strings.ContainsAny(account, "/?#%&|\"^ \n") {
				t.Fatalf("%q would not stay text in a URL or a command", account)
			}
		}
	})
}

func FuzzClusterAnswer(f *testing.F) {
	for _, host := range []string{"a.gke.goog", "ada@a.gke.goog", "a.gke.goog/path"} {
		f.Add(`{"status": "RUNNING", "controlPlaneEndpointsConfig": {"dnsEndpointConfig": {"endpoint": "` + host +
			`", "allowExternalTraffic": true}}}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cluster, err := parseCluster([]byte(text), clusterName{}, auto)
		if server, _ := url.Parse(cluster.Server); err == nil && (server.User != nil || server.Path != "") {
			t.Fatalf("the address %q is more than a host", cluster.Server)
		}
	})
}

func FuzzGoogleError(f *testing.F) {
	f.Add(`{"error": {"code": 404, "status": "NOT_FOUND", "message": "a\nb"}}`)
	f.Add(`{"error": "invalid_grant", "error_description": "\u001b[2J"}`)
	f.Fuzz(func(t *testing.T, text string) {
		failure := parseOAuthError(web.Answer{Status: 404, Body: []byte(text)})
		if strings.ContainsAny(failure.String(), "\n\x1b") {
			t.Fatalf("the fault is not one plain line: %q", failure)
		}
	})
}

func FuzzProgramAnswer(f *testing.F) {
	f.Add(`{"version": 1, "success": true, "id_token": "a"}`)
	f.Add(`{"version": 1, "success": true, "id_token": "a", "token_type": "urn:ietf:params:oauth:token-type:saml2"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if answer, err := parseProgramAnswer([]byte(text)); err == nil && answer.Success && answer.token() == "" {
			t.Fatal("success without a token")
		}
	})
}

func TestAnInvalidOptionIsNamed(t *testing.T) {
	for want, options := range map[string]Options{
		"cluster":                     {Cluster: "projects/../locations/b/clusters/c"},
		"location":                    {Location: "a?b"},
		"project":                     {Project: "My Shop"},
		"endpoint":                    {Endpoint: "internal"},
		"login":                       {Login: "adc", Account: "ada@example.com"},
		"account":                     {Account: "a&b"},
		"configuration":               {Configuration: "../x"},
		"impersonate-service-account": {ImpersonateServiceAccount: "deploy"},
	} {
		if _, err := New(options); source.FieldOf(err) != want {
			t.Errorf("%v is about %q, want %s", err, source.FieldOf(err), want)
		}
	}
}
