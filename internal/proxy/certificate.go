package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"slices"
	"time"
)

// The CA is pasted into configurations, and its key is gone, so rotation would buy little.
const certificateLife = 20 * 365 * 24 * time.Hour

// NewCertificate returns PEM: a certificate for loopback and for names under localhost, its CA, and its key. The CA's
// key is discarded, and the CA is constrained to loopback, so trusting it can never vouch for another host.
func NewCertificate(organization string, names ...string) ([]byte, error) {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, err); err != nil {
		return nil, err
	}
	ipv4 := net.IPv4(127, 0, 0, 1).To4()
	// Valid from long ago, so that a clock that is set back does not lock the user out.
	notBefore, notAfter := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Now().Add(certificateLife)
	ca := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{organization}, CommonName: "kubetoken loopback CA"},
		NotBefore: notBefore, NotAfter: notAfter, SubjectKeyId: []byte(rand.Text()[:20]),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		PermittedDNSDomainsCritical: true, PermittedDNSDomains: []string{"localhost"},
		PermittedIPRanges: []*net.IPNet{
			{IP: ipv4, Mask: net.CIDRMask(32, 32)}, {IP: net.IPv6loopback, Mask: net.CIDRMask(128, 128)},
		},
	}
	leaf := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{organization}},
		NotBefore: notBefore, NotAfter: notAfter,
		DNSNames: append([]string{"localhost"}, names...), IPAddresses: []net.IP{ipv4, net.IPv6loopback},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{
			x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth,
		},
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return slices.Concat(encodePEM("CERTIFICATE", leafDER), encodePEM("CERTIFICATE", caDER),
			encodePEM("PRIVATE KEY", keyDER)),
		errors.Join(caErr, leafErr, keyErr)
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// CAOf returns, as PEM, what clients verify a NewCertificate with.
func CAOf(pair tls.Certificate) []byte { return encodePEM("CERTIFICATE", pair.Certificate[1]) }

// TLSConfig serves pair to Kubernetes clients.
func TLSConfig(pair tls.Certificate) *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
	}
}
