package kubeconfig

import (
	"errors"
	"net/url"
	"strings"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Validate has client-go check a cluster and a user as kubectl does before it uses
// them. The files that they name are left to the caller, and are not opened.
func Validate(cluster clientcmdapi.Cluster, user clientcmdapi.AuthInfo) error {
	cluster.ProxyURL = PortableProxy(cluster.ProxyURL)
	// client-go's own messages for these quote the value.
	if _, ok := ProxyURL(cluster.ProxyURL); cluster.ProxyURL != "" && !ok {
		return malformed("its proxy-url is not an http, https or socks5 URL")
	}
	for field, file := range map[string]struct {
		path *string
		data *[]byte
	}{
		"certificate-authority": {&cluster.CertificateAuthority, &cluster.CertificateAuthorityData},
		"client-certificate":    {&user.ClientCertificate, &user.ClientCertificateData},
		"client-key":            {&user.ClientKey, &user.ClientKeyData},
	} {
		switch {
		case *file.path != "" && len(*file.data) > 0:
			return malformed("it sets both %s and %[1]s-data", field)
		case *file.path != "":
			*file.path, *file.data = "", []byte(field)
		}
	}
	if len(cluster.CertificateAuthorityData) > 0 && cluster.InsecureSkipTLSVerify {
		return malformed("it sets both a certificate authority and insecure-skip-tls-verify")
	}

	// These names appear in client-go's messages.
	const context, itsCluster, itsUser = "it", "its cluster", "its user"
	err := clientcmd.ConfirmUsable(clientcmdapi.Config{
		Contexts:  map[string]*clientcmdapi.Context{context: {Cluster: itsCluster, AuthInfo: itsUser}},
		Clusters:  map[string]*clientcmdapi.Cluster{itsCluster: &cluster},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{itsUser: &user},
	}, context)
	if all, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		err = all.Errors()[0]
	}
	if err != nil {
		unquoted, _, _ := strings.Cut(err.Error(), `: "`)
		return malformed("%s", strings.TrimSuffix(unquoted, "."))
	}
	return nil
}

// ServerURL returns server as an https URL with no trailing slash, or false if
// it is not one. A bare host and port means https.
func ServerURL(server string) (string, bool) {
	server = strings.TrimSpace(server)
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(server, "?#") {
		return "", false
	}
	return strings.TrimRight(u.String(), "/"), true
}

// ProxyURL parses a proxy's URL, and returns false for one that no client can use. socks5h
// becomes socks5, the one spelling that kubectl takes. Go leaves the names to the proxy with both.
func ProxyURL(proxy string) (*url.URL, bool) {
	u, err := url.Parse(proxy)
	if err != nil || u.Hostname() == "" {
		return nil, false
	}
	if u.Scheme == "socks5h" {
		u.Scheme = "socks5"
	}
	return u, u.Scheme == "http" || u.Scheme == "https" || u.Scheme == "socks5"
}

// PortableProxy spells a proxy's URL as client-go takes it. Any other text is returned as it is.
func PortableProxy(proxy string) string {
	if u, ok := ProxyURL(proxy); ok && !strings.HasPrefix(proxy, u.Scheme+":") {
		return u.String()
	}
	return proxy
}
