package kubeconfig_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/secret"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const marker = "MARKER"

func kubeconfigOf(cluster, user string) string {
	return fmt.Sprintf("current-context: a\ncontexts: [{name: a, context: {cluster: c, user: u}}]\n"+
		"clusters: [{name: c, cluster: {%s}}]\nusers: [{name: u, user: {%s}}]\n", cluster, user)
}

func withUser(user string) string       { return kubeconfigOf("server: 'https://api.example'", user) }
func withCluster(cluster string) string { return kubeconfigOf(cluster, "token: "+marker) }

func jwt(claims string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + marker
}

func pair(cert, key []byte) string {
	return fmt.Sprintf("client-certificate-data: %s, client-key-data: %s", testkit.JSON(cert), testkit.JSON(key))
}

func read(text string) (cred credential.Credential, cluster credential.Cluster, err error) {
	config, err := kubeconfig.ParseUntrusted([]byte(text))
	if err != nil {
		return cred, cluster, err
	}
	if cred, err = config.Credential(""); err != nil {
		return cred, cluster, err
	}
	cluster, err = config.Cluster("")
	return cred, cluster, err
}

func TestOnlyTheCertificatesOwnKeyIsHandedOut(t *testing.T) {
	ca := testkit.NewCA()
	own := ca.Client("a", time.Now().Add(time.Hour))
	chain := slices.Concat(own.Cert, ca.PEM)
	cred, _, err := read(withUser(pair(chain, slices.Concat(own.Key, ca.Own().Key))))
	testkit.Must(t, err)
	if !bytes.Equal(cred.ClientKey, own.Key) || !bytes.Equal(cred.ClientCertificate, chain) {
		t.Errorf("want the whole chain and one key, got\n%s%s", cred.ClientCertificate, cred.ClientKey)
	}
}

func TestRefusalsNameTheCauseAndQuoteNothing(t *testing.T) {
	ca := testkit.NewCA()
	good, other, old := ca.Client("a", time.Now().Add(time.Hour)), ca.Client("b", time.Now().Add(time.Hour)),
		ca.Client("c", time.Now().Add(-time.Hour))
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for _, c := range []struct {
		text string
		kind credential.Kind
		want string
	}{
		{withUser("token: t, exec: {command: MARKER}"), 16, "sets exec,"},
		{withUser("token: t, exec: {}"), 16, "sets exec,"},
		{withUser("token: t, <<: {exec: {command: MARKER}}"), 16, "sets exec,"},
		{withUser("auth-provider: {name: MARKER}"), 16, "sets auth-provider,"},
		{withUser("tokenFile: /MARKER"), 16, "sets tokenFile,"},
		{withUser("client-certificate: /MARKER, client-key: /MARKER"), 16, "sets client-certificate, client-key,"},
		{withUser("token: t, as: MARKER, as-uid: MARKER, as-groups: [MARKER], as-user-extra: {a: [MARKER]}"), 16,
			"sets as, as-groups, as-uid, as-user-extra,"},
		{withUser("username: MARKER, password: MARKER"), 16, "sets password, username,"},
		{withUser(""), 14, "no token"},
		{withUser(`token: "MARKER\nX-Header: 1"`), 16, "line break"},
		{withUser("token: " + jwt(`{"exp":1000000000}`)), 10, "token expired at 2001-09-09T01:46:40Z"},
		{withUser(pair(old.Cert, old.Key)), 10, "client certificate expired at"},
		{withUser(pair(good.Cert, other.Key)), 16, "does not match"},
		{withUser(pair(good.Cert, nil)), 16, "key is missing"},
		{withUser(pair([]byte(marker), good.Key)), 16, "not PEM"},
		{withUser(pair(good.Cert, bytes.ReplaceAll(good.Key, []byte("EC PRIVATE"), []byte("ENCRYPTED PRIVATE")))),
			16, "encrypted"},
		{withUser("client-key-data: MARKER!"), 16, "client-key-data is not base64"},
		{withCluster("server: 'https://a', certificate-authority: /MARKER"), 16, "sets certificate-authority,"},
		{withCluster("server: 'https://a', certificate-authority-data: MARKER00"), 16, "no PEM certificate"},
		{withCluster("server: 'https://a', proxy-url: 'http://MARKER'"), 16, "sets proxy-url"},
		{withCluster("server: 'https://a', insecure-skip-tls-verify: true"), 16, "sets insecure-skip-tls-verify"},
		{withCluster("server: 'https://a', tls-server-name: 'MARKER x'"), 16, "tls-server-name"},
		{withCluster("server: 'http://MARKER'"), 16, "https://"},
		{withCluster("server: 'https://user:MARKER@a'"), 16, "https://"},
		{withCluster(""), 16, "names no server"},
		{"users: MARKER", 16, "users is of the wrong type near line 1"},
		{"users:\n- name: a\n  user: {token: b}\n- user:\n    token: 123", 16,
			"users.user.token is of the wrong type near line 5"},
		{"users: [{user: {exec: {args: [a,\n  yes]}}}]", 16, "args is of the wrong type near line 2"},
		{"MARKER", 16, "top level"},
		{"{apiVersion: __internal, kind: Config, users: {MARKER: null}}", 16, "apiVersion is not v1"},
		{"a: [" + strings.Repeat("a,", 500_001) + "]", 16, "more than 500000 values"},
		{withUser("token: " + secret.EKSToken(time.Unix(1e9, 0))), 10, "token expired at 2001-09-09T02:01:40Z"},
		{"users: *MARKER", 16, "not valid YAML"},
		{"users: !!int MARKER", 16, "not valid YAML"},
		{"kind: MARKER", 16, "kind is not Config"},
		{"", 16, "no clusters and no users"},
		{"users: [{name: MARKER}, {name: MARKER}]", 16, "same name"},
		{"users: [{name: a}, {name: b}]", 16, "no context"},
		{"users: [{name: u}]\ncontexts: [{name: x}, {name: z}]", 16, `"x", "z"`},
		{"users: [{name: u}]\ncontexts: [{name: x}]\ncurrent-context: MARKER", 16, `"x"`},
		{"users: [{name: u}]\ncontexts: [{name: x, context: {user: MARKER}}]", 16, "none of its users"},
		{strings.Repeat("#", kubeconfig.MaxUntrustedSize+1), 16, "limit of 1 MiB"},
		{"a: " + strings.Repeat("[", 65) + strings.Repeat("]", 65), 16, "more than 64 levels"},
		{strings.Repeat("[", 400_000), 16, "more than 64 levels"},
		{"a: &a [*a]", 16, "more than 64 levels"},
		{"users: [" + strings.Repeat("{},", 20_001) + "]", 16, "more than 20000 items"},
		{bomb, 16, "aliases expand"},
		{strings.Repeat("a: b\n", 1001), 16, "more than 1000 keys"},
	} {
		_, _, err := read(c.text)
		if credential.KindOf(err) != c.kind || !strings.Contains(err.Error(), c.want) ||
			strings.Contains(err.Error()+credential.HintOf(err), marker) {
			t.Errorf("%.200s\ngave %v (kind %d), want kind %d and %q", c.text, err, credential.KindOf(err),
				c.kind, c.want)
		}
	}
}

func TestExpiryIsTheEarlierLimit(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	client, old := testkit.NewCA().Client("a", now.Add(2*time.Hour)), testkit.NewCA().Client("a", now.Add(-time.Hour))
	token := func(life time.Duration) string {
		return "token: " + jwt(fmt.Sprintf(`{"exp":%d.5}`, now.Add(life).Unix())) + ", "
	}
	for user, want := range map[string]time.Time{
		"token: " + secret.EKSToken(now.Add(-10*time.Minute)): now.Add(5 * time.Minute),
		token(time.Hour) + pair(old.Cert, old.Key):            now.Add(time.Hour),
		token(-time.Hour) + pair(client.Cert, client.Key):     now.Add(2 * time.Hour),
		"token: opaque":                                    {},
		"token: " + jwt(`{"sub":"a"}`):                     {},
		"token: " + jwt(`{"exp":1e300}`):                   {},
		token(time.Hour):                                   now.Add(time.Hour),
		"token: opaque, " + pair(client.Cert, client.Key):  now.Add(2 * time.Hour),
		token(time.Hour) + pair(client.Cert, client.Key):   now.Add(time.Hour),
		token(3*time.Hour) + pair(client.Cert, client.Key): now.Add(2 * time.Hour),
	} {
		if cred, _, err := read(withUser(user)); err != nil || !cred.Expiry.Equal(want) {
			t.Errorf("%.60s: %v, %v; want %v", user, cred, err, want)
		}
	}
}

func TestBundleIsKeptWholeAndWithoutKeys(t *testing.T) {
	first, second := testkit.NewCA(), testkit.NewCA()
	pasted := bytes.Join([][]byte{first.PEM, first.Server().Key, second.PEM}, []byte("# note\n"))
	_, cluster, err := read(withCluster("server: 'api.example:6443/', certificate-authority-data: " +
		testkit.JSON(pasted)))
	if err != nil || cluster.Server != "https://api.example:6443" ||
		string(cluster.CertificateAuthority) != string(first.PEM)+string(second.PEM) {
		t.Errorf("got %+v, %v", cluster, err)
	}
}

func FuzzParse(f *testing.F) {
	client := testkit.NewCA().Client("a", time.Now().Add(time.Hour))
	for _, seed := range []string{
		withUser(pair(client.Cert, client.Key)), withUser("token: " + jwt(`{"exp":9999999999}`)), withUser("exec: {}"),
		"a: &a [*a]", `{"users":[{"user":{"token":"t"}}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cred, cluster, err := read(text)
		if credential.KindOf(err) == credential.Unexpected {
			t.Fatalf("an error has no kind: %v", err)
		}
		if err == nil && (cred.Token == "" && cred.ClientKey == nil || !strings.HasPrefix(cluster.Server, "https://") ||
			cluster.ProxyURL != "" || cluster.InsecureSkipTLSVerify) {
			t.Fatalf("accepted %v at %+v", cred, cluster)
		}
	})
}
