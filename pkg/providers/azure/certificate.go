package azure

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// certificateBundle is a private key with its certificate and any chain, in any order.
type certificateBundle struct {
	certificates []*x509.Certificate
	key          crypto.PrivateKey
}

// parseCertificate reads PEM or PKCS#12, either of which may be in base64, as Key Vault and CI variables hold them.
// azidentity's own parser reads neither OpenSSL 3's PKCS#12 nor an encrypted PEM key.
func parseCertificate(data []byte, password string) (bundle certificateBundle, err error) {
	// The PKCS#12 library can panic on some damaged lengths.
	defer func() {
		if recover() != nil {
			err = errors.New("the encrypted key is damaged")
		}
	}()
	if decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(host.CleanText(data))),
		"")); err == nil {
		data = decoded
	}
	if len(data) == 0 {
		return bundle, errors.New("it is empty")
	}
	// A password from a file or a vault often ends with a line break.
	passwords := slices.Compact([]string{password, strings.TrimSpace(password), ""})
	if text := host.CleanText(data); bytes.Contains(text, []byte("-----BEGIN ")) {
		bundle, err = parsePEM(text, passwords)
	} else {
		bundle, err = parsePKCS12(data, passwords)
	}
	if err != nil {
		return certificateBundle{}, err
	}
	return bundle, bundle.check()
}

func (b certificateBundle) check() error {
	const hint = "one file must hold both: `cat key.pem cert.pem`, or `openssl pkcs12 -export`"
	key, isRSA := b.key.(*rsa.PrivateKey)
	switch {
	case b.key == nil:
		return credential.Errorf(credential.Malformed, "it holds no private key").WithHint(hint)
	case len(b.certificates) == 0:
		return credential.Errorf(credential.Malformed, "it holds no certificate").WithHint(hint)
	case !isRSA:
		return errors.New("the key is not RSA, which Entra requires")
	case !slices.ContainsFunc(b.certificates, func(c *x509.Certificate) bool {
		return key.PublicKey.Equal(c.PublicKey)
	}):
		return errors.New("the private key matches none of the certificates")
	}
	return nil
}

func errPassword(passwords []string) error {
	problem := "the password is wrong"
	if passwords[0] == "" {
		problem = "it is encrypted, and no password is given"
	}
	return credential.Errorf(credential.Malformed, "%s", problem).
		WithHint("set ARM_CLIENT_CERTIFICATE_PASSWORD or AZURE_CLIENT_CERTIFICATE_PASSWORD, " +
			"whichever goes with the certificate")
}

func parsePKCS12(data []byte, passwords []string) (certificateBundle, error) {
	if certificate, err := x509.ParseCertificate(data); err == nil {
		return certificateBundle{certificates: []*x509.Certificate{certificate}}, nil
	}
	if err := checkRounds(data); err != nil {
		return certificateBundle{}, err
	}
	for _, password := range passwords {
		key, first, rest, err := pkcs12.DecodeChain(data, password)
		switch {
		case err == nil:
			return certificateBundle{append(rest, first), key}, nil
		case errors.Is(err, pkcs12.ErrIncorrectPassword):
		case strings.Contains(err.Error(), "error reading P12 data"):
			return certificateBundle{}, errors.New("it is neither PEM nor DER-encoded PKCS#12, nor base64 of either")
		default:
			return certificateBundle{}, credential.Errorf(credential.Malformed, "%w", err).
				WithHint("convert it to PEM with `openssl pkcs12 -noenc`")
		}
	}
	return certificateBundle{}, errPassword(passwords)
}

func parsePEM(text []byte, passwords []string) (bundle certificateBundle, err error) {
	for block, rest := pem.Decode(tidyPEM(text)); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case block.Type == "CERTIFICATE":
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return bundle, errors.New("a certificate in it is damaged")
			}
			bundle.certificates = append(bundle.certificates, certificate)
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			if bundle.key != nil {
				return bundle, errors.New("it holds more than one private key")
			}
			if bundle.key, err = parseKey(block, passwords); err != nil {
				return bundle, err
			}
		}
	}
	return bundle, nil
}

// tidyPEM undoes the indentation of YAML, the \n of JSON, and `cat` of a file with no last
// line end or with a byte order mark.
func tidyPEM(text []byte) []byte {
	var tidy strings.Builder
	for line := range strings.Lines(strings.NewReplacer(`\r`, "", `\n`, "\n", "\ufeff", "", "----------",
		"-----\n-----").Replace(string(text))) {
		tidy.WriteString(strings.TrimSpace(line) + "\n")
	}
	return []byte(tidy.String())
}

//nolint:staticcheck // The old PEM encryption is weak, but `openssl rsa -traditional` still writes it.
func parseKey(block *pem.Block, passwords []string) (crypto.PrivateKey, error) {
	modern := block.Type == "ENCRYPTED PRIVATE KEY"
	if !modern && !x509.IsEncryptedPEMBlock(block) {
		return parsePlainKey(block.Bytes)
	}
	for _, password := range passwords {
		var der []byte
		var err error
		if !modern {
			der, _ = x509.DecryptPEMBlock(block, []byte(password))
		} else if der, err = decryptPKCS8(block.Bytes, password); err != nil {
			return nil, err
		}
		if key, err := parsePlainKey(der); err == nil {
			return key, nil
		}
	}
	return nil, errPassword(passwords)
}

// parsePlainKey ignores the block's label, which tools get wrong.
func parsePlainKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("the private key is damaged")
}
