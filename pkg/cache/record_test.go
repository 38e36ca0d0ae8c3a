package cache

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	goldenName = "d52813ffe28b0fc66ce40db82eac9682b0723ec29286e90ca498225e88dd76ef"
	goldenFile = "kubetoken-cache 1 e1e50829881009e4bfc98a3c69da2c4ae6bcf85cd836f4e3eae7a6798519881b\n" +
		`{"source":"test","label":"alice","stored":"2020-01-01T00:00:00Z","expiry":"2200-01-01T00:00:00Z",` +
		`"refreshes":["2020-01-01T00:00:00Z"],` +
		`"data":"eyJ0b2tlbiI6InQiLCJjZXJ0aWZpY2F0ZSI6Ill3PT0i` +
		`LCJrZXkiOiJhdz09IiwiZXhwaXJ5IjoiMjIwMC0wMS0wMVQwMDowMDowMFoifQ=="}`
)

func TestFormat1StillOpens(t *testing.T) {
	c, _ := setUp(t)
	testkit.Must(t, os.Mkdir(c.dir, 0o700))
	testkit.Must(t, os.WriteFile(c.path(goldenName), []byte(goldenFile), 0o600))
	cred, err := c.Credential(t.Context(), testKey, func(context.Context) (credential.Credential, error) {
		return credential.Credential{}, errors.New("the entry was not found")
	})
	testkit.Must(t, err)
	if cred.Token != "t" || string(cred.ClientCertificate) != "c" || string(cred.ClientKey) != "k" ||
		cred.Expiry.Year() != 2200 {
		t.Errorf("got %s", testkit.JSON(cred))
	}
	if again, err := encode(goldenName, c.read(goldenName)); err != nil || string(again) != goldenFile {
		t.Errorf("written as %s, %v", again, err)
	}
}

func TestIdentityIsNotStored(t *testing.T) {
	c, from := setUp(t)
	expect(t.Context(), t, c, from.fetch, "1")
	raw, err := os.ReadFile(c.path(testKey.fileName()))
	if err != nil || !bytes.Contains(raw, []byte(testKey.Label)) || bytes.Contains(raw, []byte("her-secret")) {
		t.Errorf("got %s, %v", raw, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(goldenFile))
	f.Add([]byte(strings.Replace(goldenFile, "alice", "alicf", 1)))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if _, err := decode(goldenName, raw); (err == nil) != (string(raw) == goldenFile) {
			t.Errorf("decoding %q: %v", raw, err)
		}
	})
}
