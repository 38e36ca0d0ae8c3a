package azure

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/asn1"
	"hash"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// mostRounds is several times what the most cautious tool writes, and takes seconds.
const mostRounds = 10_000_000

// checkRounds refuses a file whose password would take hours to try, since that work cannot be cancelled.
func checkRounds(der []byte) error {
	if countRounds(der, 0) > mostRounds {
		return credential.Errorf(credential.Malformed, "its password takes more than %d million rounds of hashing",
			mostRounds/1_000_000).
			WithHint("export it again with the tool's usual iteration count")
	}
	return nil
}

// countRounds adds up each integer that follows an octet string, which is how PKCS#8 and
// PKCS#12 write a salt and its iteration count.
func countRounds(der []byte, depth int) (total int64) {
	const deepest = 32
	afterSalt := false
	for depth < deepest {
		var value asn1.RawValue
		var err error
		if der, err = asn1.Unmarshal(der, &value); err != nil {
			break
		}
		is := func(tag int) bool { return value.Class == asn1.ClassUniversal && value.Tag == tag }
		if afterSalt && is(asn1.TagInteger) {
			var rounds int64
			for _, digit := range value.Bytes {
				rounds = min(rounds<<8|int64(digit), mostRounds+1)
			}
			total += rounds
		}
		// PKCS#12 wraps its parts in octet strings. A salt or ciphertext parses as a sequence only by rare chance.
		if afterSalt = is(asn1.TagOctetString); value.IsCompound || (afterSalt && isSequence(value.Bytes)) {
			total += countRounds(value.Bytes, depth+1)
		}
	}
	return total
}

func isSequence(der []byte) bool {
	var value asn1.RawValue
	rest, err := asn1.Unmarshal(der, &value)
	return err == nil && len(rest) == 0 && value.Tag == asn1.TagSequence
}

// encryptedKey is PKCS#8 under PBES2 with PBKDF2 (RFC 8018), as OpenSSL has written it since 1.1.
type encryptedKey struct {
	Scheme struct {
		ID         asn1.ObjectIdentifier
		Parameters struct {
			Derivation struct {
				ID         asn1.ObjectIdentifier
				Parameters struct {
					Salt    []byte
					Rounds  int
					KeySize int                                `asn1:"optional"`
					Hash    struct{ ID asn1.ObjectIdentifier } `asn1:"optional"`
				}
			}
			Cipher struct {
				ID asn1.ObjectIdentifier
				IV []byte
			}
		}
	}
	Data []byte
}

// decryptPKCS8 returns random bytes for a wrong password, and leaves the padding, which the key's parser ignores.
func decryptPKCS8(der []byte, password string) ([]byte, error) {
	const pbes2, withPBKDF2 = "1.2.840.113549.1.5.13", "1.2.840.113549.1.5.12"
	unreadable := credential.Errorf(credential.Malformed,
		"the key is damaged, or is not encrypted with PBKDF2 and AES or 3DES").
		WithHint("encrypt it again with `openssl pkcs8 -topk8 -v2 aes256`")
	var key encryptedKey
	_, err := asn1.Unmarshal(der, &key)
	derivation, encryption := key.Scheme.Parameters.Derivation, key.Scheme.Parameters.Cipher
	newHash := map[string]func() hash.Hash{
		"": sha1.New, "1.2.840.113549.2.7": sha1.New, "1.2.840.113549.2.9": sha256.New,
		"1.2.840.113549.2.10": sha512.New384, "1.2.840.113549.2.11": sha512.New,
	}[derivation.Parameters.Hash.ID.String()]
	cbc, known := map[string]struct {
		open    func([]byte) (cipher.Block, error)
		keySize int
	}{
		"2.16.840.1.101.3.4.1.2": {aes.NewCipher, 16}, "2.16.840.1.101.3.4.1.22": {
			aes.NewCipher, 24,
		}, "2.16.840.1.101.3.4.1.42": {aes.NewCipher, 32},
		"1.2.840.113549.3.7": {des.NewTripleDESCipher, 24},
	}[encryption.ID.String()]
	if err != nil || key.Scheme.ID.String() != pbes2 || derivation.ID.String() != withPBKDF2 ||
		newHash == nil || !known {
		return nil, unreadable
	}
	if err := checkRounds(der); err != nil {
		return nil, err
	}
	secret, err := pbkdf2.Key(newHash, password, derivation.Parameters.Salt, derivation.Parameters.Rounds, cbc.keySize)
	if err != nil {
		return nil, unreadable
	}
	block, err := cbc.open(secret)
	if err != nil || len(encryption.IV) != block.BlockSize() || len(key.Data)%block.BlockSize() != 0 {
		return nil, unreadable
	}
	plain := make([]byte, len(key.Data))
	cipher.NewCBCDecrypter(block, encryption.IV).CryptBlocks(plain, key.Data)
	return plain, nil
}
