package broker

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// Version 1 is the broker's certificate, the CA's, and the broker's key in PKCS#8.
func TestIdentityFormat(t *testing.T) {
	const name = "broker/identity.v1.pem"
	t.Run("an earlier release's file keeps its CA", func(t *testing.T) {
		home, ca := t.TempDir(), testkit.NewCA()
		pair := ca.Server(controlName)
		key, err := x509.MarshalPKCS8PrivateKey(pair.TLS().PrivateKey)
		testkit.Must(t, err)
		stored := slices.Concat(pair.Cert, ca.PEM, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
		testkit.Must(t, os.Mkdir(filepath.Join(home, "broker"), 0o700))
		testkit.Must(t, os.WriteFile(filepath.Join(home, name), stored, 0o600))
		testkit.Must(t, Init(t.Context(), home))
		if !bytes.Equal(readFile(t, home, name), stored) || !bytes.Equal(readFile(t, home, "ca.crt"), ca.PEM) {
			t.Error("the identity was replaced")
		}
	})
	t.Run("a new file has the same parts", func(t *testing.T) {
		home := t.TempDir()
		testkit.Must(t, Init(t.Context(), home))
		leaf, rest := pem.Decode(readFile(t, home, name))
		ca, rest := pem.Decode(rest)
		key, rest := pem.Decode(rest)
		if key == nil || len(rest) > 0 || !bytes.Equal(pem.EncodeToMemory(ca), readFile(t, home, "ca.crt")) {
			t.Fatal("the file is not a certificate, the CA and a key")
		}
		_, err := x509.ParsePKCS8PrivateKey(key.Bytes)
		testkit.Must(t, err)
		certificate, err := x509.ParseCertificate(leaf.Bytes)
		testkit.Must(t, err)
		for _, host := range []string{"127.0.0.1", "::1", "localhost", controlName} {
			testkit.Must(t, certificate.VerifyHostname(host))
		}
	})
}

func readFile(t *testing.T, home, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(home, name))
	testkit.Must(t, err)
	return data
}
