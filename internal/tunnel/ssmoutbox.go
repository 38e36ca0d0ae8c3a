package tunnel

import (
	"slices"
	"sync"
	"time"
)

const (
	resendAfter = 200 * time.Millisecond
	// The agent does not acknowledge a repeated frame, so an acknowledgement that was lost with a socket never comes.
	// A frame is therefore given up at this age, if later frames are being acknowledged.
	resendLimit = 30 * time.Second
)

// outbox numbers frames, and keeps them until the agent acknowledges them.
// Resending is needed even on a good socket: the agent drops data that arrives just after its handshake.
type outbox struct {
	mu       sync.Mutex
	sequence int64
	// pending is in the order in which the frames were last sent.
	pending []pendingFrame
}

type pendingFrame struct {
	sequence          int64
	data              []byte
	createdAt, sentAt time.Time
}

// add returns the encoded frame.
func (o *outbox) add(payloadType uint32, payload []byte) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	data := frame{kind: kindInput, sequence: o.sequence, payloadType: payloadType, payload: payload}.encode()
	o.pending = append(o.pending, pendingFrame{o.sequence, data, time.Now(), time.Now()})
	o.sequence++
	return data
}

func (o *outbox) acknowledge(sequence int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = slices.DeleteFunc(o.pending, func(f pendingFrame) bool {
		return f.sequence == sequence || f.sequence < sequence && time.Since(f.createdAt) > resendLimit
	})
}

// overdue returns the frame that has waited longest, or nil. On a slow link the other frames are still on their way.
func (o *outbox) overdue() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.pending) == 0 || time.Since(o.pending[0].sentAt) < resendAfter {
		return nil
	}
	f := o.pending[0]
	f.sentAt = time.Now()
	o.pending = append(o.pending[1:], f)
	return f.data
}

func (o *outbox) unacknowledged() []pendingFrame {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.pending)
}

func (o *outbox) size() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.pending)
}
