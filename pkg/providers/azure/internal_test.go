package azure

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/AzureAD/microsoft-authentication-library-for-go/apps/public"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// The real hosts are only compared here, never dialled.
func TestClouds(t *testing.T) {
	const (
		public = "https://login.microsoftonline.com https://management.azure.com " +
			"https://management.core.windows.net/"
		government = "https://login.microsoftonline.us https://management.usgovcloudapi.net " +
			"https://management.core.usgovcloudapi.net/"
		china = "https://login.chinacloudapi.cn https://management.chinacloudapi.cn " +
			"https://management.core.chinacloudapi.cn/"
		custom = "https://login.example https://management.azure.com https://management.core.windows.net/"
	)
	type test struct {
		options  Options
		env      []string
		want     string
		discover bool
	}
	tests := []test{
		{want: public},
		{env: []string{"ARM_ENVIRONMENT", "china"}, options: Options{Environment: "public"}, want: public},
		{env: []string{"ARM_ENVIRONMENT", "public", "ARM_METADATA_HOSTNAME", "management.chinacloudapi.cn"},
			want: china},
		{env: []string{"AZURE_AUTHORITY_HOST", "https://login.microsoftonline.us/"}, want: government},
		{env: []string{"AZURE_AUTHORITY_HOST", "https://login.microsoftonline.us/"}, options: Options{
			Environment: "china",
		}, want: china},
		{options: Options{AuthorityHost: "https://login.partner.microsoftonline.cn"},
			want: strings.Replace(china, "login.chinacloudapi.cn", "login.partner.microsoftonline.cn", 1)},
		{options: Options{AuthorityHost: "https://LOGIN.example/"}, want: custom, discover: true},
		{options: Options{AuthorityHost: "https://login.example", DisableInstanceDiscovery: true}, want: custom},
	}
	for want, names := range map[string]string{
		public:     "public global AzureCloud AzurePublic AZUREPUBLICCLOUD",
		government: "usgovernment usgovernmentl4 dod usgovernmentl5 AzureUSGovernment AzureUSGovernmentCloud",
		china:      "china AzureChinaCloud",
	} {
		for name := range strings.FieldsSeq(names) {
			tests = append(tests, test{options: Options{Environment: name}, want: want}, test{
				env: []string{"ARM_ENVIRONMENT", name}, want: want,
			})
		}
	}
	for _, c := range tests {
		t.Run("", func(t *testing.T) {
			testkit.NewSandbox(t).With(c.env...).Enter()
			got, err := chooseCloud(c.options)
			if hosts := got.authority + " " + got.arm + " " + got.armAudience; err != nil || hosts != c.want ||
				got.discover != c.discover {
				t.Errorf("%+v with %q: %s, discovery %t, %v", c.options, c.env, hosts, got.discover, err)
			}
		})
	}
}

func TestResourceManagerFollowsTheCLIsCloud(t *testing.T) {
	s := testkit.NewSandbox(t)
	s.Write(".azure/config", "[core]\nname = other\r\n[cloud]\r\nname = AzureChinaCloud\r\n")
	s.Write(".azure/azureProfile.json", `{"subscriptions":[
		{"id":"11111111-1111-1111-1111-111111111111","isDefault":true,
			"environmentName":"AzureCloud","user":{"name":"alice"}},
		{"id":"22222222-2222-2222-2222-222222222222","isDefault":true,
			"environmentName":"AzureChinaCloud","user":{"name":"bob"}}]}`)
	s.Enter()
	a, err := newAKS(Options{Cluster: "prod", ResourceGroup: "g"})
	testkit.Must(t, err)
	m, err := a.managedCluster()
	testkit.Must(t, err)
	if m.login.who != "bob" || m.url != "https://management.chinacloudapi.cn" || m.id.subscription[0] != '2' {
		t.Errorf("%s asks %s about %s", m.login.who, m.url, m.id.path())
	}
}

func TestMetadataEndpoint(t *testing.T) {
	const site = "http://127.0.0.1:1/msi"
	for _, c := range []struct {
		env  []string
		want string
	}{
		{nil, "http://169.254.169.254/metadata/identity/oauth2/token"},
		{[]string{"IDENTITY_ENDPOINT", site, "IDENTITY_HEADER", "h"}, ""},
		{[]string{"IDENTITY_ENDPOINT", site, "IDENTITY_HEADER", "h", "ARM_MSI_ENDPOINT", site}, ""},
		{[]string{"IDENTITY_ENDPOINT", site, "IDENTITY_HEADER", "h", "ARM_MSI_ENDPOINT", "http://127.0.0.1:2"},
			"http://127.0.0.1:2"},
	} {
		t.Run("", func(t *testing.T) {
			testkit.NewSandbox(t).With(c.env...).Enter()
			got, err := metadataEndpoint()
			if err != nil || (got == nil) != (c.want == "") || (got != nil && got.String() != c.want) {
				t.Errorf("%q: %v, %v", c.env, got, err)
			}
		})
	}
}

// A change that fails this logs everyone out, and needs a new sessionFormat.
func TestSavedLoginOfFormat1IsRedeemed(t *testing.T) {
	var redeemed string
	var entra *testkit.Server
	entra = testkit.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		redeemed = r.PostFormValue("refresh_token")
		testkit.WriteJSON(w, http.StatusOK, map[string]string{
			"issuer": entra.URL, "authorization_endpoint": entra.URL, "token_endpoint": entra.URL,
			"access_token": "an-access-token", "expires_in": "3600", "refresh_token": "the-next-one",
		})
	}))
	saved := &session{data: []byte(strings.ReplaceAll(`{
		"Account":{"u.t-HOST-t":{"home_account_id":"u.t","environment":"HOST","realm":"t",
			"local_account_id":"u","authority_type":"MSSTS","username":"alice"}},
		"AppMetadata":{"appmetadata-HOST-c":{"client_id":"c","environment":"HOST"}},
		"RefreshToken":{"u.t-HOST-refreshtoken-c":{"home_account_id":"u.t","environment":"HOST",
			"credential_type":"RefreshToken","client_id":"c","secret":"the-saved-one"}}
	}`, "HOST", strings.TrimPrefix(entra.URL, "https://")))}
	p := person{&aks{cloud: cloud{authority: entra.URL}}, application{clientID: "c", tenantID: "t"}}
	client, err := p.client(newSDKTransport(web.NewClient(web.NewTransport(testkit.WebCA().Pool()))), saved)
	testkit.Must(t, err)
	accounts, err := client.Accounts(context.Background())
	if err != nil || len(accounts) != 1 {
		t.Fatalf("accounts: %v, %v", accounts, err)
	}
	_, err = client.AcquireTokenSilent(context.Background(), []string{
		"r/.default",
	}, public.WithSilentAccount(accounts[0]))
	testkit.Must(t, err)
	if now := string(saved.data); sessionFormat != "session 1" || redeemed != "the-saved-one" ||
		!strings.Contains(now, "the-next-one") || strings.Contains(now, "an-access-token") {
		t.Errorf("redeemed %q, and saved %s", redeemed, now)
	}
}

func FuzzCertificate(f *testing.F) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Must(f, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	testkit.Must(f, err)
	f.Add(slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})), "")
	f.Add(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte{0x30, 0}}), "password")
	f.Add(der, "")
	f.Add(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), "")
	f.Add([]byte("MAA="), "password")
	f.Fuzz(func(t *testing.T, data []byte, password string) {
		if bundle, err := parseCertificate(data, password); err == nil &&
			(bundle.key == nil || len(bundle.certificates) == 0) {
			t.Error("half a bundle was accepted")
		}
	})
}

func FuzzClusterID(f *testing.F) {
	const subscription = "33333333-3333-3333-3333-333333333333"
	f.Add("prod", "Größe(1)")
	f.Add("/subscriptions/"+subscription+"/resourcegroups/g/providers/Microsoft.ContainerService/managedClusters/prod",
		"")
	f.Add("prod", "..")
	f.Fuzz(func(t *testing.T, cluster, group string) {
		id, err := parseClusterID(Options{Cluster: cluster, ResourceGroup: group, Subscription: subscription})
		if err != nil || cluster == "" {
			return
		}
		u, err := url.Parse("https://arm.example" + id.path())
		testkit.Must(t, err)
		if again, err := parseResourceID(u.JoinPath().Path); err != nil || again != id {
			t.Errorf("%+v became %+v in a URL: %v", id, again, err)
		}
	})
}

// FuzzAnswers covers all that is read from a service, a program or a program's files.
func FuzzAnswers(f *testing.F) {
	for _, seed := range []string{
		`{"error":"invalid_client","error_description":"AADSTS7000215: No.\r\nTrace ID: 1"}`,
		`{"error":{"code":"ResourceNotFound"}}`,
		`{"access_token":"a","expires_on":"4000000000"}`,
		`{"access_token":"a\r\nb","expires_on":"4000000000"}`,
		"\x1b[2J" + strings.Repeat("é", 300) + "\nmore",
		`{"accessToken":"a","expiresOn":"2999-01-02 03:04:05.000000"}`,
		`{"subscriptions":[{"isDefault":true,"user":{"name":"a"}}]}`, `{"data":{"message":"ERROR: x"}}`,
		"users: [{name: a, user: {exec: {args: [--server-id]}}}]",
	} {
		f.Add([]byte(seed), http.StatusNotFound)
		f.Add([]byte(seed), http.StatusOK)
	}
	f.Fuzz(func(t *testing.T, body []byte, status int) {
		answer := web.Answer{Status: status, Body: body}
		m := managedCluster{resourceManager: &resourceManager{aks: &aks{}, login: &login{}}}
		if credential.KindOf(m.explain(answer)) == credential.NotFound &&
			(status != http.StatusNotFound || !strings.HasSuffix(parseARMError(body).Code, "NotFound")) {
			t.Error("a cluster is absent without Resource Manager saying so")
		}
		metadata, _ := parseMetadataToken(answer)
		for _, cred := range []credential.Credential{metadata, parseToolToken(body)} {
			if cred, err := checkToken(cred); err == nil &&
				(cred.Token == "" || strings.ContainsAny(cred.Token, " \r\n")) {
				t.Errorf("the token %q was accepted", cred.Token)
			}
		}
		if shown := detail(string(body)); len(shown) > 410 || strings.ContainsAny(shown, "\n\x1b") ||
			!utf8.ValidString(shown) {
			t.Errorf("%q would be shown", shown)
		}
		if account, ok := parseAzProfile(body).current(); ok &&
			!slices.Contains(account.identity(), account.User.Name) {
			t.Error("an account's cache key lacks its user")
		}
		if code := aadstsCode(string(body)); strings.Trim(code, "0123456789") != "" {
			t.Errorf("%q would go into a hint as a code", code)
		}
		// These must not panic.
		_, _ = errorLine(string(body)), pluginAudience(body)
	})
}

func FuzzEncryptedKey(f *testing.F) {
	// PBES2 with one round of PBKDF2, and one block of AES-128.
	seed, err := hex.DecodeString(
		"3058304406092a864886f70d01050d3037301606092a864886f70d01050c3009040473616c74020101301d0609" +
			"608648016503040102041000000000000000000000000000000000041000000000000000000000000000000000")
	testkit.Must(f, err)
	// The block as OpenSSL decrypts it.
	const want = "9c52669531bc8abc533f04928263e6f0"
	if plain, err := decryptPKCS8(seed, "password"); err != nil || hex.EncodeToString(plain) != want {
		f.Fatalf("the seed gives %x, %v", plain, err)
	}
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Fuzz(func(t *testing.T, der []byte) {
		if countRounds(der, 0) > 4096 {
			t.Skip("too slow")
		}
		plain, err := decryptPKCS8(der, "password")
		if err != nil && credential.KindOf(err) != credential.Malformed {
			t.Errorf("a damaged key is not called malformed: %v", err)
		}
		if other, _ := decryptPKCS8(der, "another"); len(plain) > 0 && bytes.Equal(plain, other) {
			t.Errorf("the password makes no difference to %x", plain)
		}
	})
}
