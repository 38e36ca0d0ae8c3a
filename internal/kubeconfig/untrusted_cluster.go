package kubeconfig

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// These are wrapped by errors that an Override would fix.
var (
	ErrNoServer = errors.New("names no server")
	ErrProxy    = errors.New("sets proxy-url")
	ErrInsecure = errors.New("sets insecure-skip-tls-verify")
)

// Override is what the user, who is trusted, says about the cluster.
type Override struct {
	Server        string
	TLSServerName string
	// CA is a bundle to trust in place of the kubeconfig's. SystemRoots trusts those instead.
	CA            []byte
	SystemRoots   bool
	AllowProxy    bool
	AllowInsecure bool
}

// Cluster returns the context's cluster. It refuses one that names a CA file or
// a proxy, or turns verification off.
func (c *Untrusted) Cluster(context string) (credential.Cluster, error) {
	return c.ClusterWith(context, Override{})
}

// ClusterWith is Cluster with the user's overrides.
func (c *Untrusted) ClusterWith(context string, override Override) (credential.Cluster, error) {
	chosen, err := c.context(context)
	if err != nil {
		return credential.Cluster{}, err
	}
	found, ok := c.file.Clusters[chosen.Cluster]
	if !ok && len(c.file.Clusters) > 0 {
		return credential.Cluster{}, malformed("the kubeconfig's context names none of its clusters")
	}
	entry := *cmp.Or(found, &clientcmdapi.Cluster{})
	if override.CA != nil || override.SystemRoots {
		entry.CertificateAuthority, entry.CertificateAuthorityData, entry.InsecureSkipTLSVerify = "", override.CA, false
	}
	entry.Server = cmp.Or(override.Server, entry.Server)
	entry.TLSServerName = cmp.Or(override.TLSServerName, entry.TLSServerName)
	if err := override.permits(entry); err != nil {
		return credential.Cluster{}, err
	}
	cluster := credential.Cluster{
		TLSServerName: entry.TLSServerName, ProxyURL: PortableProxy(entry.ProxyURL),
		InsecureSkipTLSVerify: entry.InsecureSkipTLSVerify,
	}
	if cluster.Server, ok = ServerURL(entry.Server); !ok {
		return credential.Cluster{}, malformed("the kubeconfig's server is not a plain https:// URL")
	}
	// Clients refuse a CA beside insecure-skip-tls-verify.
	if !cluster.InsecureSkipTLSVerify {
		if cluster.CertificateAuthority, err = Authorities(entry.CertificateAuthorityData); err != nil {
			return credential.Cluster{}, err
		}
	}
	return cluster, nil
}

func (o Override) permits(entry clientcmdapi.Cluster) error {
	_, usableProxy := ProxyURL(entry.ProxyURL)
	switch {
	case entry.CertificateAuthority != "":
		return malformed("the kubeconfig's cluster sets certificate-authority, which is refused: " +
			"it may not name a file").
			WithHint("use certificate-authority-data instead")
	case entry.ProxyURL != "" && !o.AllowProxy:
		return malformed("the kubeconfig's cluster %w, which is refused by default", ErrProxy)
	case entry.ProxyURL != "" && !usableProxy:
		return malformed("the kubeconfig's proxy-url is not an http, https or socks5 URL")
	case entry.InsecureSkipTLSVerify && !o.AllowInsecure:
		return malformed("the kubeconfig's cluster %w, which is refused by default", ErrInsecure)
	case entry.TLSServerName != "" && !source.IsToken(entry.TLSServerName):
		return malformed("the kubeconfig's tls-server-name is not a host name")
	case entry.Server == "":
		return malformed("the kubeconfig %w", ErrNoServer)
	}
	return nil
}

// Authorities keeps every certificate of a bundle, and nothing else: a key pasted
// beside them must not reach a generated kubeconfig.
func Authorities(data []byte) ([]byte, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	bundle := pemBlocks(data, "CERTIFICATE")
	if !x509.NewCertPool().AppendCertsFromPEM(bundle) {
		return nil, malformed("the certificate authority holds no PEM certificate")
	}
	return bundle, nil
}
