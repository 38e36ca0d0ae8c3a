package tunnel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/google/uuid"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// The agent chooses the protocol by the client's version, so this is a version of the official plugin.
	protocolVersion = "1.2.814.0"
	// The official plugin sends at this rate, and users report that faster clients stall.
	largestPayload = 1024
	framePause     = time.Millisecond
	// This many out-of-order frames are kept, as in the agent. The WebSocket library limits each frame to 32 KB.
	mostEarlyFrames = 10000
	// Write waits while this many frames have not been acknowledged.
	mostUnacknowledged = 2048
)

// dataChannel makes a reliable, ordered byte stream of a session's frames, across one WebSocket after another.
type dataChannel struct {
	clientID string
	ctx      context.Context
	end      context.CancelCauseFunc
	// ready is closed when the agent's handshake is complete.
	ready     chan struct{}
	markReady func()
	outbox    outbox
	output    *io.PipeReader
	socket    atomic.Pointer[websocket.Conn]
	// connectFailed is set when the agent reports a failed connection. The report names no stream.
	connectFailed atomic.Bool
	// pacing is held while a numbered frame is sent, and during the pause after it.
	pacing sync.Mutex

	// Only the goroutine in run uses these.
	deliver  *io.PipeWriter
	silence  *time.Timer
	expected int64
	early    map[int64]frame
}

func newDataChannel() *dataChannel {
	c := &dataChannel{clientID: uuid.NewString(), ready: make(chan struct{}), early: map[int64]frame{}}
	c.markReady = sync.OnceFunc(func() { close(c.ready) })
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.output, c.deliver = io.Pipe()
	context.AfterFunc(c.ctx, func() { c.deliver.CloseWithError(context.Cause(c.ctx)) })
	return c
}

func (c *dataChannel) Read(p []byte) (int, error) { return c.output.Read(p) }

func (c *dataChannel) Write(p []byte) (int, error) {
	for payload := range slices.Chunk(p, largestPayload) {
		for c.outbox.size() >= mostUnacknowledged && c.ctx.Err() == nil {
			time.Sleep(framePause)
		}
		c.sendPaced(c.outbox.add(payloadData, payload))
	}
	return len(p), context.Cause(c.ctx)
}

// send ignores a failure, because serve sees the socket fail too, and unacknowledged frames are sent again.
func (c *dataChannel) send(data []byte) {
	if socket := c.socket.Load(); socket != nil {
		_ = socket.Write(c.ctx, websocket.MessageBinary, data)
	}
}

func (c *dataChannel) sendPaced(data []byte) {
	c.pacing.Lock()
	defer c.pacing.Unlock()
	began := time.Now()
	c.send(data)
	time.Sleep(framePause - time.Since(began))
}

func (c *dataChannel) Close() error {
	c.end(errUnused)
	return nil
}

// terminate asks the agent to end the session.
func (c *dataChannel) terminate() { c.sendPaced(c.outbox.add(payloadFlag, []byte(flagTerminate))) }

// run returns when the channel has ended, with the cause.
func (c *dataChannel) run(socket *websocket.Conn, resume func(context.Context) (*websocket.Conn, error)) error {
	c.silence = time.AfterFunc(silenceLimit, func() { c.end(errSilent) })
	defer c.silence.Stop()
	for {
		worked, err := c.serve(socket)
		if worked && c.ctx.Err() == nil {
			socket, err = resume(c.ctx)
		}
		if err != nil {
			c.end(err)
			return context.Cause(c.ctx)
		}
	}
}

// serve returns when the socket fails. worked says whether a frame has arrived on it.
func (c *dataChannel) serve(socket *websocket.Conn) (worked bool, _ error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer func() { _ = socket.CloseNow() }()
	c.socket.Store(socket)
	go c.resend(ctx, c.outbox.unacknowledged())
	for {
		_, data, err := socket.Read(ctx)
		if err != nil {
			return worked, err
		}
		f, err := decodeFrame(data)
		if err != nil {
			// Without an acknowledgement, the agent sends the frame again.
			continue
		}
		if err := c.receive(f); err != nil {
			return false, err
		}
		worked = true
	}
}

// resend sends what an earlier socket may have lost, and then ten overdue frames a second, as the official plugin does.
func (c *dataChannel) resend(ctx context.Context, earlier []pendingFrame) {
	for _, f := range earlier {
		c.sendPaced(f.data)
	}
	for callctx.Sleep(ctx, 100*time.Millisecond) {
		if data := c.outbox.overdue(); data != nil {
			c.sendPaced(data)
		}
	}
}

type acknowledgement struct {
	Kind       string `json:"AcknowledgedMessageType"`
	ID         string `json:"AcknowledgedMessageId"`
	Sequence   int64  `json:"AcknowledgedMessageSequenceNumber"`
	Sequential bool   `json:"IsSequentialMessage"`
}

func (c *dataChannel) receive(f frame) error {
	switch f.kind {
	case kindAcknowledge:
		c.silence.Reset(silenceLimit)
		if ack := (acknowledgement{}); json.Unmarshal(f.payload, &ack) == nil {
			c.outbox.acknowledge(ack.Sequence)
		}
	case kindClosed:
		var closed struct{ Output string }
		if _ = json.Unmarshal(f.payload, &closed); closed.Output == "" {
			return errors.New("AWS closed the session")
		}
		return fmt.Errorf("AWS closed the session: %s", redact.Excerpt(closed.Output))
	case kindOutput:
		if f.sequence >= c.expected+mostEarlyFrames {
			return nil
		}
		// A repeated frame is acknowledged again, because the first acknowledgement may have been lost.
		ack, _ := json.Marshal(acknowledgement{f.kind, f.id.String(), f.sequence, true})
		c.send(frame{kind: kindAcknowledge, payload: ack}.encode())
		if f.sequence >= c.expected {
			c.silence.Reset(silenceLimit)
			c.early[f.sequence] = f
		}
		for next, ok := c.early[c.expected]; ok; next, ok = c.early[c.expected] {
			delete(c.early, c.expected)
			c.expected++
			if err := c.process(next); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *dataChannel) process(f frame) error {
	switch f.payloadType {
	case payloadData:
		_, err := c.deliver.Write(f.payload)
		return err
	case payloadHandshakeRequest:
		return c.answerHandshake(f.payload)
	case payloadHandshakeComplete:
		c.markReady()
	case payloadFlag:
		if string(f.payload) == flagConnectFailed {
			c.connectFailed.Store(true)
		}
	}
	return nil
}

func (c *dataChannel) answerHandshake(payload []byte) error {
	var request struct {
		RequestedClientActions []struct{ ActionType string }
	}
	if err := json.Unmarshal(payload, &request); err != nil {
		return errors.New("the SSM agent's handshake is not valid JSON")
	}
	for _, action := range request.RequestedClientActions {
		if action.ActionType != "SessionType" {
			return credential.Errorf(credential.Usage, "the SSM agent asks for %s, which kubetoken does not support",
				redact.Excerpt(action.ActionType)).
				WithHint("run SSH inside Session Manager with a command: tunnel instead")
		}
	}
	c.sendPaced(c.outbox.add(payloadHandshakeResponse, []byte(`{"ClientVersion":"`+protocolVersion+
		`","ProcessedClientActions":[{"ActionType":"SessionType","ActionStatus":1}]}`)))
	return nil
}
