package tunnel

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// The kinds of frame. Input goes to the agent, and output comes from the agent.
const (
	kindInput       = "input_stream_data"
	kindOutput      = "output_stream_data"
	kindAcknowledge = "acknowledge"
	kindClosed      = "channel_closed"
)

// The types of payload.
const (
	payloadData              = 1
	payloadHandshakeRequest  = 5
	payloadHandshakeResponse = 6
	payloadHandshakeComplete = 7
	payloadFlag              = 10
)

// The payloads of the type payloadFlag.
const (
	flagTerminate     = "\x00\x00\x00\x02"
	flagConnectFailed = "\x00\x00\x00\x03"
)

// frame is one binary WebSocket message of a data channel.
type frame struct {
	kind        string
	sequence    int64
	id          uuid.UUID
	payloadType uint32
	payload     []byte
}

// frameHeader is the big-endian layout before the payload.
type frameHeader struct {
	// Length does not count PayloadLength.
	Length        uint32
	Kind          [32]byte
	Version       uint32
	Milliseconds  int64
	Sequence      int64
	Flags         uint64
	ID            [16]byte
	Digest        [sha256.Size]byte
	PayloadType   uint32
	PayloadLength uint32
}

const headerSize = 120

func (f frame) encode() []byte {
	header := frameHeader{
		Length: headerSize - 4, Version: 1, Milliseconds: time.Now().UnixMilli(), Sequence: f.sequence,
		ID: swapHalves(uuid.New()), Digest: sha256.Sum256(f.payload),
		PayloadType: f.payloadType, PayloadLength: uint32(len(f.payload)),
	}
	copy(header.Kind[:], f.kind+strings.Repeat(" ", len(header.Kind)))
	if f.kind == kindAcknowledge {
		header.Flags = 3
	}
	data, _ := binary.Append(make([]byte, 0, headerSize+len(f.payload)), binary.BigEndian, header)
	return append(data, f.payload...)
}

// decodeFrame verifies only data frames. The service's own frames do not all have a correct length and digest.
func decodeFrame(data []byte) (frame, error) {
	var header frameHeader
	if _, err := binary.Decode(data, binary.BigEndian, &header); err != nil {
		return frame{}, errors.New("a frame is shorter than its header")
	}
	f := frame{
		kind: string(bytes.Trim(header.Kind[:], " \x00")), sequence: header.Sequence, id: swapHalves(header.ID),
		payloadType: header.PayloadType, payload: data[min(int64(header.Length)+4, int64(len(data))):],
	}
	if f.kind == kindOutput && len(f.payload) > 0 && sha256.Sum256(f.payload) != header.Digest {
		return frame{}, errors.New("a frame does not match its digest")
	}
	return f, nil
}

// swapHalves converts a UUID to or from the order in which a frame has it.
func swapHalves(id [16]byte) [16]byte { return [16]byte(slices.Concat(id[8:], id[:8])) }
