package kube

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// largestReference is for the certificates, keys and tokens that a kubeconfig names.
const largestReference = 4 << 20

// read validates the entries and reads the files that they name, which client-go would read without a limit.
func (s *Session) read() (err error) {
	cluster, user := s.entries.cluster, s.entries.user
	server, ok := serverURL(cluster.Server)
	if !ok {
		return malformed("its server is missing or is not an https:// URL")
	}
	if user.Exec != nil {
		user.Exec.InteractiveMode = cmp.Or(user.Exec.InteractiveMode, clientcmdapi.IfAvailableExecInteractiveMode)
	}
	if err := kubeconfig.Validate(cluster, user); err != nil {
		return err
	}
	s.cluster = credential.Cluster{
		Server: server, TLSServerName: cluster.TLSServerName, ProxyURL: kubeconfig.PortableProxy(cluster.ProxyURL),
		InsecureSkipTLSVerify: cluster.InsecureSkipTLSVerify,
	}
	s.cluster.CertificateAuthority, err = dataOrFile("certificate-authority",
		cluster.CertificateAuthorityData, cluster.CertificateAuthority)
	// As in kubectl, nothing secret goes over plain HTTP.
	if err != nil || !s.Encrypted() {
		return err
	}
	return s.readUser(user)
}

// serverURL also takes plain HTTP on loopback, which is for `kubectl proxy`.
func serverURL(server string) (string, bool) {
	if u, err := url.Parse(server); err == nil && u.Scheme == "http" && web.IsLoopback(u.Hostname()) && u.User == nil {
		return strings.TrimRight(server, "/"), true
	}
	return kubeconfig.ServerURL(server)
}

func dataOrFile(field string, data []byte, path string) ([]byte, error) {
	if path == "" {
		return host.CleanText(data), nil
	}
	content, err := host.ReadText(path, largestReference)
	if err != nil {
		return nil, kubeconfig.Unreadable("its "+field, err)
	}
	// An empty CA file must not be treated as "use the system's roots".
	if len(content) == 0 {
		return nil, malformed("its %s, %s, is empty", field, path)
	}
	return content, nil
}

func (s *Session) readUser(user clientcmdapi.AuthInfo) (err error) {
	if s.cred.Token, err = readToken(user); err != nil {
		return err
	}
	if user.Username != "" {
		if s.cred.Token != "" {
			return malformed("its user sets both a token and a username")
		}
		s.basic = base64.StdEncoding.EncodeToString([]byte(user.Username + ":" + user.Password))
		redact.Add(s.basic, user.Password)
	}
	if user.ClientCertificate != "" || len(user.ClientCertificateData) > 0 {
		s.cred.ClientCertificate, err = dataOrFile("client-certificate", user.ClientCertificateData,
			user.ClientCertificate)
		if err != nil {
			return err
		}
		if s.cred.ClientKey, err = dataOrFile("client-key", user.ClientKeyData, user.ClientKey); err != nil {
			return err
		}
	}
	if user.Exec != nil && s.anonymous() {
		s.plugin, err = newPlugin(s.entries, s.cluster)
	}
	return err
}

func readToken(user clientcmdapi.AuthInfo) (string, error) {
	token := strings.TrimSpace(user.Token)
	if user.TokenFile != "" {
		data, err := host.ReadText(user.TokenFile, largestReference)
		token = cmp.Or(strings.TrimSpace(string(data)), token)
		if token == "" {
			return "", kubeconfig.Unreadable("its token", cmp.Or(err, fmt.Errorf("%s is empty", user.TokenFile)))
		}
	}
	if provider := user.AuthProvider; provider != nil && token == "" {
		if provider.Name != "oidc" {
			return "", credential.Errorf(credential.NoCredentials,
				"its auth-provider %s has been removed from Kubernetes clients", redact.Quote(provider.Name)).
				WithHint("change that user to an exec plugin")
		}
		// Refreshing would mean writing to the user's kubeconfig, which is kubectl's job.
		if token = provider.Config["id-token"]; !kubeconfig.TokenExpiry(token).After(time.Now()) {
			return "", credential.Errorf(credential.LoginRequired,
				"the id-token of its auth-provider is missing or has expired").
				WithHint("run any kubectl command in that context, which renews it")
		}
	}
	return token, kubeconfig.CheckToken(token)
}
