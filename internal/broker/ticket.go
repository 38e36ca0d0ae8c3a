package broker

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/source"
)

const (
	idSize     = 16
	signedSize = idSize + 8 + 16
)

type registrationID [idSize]byte

// ticket is a registration's id, an expiry and a nonce. It is signed and not stored, so any number may be live.
type ticket [signedSize]byte

func newTicket(id registrationID, validUntil time.Time) (t ticket) {
	copy(t[:], id[:])
	binary.BigEndian.PutUint64(t[idSize:], uint64(validUntil.UnixMilli()))
	_, _ = rand.Read(t[idSize+8:])
	return t
}

func (t ticket) registration() registrationID { return registrationID(t[:]) }

func (t ticket) isLive() bool {
	return time.Now().UnixMilli() <= int64(binary.BigEndian.Uint64(t[idSize:]))
}

// signer is a key that exists only in this broker's memory.
type signer []byte

func (s signer) sign(purpose string, data []byte) []byte {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(purpose))
	mac.Write(data)
	return mac.Sum(nil)
}

func (s signer) encode(t ticket) string {
	return source.TicketPrefix + base64.RawURLEncoding.EncodeToString(append(t[:], s.sign("ticket", t[:])...))
}

func (s signer) decode(text string) (ticket, bool) {
	encoded, ok := strings.CutPrefix(text, source.TicketPrefix)
	raw, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if !ok || err != nil || len(raw) < signedSize || !hmac.Equal(raw[signedSize:], s.sign("ticket", raw[:signedSize])) {
		return ticket{}, false
	}
	return ticket(raw), true
}
