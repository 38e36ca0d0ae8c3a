package tunnel

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// Writers wait while this much has not been sent, or this many frames have not been acknowledged.
	mostBuffered       = 64 << 10
	mostUnacknowledged = 2048

	firstResend, longestResend = 200 * time.Millisecond, 3 * time.Second
	// The agent does not acknowledge a repeated frame, so an acknowledgement that was lost with a socket never comes.
	// A frame is therefore resent only this long after a later frame was acknowledged.
	resendLimit = 30 * time.Second
)

// outbox cuts a byte stream into frames, paces them, and resends them until the agent acknowledges them.
// Resending is needed even on a good socket: the agent drops data that arrives just after its handshake.
type outbox struct {
	// work and room wake the sender and a waiting writer.
	work, room chan struct{}

	mu       sync.Mutex
	buffer   []byte
	sequence int64
	// pending is in the order of the sequence numbers.
	pending []*pendingFrame
}

type pendingFrame struct {
	sequence int64
	data     []byte
	// sentAt is zero until the frame is sent on the current socket.
	sentAt time.Time
	wait   time.Duration
	// overtakenAt is when a later frame was first acknowledged.
	overtakenAt  time.Time
	acknowledged chan struct{}
}

func newOutbox() *outbox { return &outbox{work: make(chan struct{}, 1), room: make(chan struct{}, 1)} }

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// write is for one goroutine at a time.
func (o *outbox) write(ctx context.Context, data []byte) (int, error) {
	o.mu.Lock()
	o.buffer = append(o.buffer, data...)
	full := len(o.buffer) > mostBuffered
	o.mu.Unlock()
	wake(o.work)
	for full {
		select {
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		case <-o.room:
		}
		o.mu.Lock()
		full = len(o.buffer) > mostBuffered
		o.mu.Unlock()
	}
	return len(data), context.Cause(ctx)
}

// control queues a frame before any buffered data. The result is closed when the agent acknowledges the frame.
func (o *outbox) control(payloadType uint32, payload []byte) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer wake(o.work)
	return o.add(payloadType, payload).acknowledged
}

func (o *outbox) add(payloadType uint32, payload []byte) *pendingFrame {
	f := &pendingFrame{sequence: o.sequence, acknowledged: make(chan struct{})}
	f.data = frame{kind: kindInput, sequence: f.sequence, payloadType: payloadType, payload: payload}.encode()
	o.pending = append(o.pending, f)
	o.sequence++
	return f
}

func (o *outbox) acknowledge(sequence int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	o.pending = slices.DeleteFunc(o.pending, func(f *pendingFrame) bool {
		switch {
		case f.sequence == sequence:
			close(f.acknowledged)
			return true
		case f.sequence < sequence && f.overtakenAt.IsZero():
			f.overtakenAt = now
		}
		return f.sequence < sequence && now.Sub(f.overtakenAt) > resendLimit
	})
	wake(o.work)
}

// resendAll is for a new socket.
func (o *outbox) resendAll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, f := range o.pending {
		f.sentAt, f.wait = time.Time{}, 0
	}
}

// run sends frames until ctx ends.
func (o *outbox) run(ctx context.Context, send func([]byte)) {
	for ctx.Err() == nil {
		data, waiting := o.next()
		if data != nil {
			sentAt := time.Now()
			send(data)
			time.Sleep(framePause - time.Since(sentAt))
			continue
		}
		var recheck <-chan time.Time
		if waiting {
			recheck = time.After(firstResend / 4)
		}
		select {
		case <-ctx.Done():
		case <-o.work:
		case <-recheck:
		}
	}
}

// next returns the frame to send now, if there is one, and whether any frame waits for an acknowledgement.
func (o *outbox) next() (data []byte, waiting bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f := o.due()
	if f == nil && len(o.buffer) > 0 && len(o.pending) < mostUnacknowledged {
		size := min(len(o.buffer), largestPayload)
		f, o.buffer = o.add(payloadData, o.buffer[:size]), o.buffer[size:]
		wake(o.room)
	}
	if f == nil {
		return nil, len(o.pending) > 0
	}
	f.sentAt, f.wait = time.Now(), min(max(2*f.wait, firstResend), longestResend)
	return f.data, true
}

// due resends only overtaken frames and the oldest other frame. On a slow link the rest are still on their way.
func (o *outbox) due() *pendingFrame {
	mayBeLost := true
	for _, f := range o.pending {
		if f.sentAt.IsZero() || mayBeLost && time.Since(f.sentAt) > f.wait {
			return f
		}
		mayBeLost = mayBeLost && !f.overtakenAt.IsZero()
	}
	return nil
}
