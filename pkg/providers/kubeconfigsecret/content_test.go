package kubeconfigsecret_test

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/kubeapi"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/secret"
)

const (
	server = "https://api.target.example:6443"
	// marker stands in every value that must never be shown.
	marker = "MARKER"
)

type data = map[string]string

// scene is a management cluster with a robot logged in, and a target's credentials.
type scene struct {
	*testkit.Sandbox
	cloud *secret.Cloud
	args  []string
	ca    *testkit.CA
	pair  testkit.Pair
}

func newScene(t *testing.T) *scene {
	s := &scene{Sandbox: testkit.NewSandbox(t), cloud: secret.New(t), ca: testkit.NewCA()}
	s.args, s.pair = s.cloud.Login(s.Sandbox, "robot", "prod"), s.ca.Client("admin", time.Now().Add(time.Hour))
	return s
}

func startExampleCluster() (kubeconfig string, stop func()) {
	routes := http.NewServeMux()
	routes.HandleFunc("/api/v1/namespaces/clusters/secrets/prod-kubeconfig",
		func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"kind":"Secret","data":{"value":%q}}`,
				encode(kubeapi.Kubeconfig("prod", server, nil, "{token: example-token}")))
		})
	return kubeapi.ServeForExample(routes)
}

// in gives a subtest a sandbox of its own, through which its failures are reported.
func (s *scene) in(t *testing.T) *scene {
	sub := *s
	sub.Sandbox = testkit.NewSandbox(t)
	sub.Env = s.Env
	return &sub
}

func (s *scene) mint(extra ...string) testkit.Result {
	return s.Kubetoken(append(append([]string{}, s.args...), extra...)...)
}

func (s *scene) generate(extra ...string) testkit.Result {
	return s.Kubetoken(append(append([]string{"kubeconfig"}, s.args...), extra...)...)
}

func (s *scene) locate(t *testing.T, extra ...string) *clientcmdapi.Cluster {
	t.Helper()
	config, err := clientcmd.Load([]byte(s.generate(extra...).OK().Stdout))
	testkit.Must(t, err)
	return config.Clusters[config.Contexts[config.CurrentContext].Cluster]
}

func (s *scene) kubeconfig(user string) string {
	return kubeapi.Kubeconfig("target", server, s.ca.PEM, user)
}

func certificateUser(pair testkit.Pair) string {
	return fmt.Sprintf("{client-certificate-data: %s, client-key-data: %s}", testkit.JSON(pair.Cert),
		testkit.JSON(pair.Key))
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func utf16LE(text string) string {
	encoded, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	return string(encoded)
}

func TestEveryProducerAndEveryWayOfSaving(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const token = "kubeconfig-u-abc:0123456789"
	ca, cert, key := string(s.ca.PEM), string(s.pair.Cert), string(s.pair.Key)
	byToken, byCert := s.kubeconfig("{token: '"+token+"'}"), s.kubeconfig(certificateUser(s.pair))
	other := s.kubeconfig(certificateUser(s.ca.Client("super-admin", time.Now().Add(time.Hour))))
	moved := func(config, to string) string { return strings.Replace(config, server, to, 1) }
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	twoContexts := strings.NewReplacer(`current-context: "target"`, "", "contexts:\n",
		"contexts:\n- {name: other, context: {cluster: target, user: unsafe}}\n", "users:\n",
		"users:\n- {name: unsafe, user: {exec: {command: sh}}}\n").Replace(byToken)

	for name, c := range map[string]struct {
		data        data
		flags       []string
		token, cert bool
		server      string
	}{
		"Cluster API": {data: data{"value": byCert}, cert: true},
		"Cluster API on EKS": {data: data{
			"value": byToken, "relative": s.kubeconfig("{tokenFile: ./token-file}"), "token-file": token,
		}, token: true},
		"Crossplane": {
			data: data{"kubeconfig": byToken, "endpoint": server, "clusterCA": ca, "username": ""}, token: true,
		},
		"Crossplane in keys": {
			data: data{
				"endpoint": "api.target.example:6443", "clusterCA": encode(ca), "clientCert": cert, "clientKey": key,
				"token": token,
			}, token: true, cert: true,
		},
		"vcluster": {
			data: data{
				"config": moved(byCert, "https://localhost:8443"), "certificate-authority": ca,
				"client-certificate": cert, "client-key": key, "token": "",
			},
			flags: []string{"--server", server}, cert: true,
		},
		"Kamaji": {
			data: data{
				"admin.conf": byCert, "admin.svc": moved(byCert, "https://prod.svc"), "super-admin.conf": other,
				"super-admin.svc": moved(other, "https://prod.svc"),
			},
			flags: []string{"--key", "admin.conf"}, cert: true,
		},
		"Rancher": {
			data: data{"value": moved(byToken, server+"/k8s/clusters/c-m-1"), "token": token}, token: true,
			server: server + "/k8s/clusters/c-m-1",
		},
		"Flux": {data: data{"value": byToken, "value.yaml": "# a copy\n" + byToken}, token: true},
		"Argo CD token": {
			data: data{
				"name": "prod", "server": server +
					"\n", "config": fmt.Sprintf(`{"bearerToken":%q,"tlsClientConfig":{"insecure":false,"caData":%q}}`,
					token, encode(ca)),
			}, token: true,
		},
		"Argo CD cert": {
			data: data{
				"server": server,
				"config": fmt.Sprintf("{\n\t\"tlsClientConfig\": {\"caData\": %q, \"certData\": %q, "+
					"\"keyData\": %q}}\n", encode(ca), encode(cert), encode(key)),
			}, cert: true,
		},
		"service account": {data: data{"token": token, "ca.crt": ca, "namespace": "clusters"}, flags: []string{
			"--server", server,
		}, token: true},
		"Gardener seed": {data: data{"kubeconfig": byToken}, token: true},
		"cert-manager": {
			data: data{"tls.crt": cert, "tls.key": key, "ca.crt": ca}, flags: []string{"--server", server}, cert: true,
		},

		"a token beside an expired certificate": {
			data: data{"value": s.kubeconfig("{token: '" + token + "', " +
				certificateUser(s.ca.Client("old", time.Now().Add(-time.Hour)))[1:])}, token: true,
		},
		"any key": {
			data: data{
				"My-Cluster (1).yml": byToken, "README": "see clusters: and users: in the wiki",
				"logo.png": "\x89PNG\x00",
			}, token: true,
		},
		"BOM and CRLF":     {data: data{"config": "\ufeff" + crlf(byCert) + "\r\n\r\n"}, cert: true},
		"PowerShell":       {data: data{"config": utf16LE(crlf(byToken))}, token: true},
		"document markers": {data: data{"config": "# prod\n---\n" + byToken + "...\n"}, token: true},
		"encoded twice":    {data: data{"config": encode(byToken) + "\n"}, token: true},
		"block token":      {data: data{"config": s.kubeconfig("\n    token: |\n      " + token)}, token: true},
		"echoed token": {
			data: data{"token": token + "\r\n", "ca.crt": crlf(ca), "server": server + "/\n"}, flags: []string{
				"--key", "token",
			}, token: true,
		},
		"JSON": {data: data{"config": fmt.Sprintf("{\n\t\"clusters\": [{\"name\": \"c\", \"cluster\": {\"server\": "+
			"%q, \"certificate-authority-data\": %q}}],\n"+
			"\t\"users\": [{\"name\": \"u\", \"user\": {\"token\": %q}}]\n}",
			server, encode(ca), token)}, token: true},
		"one context, not current": {data: data{
			"config": strings.Replace(byToken, `current-context: "target"`, `current-context: ""`, 1),
		}, token: true},
		"chosen context": {
			data: data{"config": twoContexts}, flags: []string{"--secret-context", "target"}, token: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := s.in(t)
			s.cloud.Put("prod", c.data)
			cred := s.mint(c.flags...).Credential()
			if (cred.Token == token) != c.token ||
				(string(cred.ClientCertificate) == cert && string(cred.ClientKey) == key) != c.cert {
				t.Errorf("got token %q and certificate %q", cred.Token, cred.ClientCertificate)
			}
			if c.server == "" {
				c.server = server
			}
			if cluster := s.locate(t, c.flags...); cluster.Server != c.server ||
				string(cluster.CertificateAuthorityData) != ca {
				t.Errorf("got %+v", cluster)
			}
		})
	}
}

// `openssl req -x509` marks a client certificate CA:TRUE, and gives it no key usage.
func TestAClientCertificateMayBeMarkedAsACA(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, NotAfter: time.Now().Add(time.Hour)}
	key := s.pair.TLS().PrivateKey.(crypto.Signer)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testkit.Must(t, err)
	pair := testkit.Pair{Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), Key: s.pair.Key}
	for name, content := range map[string]data{
		"a kubeconfig": {"value": s.kubeconfig(certificateUser(pair))},
		"a TLS Secret": {"tls.crt": string(pair.Cert), "tls.key": string(pair.Key)},
		"Argo CD": {"config": fmt.Sprintf(`{"tlsClientConfig": {"certData": %s, "keyData": %s}}`,
			testkit.JSON(pair.Cert), testkit.JSON(pair.Key))},
	} {
		s.cloud.Put("prod", content)
		if got := s.mint().Credential(); !bytes.Equal(got.ClientCertificate, pair.Cert) {
			t.Errorf("%s: got %s", name, got.ClientCertificate)
		}
	}
}

func TestCrossplanesEmptySecretIsFinalOnlyForAnEKSCluster(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for _, c := range []struct {
		apiVersion, kind string
		code             int
		says             string
	}{
		{"eks.aws.upbound.io/v1beta2", "Cluster", 10, "ClusterAuth"},
		{"eks.aws.m.upbound.io/v1beta1", "Cluster", 10, "ClusterAuth"},
		{"eks.aws.upbound.io/v1beta1", "ClusterAuth", 14, "not filled yet"},
		{"eks.aws.crossplane.io/v1beta1", "Cluster", 14, "not filled yet"},
	} {
		s.cloud.Server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			fmt.Fprintf(w, `{"kind": "Secret", "type": "connection.crossplane.io/v1alpha1",
				"metadata": {"ownerReferences": [{"apiVersion": %q, "kind": %q}]}}`, c.apiVersion, c.kind)
		})
		s.mint().Exit(c.code, c.says)
	}
}

func TestBadSecretsAreRefusedByNameAndNeverQuoted(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	ran := s.Path("ran")
	program, file := s.Program(marker, "touch "+ran), s.Write(marker+".token", marker)
	user := func(fields string) data { return data{"value": s.kubeconfig("{" + fields + "}")} }
	good := s.kubeconfig("{token: " + marker + "}")
	mismatched := testkit.Pair{Cert: s.pair.Cert, Key: s.ca.Server().Key}
	many := data{}
	for i := range 65 {
		many[fmt.Sprint(i)] = good
	}
	for name, c := range map[string]struct {
		data  data
		flags []string
		code  int
		says  []string
	}{
		"exec": {
			user("exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: " + program + "}"), nil, 16,
			[]string{"secret clusters/prod", `key "value"`, "sets exec"},
		},
		"exec beside a token": {
			user("token: MARKER, exec: {command: " + program + "}"), nil, 16, []string{"sets exec"},
		},
		"auth-provider": {
			user("auth-provider: {name: oidc, config: {id-token: MARKER}}"), nil, 16, []string{"sets auth-provider"},
		},
		"tokenFile": {user("tokenFile: " + file), nil, 16, []string{"sets tokenFile"}},
		"key file": {
			user("client-certificate: " + file + ", client-key: " + file), nil, 16,
			[]string{"sets client-certificate, client-key"},
		},
		"impersonation": {user("token: MARKER, as: MARKER"), nil, 16, []string{"sets as,"}},
		"basic auth":    {user("username: MARKER, password: MARKER"), nil, 16, []string{"password, username"}},
		"basic auth in keys": {
			data{"endpoint": server, "username": marker, "password": marker}, nil, 16, []string{"password, username"},
		},
		"Argo CD exec": {
			data{"config": `{"execProviderConfig":{"command":"` + program + `"}}`}, nil, 16,
			[]string{"execProviderConfig"},
		},
		"Argo CD AWS": {
			data{"config": `{"awsAuthConfig":{"clusterName":"MARKER"}}`}, nil, 16, []string{"awsAuthConfig",
				"kubetoken eks"},
		},
		"Argo CD basic auth": {
			data{"config": `{"username":"MARKER","password":"MARKER","tlsClientConfig":{}}`}, nil, 16,
			[]string{"password, username"},
		},
		"Argo CD damaged": {data{"config": `{"bearerToken":MARKER}`}, nil, 16, []string{"not valid JSON"}},

		"Cluster API's CA": {
			data{"tls.crt": string(s.ca.PEM), "tls.key": string(s.ca.Own().Key)}, nil, 16,
			[]string{"holds a certificate authority", "CLUSTER-kubeconfig"},
		},
		"Cluster API's CA, by --key": {
			data{"tls.crt": string(s.ca.PEM), "tls.key": string(s.ca.Own().Key)}, []string{"--key", "tls.crt"}, 16,
			[]string{"holds a certificate authority"},
		},
		"Gardener's CA": {
			data{"ca.crt": string(s.ca.PEM), "ca.key": marker}, nil, 16, []string{"holds a certificate authority"},
		},
		"Crossplane on GKE": {
			data{"kubeconfig": s.kubeconfig("{}"), "endpoint": server, "clusterCA": string(s.ca.PEM), "clientKey": ""},
			nil, 10, []string{"kubetoken gke"},
		},
		"Crossplane on EKS": {
			data{"endpoint": "https://a.gr7.eu-west-1.eks.amazonaws.com", "clusterCA": string(s.ca.PEM)}, nil, 10,
			[]string{"kubetoken eks"},
		},
		"old EKS token": {
			user("token: " + secret.EKSToken(time.Unix(1e9, 0))), nil, 10,
			[]string{"token expired at 2001-09-09T02:01:40Z"},
		},
		"expired token": {
			user("token: " + secret.JWT(`{"exp":1000000000}`)), nil, 10,
			[]string{"token expired at 2001-09-09T01:46:40Z"},
		},
		"expired certificate": {
			data{"value": s.kubeconfig(certificateUser(s.ca.Client(marker, time.Now().Add(-time.Hour))))}, nil, 10,
			[]string{"certificate expired at"},
		},
		"wrong key": {
			data{"value": s.kubeconfig(certificateUser(mismatched))}, nil, 16, []string{"does not match"},
		},
		"damaged": {data{"value": good + "\t" + marker}, nil, 16, []string{"not valid YAML", "near line"}},
		"nested": {
			data{"value": good + "a: " + strings.Repeat("[", 100_000)}, nil, 16, []string{"more than 64 levels"},
		},
		"too large":        {data{"value": good + strings.Repeat("#", 1<<20)}, nil, 16, []string{"limit of 1 MiB"}},
		"too many":         {many, nil, 16, []string{"limit of 64 kubeconfigs"}},
		"something else":   {data{"dsn": marker, "user": marker}, nil, 16, []string{`"dsn", "user"`}},
		"key is no config": {data{"dsn": marker}, []string{"--key", "dsn"}, 16, []string{`key "dsn"`, "wrong type"}},

		"two kubeconfigs": {
			data{"a": good, "b": s.kubeconfig("{token: MARKER2}")}, nil, 2, []string{`"a", "b"`, "--key"},
		},
		"one of two expired": {
			data{"a": good, "b": s.kubeconfig("{token: " + secret.JWT(`{"exp":1}`) + "}")}, nil, 2,
			[]string{`"a", "b"`, "--key"},
		},
		"no such key": {data{"a": good}, []string{"--key", "b"}, 2, []string{`no key "b"`, `"a"`}},
		"no current context": {
			data{"a": strings.NewReplacer(`current-context: "target"`, "", "contexts:\n", "contexts:\n- name: other\n").
				Replace(good)}, nil, 16, []string{`"other", "target"`, "--secret-context"},
		},
		"no such context": {
			data{"a": good}, []string{"--secret-context", "b"}, 2, []string{`"target"`, "--secret-context"},
		},
		"no data":           {data{}, nil, 14, []string{"not filled yet"}},
		"no data for --key": {data{}, []string{"--key", "value"}, 14, []string{"not filled yet"}},
		"blank value":       {data{"kubeconfig": "\n"}, nil, 14, []string{"not filled yet"}},
		"empty kubeconfig": {
			data{"a": "apiVersion: v1\nclusters: null\ncurrent-context: \"\"\nkind: Config\nusers: null\n"}, nil, 14,
			[]string{"not filled yet"},
		},
		"user not yet filled":  {user(""), nil, 14, []string{"no token"}},
		"token not yet filled": {data{"ca.crt": string(s.ca.PEM)}, nil, 14, []string{"no token"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := s.in(t)
			s.cloud.Put("prod", c.data)
			s.mint(append(c.flags, "--debug")...).Exit(c.code, c.says...).Hides(marker)
			s.generate(c.flags...).Exit(c.code, c.says...).Hides(marker)
		})
	}
	if _, err := os.Stat(ran); err == nil {
		t.Error("a Secret ran a program")
	}
	requireNotOnDisk(t, s.Path(".kube"), marker)
}

func requireNotOnDisk(t *testing.T, dir, text string) {
	t.Helper()
	testkit.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				t.Errorf("%s holds %s", path, text)
			}
		}
		return err
	}))
}

func TestClusterSettingsAreNeverFollowedSilently(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	with := func(field string) {
		s.cloud.Put("prod", data{
			"value": strings.Replace(s.kubeconfig("{token: t}"), "    server:", "    "+field+"\n    server:", 1),
		})
		s.mint().OK()
	}
	with("proxy-url: http://MARKER.example:3128")
	s.generate().Exit(16, "proxy-url", "--allow-proxy-url").Hides(marker)
	s.generate("--server", server).Exit(16, "proxy-url")
	if cluster := s.locate(t, "--allow-proxy-url"); cluster.ProxyURL != "http://MARKER.example:3128" {
		t.Errorf("got %+v", cluster)
	}
	with("insecure-skip-tls-verify: true")
	s.generate("--allow-proxy-url").Exit(16, "--allow-insecure-skip-tls-verify")
	if cluster := s.locate(t, "--allow-insecure-skip-tls-verify"); !cluster.InsecureSkipTLSVerify ||
		cluster.CertificateAuthorityData != nil {
		t.Errorf("got %+v", cluster)
	}
	with("certificate-authority: /MARKER")
	s.generate().Exit(16, "sets certificate-authority,").Hides(marker)
	with("tls-server-name: old")
	if cluster := s.locate(t, "--server", "https://127.0.0.1:8443", "--tls-server-name",
		"prod.svc"); cluster.Server != "https://127.0.0.1:8443" || cluster.TLSServerName != "prod.svc" {
		t.Errorf("got %+v", cluster)
	}
	s.cloud.Put("prod", data{
		"config": `{"bearerToken":"t","proxyUrl":"http://a","tlsClientConfig":{"insecure":true}}`, "server": server,
	})
	s.generate().Exit(16, "--allow-proxy-url")
	s.generate("--allow-proxy-url").Exit(16, "--allow-insecure-skip-tls-verify")
	s.cloud.Put("prod", data{"token": "t"})
	s.generate().Exit(2, "--server")
}

func TestAnotherCAInPlaceOfTheSecrets(t *testing.T) {
	t.Parallel()
	s, public := newScene(t), testkit.NewCA()
	s.cloud.Put("prod", data{"value": s.kubeconfig("{token: t}")})
	s.Write("public.pem", utf16LE(string(public.Own().Key)+string(public.PEM)))
	if got := s.locate(t, "--certificate-authority", "public.pem"); !bytes.Equal(got.CertificateAuthorityData,
		public.PEM) {
		t.Errorf("got %+v", got)
	}
	if got := s.locate(t, "--system-roots"); got.CertificateAuthorityData != nil || got.InsecureSkipTLSVerify {
		t.Errorf("got %+v", got)
	}
	s.generate("--certificate-authority", "absent").Exit(2, "--certificate-authority", "absent")
	s.generate("--certificate-authority", s.Write("empty", "")).Exit(16, "no PEM certificate")
	s.generate("--certificate-authority", "public.pem", "--system-roots").Exit(2, "--system-roots")

	s.cloud.Put("prod", data{"config": `{"bearerToken":"t","tlsClientConfig":{"insecure":true}}`, "server": server})
	if got := s.locate(t, "--system-roots"); got.InsecureSkipTLSVerify {
		t.Errorf("got %+v", got)
	}
}

func TestAnEKSTokenEndsWithItsSignature(t *testing.T) {
	t.Parallel()
	s, signed := newScene(t), time.Now().Add(-2*time.Minute).Truncate(time.Second)
	s.cloud.Put("prod", data{"value": s.kubeconfig("{token: " + secret.EKSToken(signed) + "}")})
	if got := s.mint().Credential().Expiry; !got.Equal(signed.Add(14 * time.Minute)) {
		t.Errorf("signed at %s, and reported until %s", signed, got)
	}
}

func TestEachCallIsOneRequestAndLeavesNoCopy(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Env["KUBERNETES_EXEC_INFO"] = `{"apiVersion":"client.authentication.k8s.io/v1"}`
	s.mint().Exit(13, "secret clusters/prod does not exist")
	for i, life := range []time.Duration{time.Hour, 3 * time.Hour} {
		limit := time.Now().Add(life).Truncate(time.Second)
		token := secret.JWT(fmt.Sprintf(`{"exp":%d}`, limit.Unix()))
		s.cloud.Put("prod", data{"value": s.kubeconfig("{token: " + token + "}")})
		if cred := s.mint().Credential(); cred.Token != token || !cred.Expiry.Equal(limit.Add(-time.Minute)) {
			t.Errorf("got %q until %s", cred.Token, cred.Expiry)
		}
		if requests := s.cloud.Server.Requests(); len(requests) != i+2 ||
			requests[i+1] != "GET /api/v1/namespaces/clusters/secrets/prod" {
			t.Errorf("requests: %q", requests)
		}
		requireNotOnDisk(t, s.Home, token)
	}
	if entries, _ := os.ReadDir(s.Path(".kube/kubetoken/cache")); len(entries) > 0 {
		t.Errorf("the cache holds %v", entries)
	}
}
