package kubeconfigsecret

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// fields are a Secret's values as clean text.
type fields map[string][]byte

func (f fields) blank(key string) bool { return len(bytes.TrimSpace(f[key])) == 0 }

// unwrap decodes a value that was base64-encoded twice, which is a common mistake with stringData and Terraform.
func unwrap(value []byte) []byte {
	value = host.CleanText(value)
	if inner, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(value), nil)); err == nil {
		if inner = host.CleanText(inner); resemblesKubeconfig(inner) || mentions(inner, "-----BEGIN ") {
			return inner
		}
	}
	return value
}

func resemblesKubeconfig(text []byte) bool {
	return hasField(text, "current-context") ||
		(hasField(text, "clusters") && (hasField(text, "users") || hasField(text, "contexts")))
}

// hasField looks for name as a key of YAML or JSON, in text that may be too damaged to parse.
func hasField(text []byte, name string) bool {
	parts := bytes.Split(text, []byte(name))
	for i, after := range parts[1:] {
		before := bytes.TrimRight(parts[i], "\"' \t")
		startsEntry := len(before) == 0 || strings.IndexByte("\n{,", before[len(before)-1]) >= 0
		if startsEntry && bytes.HasPrefix(bytes.TrimLeft(after, "\"' \t"), []byte(":")) {
			return true
		}
	}
	return false
}

// document reads key as a kubeconfig or an Argo CD cluster. Both results are nil if it is neither.
func (f fields) document(key string) (*kubeconfig.Untrusted, error) {
	text := f[key]
	if !resemblesKubeconfig(text) {
		if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) &&
			mentions(text, `"bearerToken"`, `"tlsClientConfig"`, `"execProviderConfig"`, `"awsAuthConfig"`) {
			return argoCluster(text, f.text("server"))
		}
		return nil, nil
	}
	config, err := kubeconfig.ParseUntrusted(text)
	if errors.Is(err, kubeconfig.ErrEmpty) {
		// An empty kubeconfig is a placeholder; any other document only happens to have the same keys.
		if !mentions(text, "kind: Config\n", `"Config"`) {
			return nil, nil
		}
		return nil, notFilled()
	}
	return config, err
}

func argoCluster(text []byte, server string) (*kubeconfig.Untrusted, error) {
	var config struct {
		Username    string    `json:"username"`
		Password    string    `json:"password"`
		BearerToken string    `json:"bearerToken"`
		ProxyURL    string    `json:"proxyUrl"`
		Exec        *struct{} `json:"execProviderConfig"`
		AWS         *struct{} `json:"awsAuthConfig"`
		TLS         struct {
			Insecure   bool   `json:"insecure"`
			ServerName string `json:"serverName"`
			CA         []byte `json:"caData"`
			Cert       []byte `json:"certData"`
			Key        []byte `json:"keyData"`
		} `json:"tlsClientConfig"`
	}
	switch err := json.Unmarshal(text, &config); {
	case err != nil:
		return nil, credential.Errorf(credential.Malformed,
			"the Argo CD cluster is not valid JSON, or has a value of the wrong type or one that is not base64")
	case config.Exec != nil:
		return nil, credential.Errorf(credential.Malformed,
			"the Argo CD cluster sets execProviderConfig, which is refused: %w", kubeconfig.ErrRefused)
	case config.AWS != nil:
		return nil, credential.Errorf(credential.Malformed,
			"the Argo CD cluster sets awsAuthConfig, which is refused: %w", kubeconfig.ErrRefused).
			WithHint("use `kubetoken eks` for that cluster")
	}
	return kubeconfig.SingleUntrusted(
		clientcmdapi.Cluster{
			Server: server, CertificateAuthorityData: config.TLS.CA, TLSServerName: config.TLS.ServerName,
			InsecureSkipTLSVerify: config.TLS.Insecure, ProxyURL: config.ProxyURL,
		},
		clientcmdapi.AuthInfo{
			Token: config.BearerToken, ClientCertificateData: config.TLS.Cert, ClientKeyData: config.TLS.Key,
			Username: config.Username, Password: config.Password,
		},
	), nil
}

// Service accounts, Crossplane, vcluster and cert-manager store a credential's parts under these separate keys.
var (
	tokenKeys       = []string{"token"}
	serverKeys      = []string{"server", "endpoint"}
	authorityKeys   = []string{"ca.crt", "clusterCA", "certificate-authority"}
	certificateKeys = []string{"tls.crt", "clientCert", "client-certificate"}
	privateKeys     = []string{"tls.key", "clientKey", "client-key"}
)

// holdsAuthority recognises a CA's own Secret. Gardener and Kamaji use ca.key, and Cluster API and cert-manager use
// tls.crt. CA:TRUE alone is not enough, because `openssl req -x509` also sets it in client certificates.
func (f fields) holdsAuthority() bool {
	if leaf, err := kubeconfig.ParseKeyPair(f["tls.crt"], f["tls.key"]); err == nil {
		return leaf.IsCA && leaf.KeyUsage&x509.KeyUsageCertSign != 0
	}
	return !f.blank("ca.key") && f.text(slices.Concat(tokenKeys, certificateKeys)...) == ""
}

func isSeparateKey(key string) bool {
	return slices.Contains(slices.Concat(tokenKeys, serverKeys, authorityKeys, certificateKeys, privateKeys), key)
}

func (f fields) fromSeparateKeys() (*kubeconfig.Untrusted, error) {
	if f.holdsAuthority() {
		return nil, credential.Errorf(credential.Malformed, "it holds a certificate authority, not a credential").
			WithHint("name the Secret that holds a kubeconfig; Cluster API calls it CLUSTER-kubeconfig")
	}
	data := func(keys []string) []byte { return []byte(f.text(keys...)) }
	user := clientcmdapi.AuthInfo{
		Token: f.text(tokenKeys...), ClientCertificateData: data(certificateKeys), ClientKeyData: data(privateKeys),
	}
	// Basic auth with nothing else must be refused, not reported as "not filled yet".
	if user.Token == "" && len(user.ClientCertificateData) == 0 {
		user.Username, user.Password = f.text("username"), f.text("password")
	}
	return kubeconfig.SingleUntrusted(clientcmdapi.Cluster{
		Server: f.text(serverKeys...), CertificateAuthorityData: data(authorityKeys),
	}, user), nil
}

// text returns the first of the keys' values that is not blank.
func (f fields) text(keys ...string) string {
	for _, key := range keys {
		if !f.blank(key) {
			return strings.TrimSpace(string(f[key]))
		}
	}
	return ""
}
