package aws

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/xtaci/smux"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// The payload types.
const streamData, handshakeRequest, handshakeResponse, handshakeComplete, flagPayload = 1, 5, 6, 7, 10

// agent is the instance's end of one session. It shares no code with kubetoken's client, and has the real agent's
// habits: it paces its frames, resends only the oldest, does not acknowledge a repeated frame, and drops the first
// data after the handshake.
type agent struct {
	ssmRequest
	AgentBehaviour
	service            *SSM
	id, address        string
	caller             Identity
	ctx                context.Context
	end                context.CancelFunc
	silent, terminated atomic.Bool
	// token and cell are guarded by the service's lock.
	token, cell string

	start sync.Once
	// toMux and fromMux are the two ends of the smux server's connection.
	toMux, fromMux net.Conn

	mu       sync.Mutex
	socket   *websocket.Conn
	sent     int64
	unacked  []agentFrame
	expected int64
	early    map[int64]agentFrame
	dropped  bool
	chance   *mathrand.Rand
}

type agentFrame struct {
	kind        string
	sequence    int64
	id          []byte
	payloadType uint32
	payload     []byte
	sentAt      time.Time
}

func newAgent(s *SSM, request ssmRequest, caller Identity, address string) *agent {
	a := &agent{
		ssmRequest: request, AgentBehaviour: s.behaviour, service: s, id: "test-" + strings.ToLower(rand.Text()),
		address: address, caller: caller, early: map[int64]agentFrame{}, chance: mathrand.New(mathrand.NewPCG(1, 2)),
	}
	a.ctx, a.end = context.WithCancel(context.Background())
	a.toMux, a.fromMux = net.Pipe()
	context.AfterFunc(a.ctx, func() { _ = a.toMux.Close() })
	return a
}

func (f agentFrame) bytes() []byte {
	order, digest := binary.BigEndian, sha256.Sum256(f.payload)
	data := fmt.Appendf(order.AppendUint32(nil, 116), "%-32s", f.kind)
	data = order.AppendUint64(order.AppendUint32(data, 1), uint64(time.Now().UnixMilli()))
	data = order.AppendUint64(order.AppendUint64(data, uint64(f.sequence)), 0)
	data = order.AppendUint32(slices.Concat(data, f.id[8:], f.id[:8], digest[:]), f.payloadType)
	return append(order.AppendUint32(data, uint32(len(f.payload))), f.payload...)
}

func parseAgentFrame(data []byte) (f agentFrame, valid bool) {
	if len(data) < 120 {
		return f, false
	}
	order, digest := binary.BigEndian, sha256.Sum256(data[120:])
	f = agentFrame{
		kind: strings.TrimRight(string(data[4:36]), " "), sequence: int64(order.Uint64(data[48:])),
		id: slices.Concat(data[72:80], data[64:72]), payloadType: order.Uint32(data[112:]), payload: data[120:],
	}
	flags := map[string]uint64{"input_stream_data": 0, "acknowledge": 3}
	wanted, known := flags[f.kind]
	return f, known && order.Uint64(data[56:]) == wanted && order.Uint32(data) == 116 && order.Uint32(data[36:]) == 1 &&
		order.Uint64(data[40:]) != 0 && bytes.Equal(data[80:112], digest[:]) &&
		int(order.Uint32(data[116:])) == len(f.payload) && len(f.payload) <= 1024
}

func newFrame(kind string, payloadType uint32, payload []byte) agentFrame {
	return agentFrame{kind: kind, id: []byte(rand.Text()[:16]), payloadType: payloadType, payload: payload}
}

func (f agentFrame) uuid() string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", f.id[:4], f.id[4:6], f.id[6:8], f.id[8:10], f.id[10:])
}

// write needs the lock. A frame that finds no socket is lost.
func (a *agent) write(f agentFrame) {
	if a.socket != nil && !a.silent.Load() {
		_ = a.socket.Write(a.ctx, websocket.MessageBinary, f.bytes())
	}
}

func (a *agent) sometimes() bool { return a.Lossy && a.chance.IntN(50) == 0 }

func (a *agent) send(payloadType uint32, payload []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f := newFrame("output_stream_data", payloadType, payload)
	f.sequence, f.sentAt = a.sent, time.Now()
	a.sent++
	a.unacked = append(a.unacked, f)
	if !a.sometimes() {
		a.write(f)
	}
	if a.sometimes() {
		a.write(f)
	}
}

func (a *agent) resend() {
	for a.ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
		a.mu.Lock()
		if len(a.unacked) > 0 && time.Since(a.unacked[0].sentAt) > 200*time.Millisecond {
			a.write(a.unacked[0])
		}
		a.mu.Unlock()
	}
}

func (a *agent) closeSocket() {
	a.mu.Lock()
	socket := a.socket
	a.socket = nil
	a.mu.Unlock()
	if socket != nil {
		_ = socket.Close(websocket.StatusNormalClosure, "")
	}
}

func (a *agent) closeWith(reason string) {
	a.mu.Lock()
	a.write(newFrame("channel_closed", 0, []byte(testkit.JSON(map[string]string{"Output": reason}))))
	a.mu.Unlock()
	a.closeSocket()
	a.end()
}

// serve returns when the socket ends.
func (a *agent) serve(socket *websocket.Conn) {
	a.mu.Lock()
	a.socket = socket
	// The service's own frames are not well formed.
	notice := newFrame("start_publication", 0, nil).bytes()
	_ = socket.Write(a.ctx, websocket.MessageBinary, append(notice, "start_publication"...))
	a.mu.Unlock()
	a.start.Do(a.requestHandshake)
	for {
		_, data, err := socket.Read(a.ctx)
		if err != nil {
			return
		}
		f, valid := parseAgentFrame(data)
		if !valid {
			a.service.t.Errorf("the client sent a frame that is not valid: %q", data)
			return
		}
		for _, next := range a.accept(socket, f) {
			a.process(next)
		}
	}
}

func (a *agent) requestHandshake() {
	go a.resend()
	actions := []map[string]any{{"ActionType": "SessionType", "ActionParameters": map[string]any{
		"SessionType": "Port", "Properties": map[string]string{
			"type": "LocalPortForwarding", "portNumber": a.Parameters["portNumber"][0],
			"localPortNumber": cmp.Or(strings.Join(a.Parameters["localPortNumber"], ""), "0"),
		},
	}}}
	for _, action := range a.Actions {
		actions = append(actions, map[string]any{"ActionType": action})
	}
	a.send(handshakeRequest,
		[]byte(testkit.JSON(map[string]any{"AgentVersion": "3.3.987.0", "RequestedClientActions": actions})))
}

// accept returns the frames whose turn has come.
func (a *agent) accept(from *websocket.Conn, f agentFrame) (inOrder []agentFrame) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case from != a.socket || a.silent.Load() || a.sometimes():
		return nil
	case f.kind == "acknowledge":
		a.acknowledged(f.payload)
		return nil
	case f.payloadType == streamData && !a.dropped:
		a.dropped = true
		return nil
	case f.sequence < a.expected:
		return nil
	}
	if !a.sometimes() {
		a.write(newFrame("acknowledge", 0, []byte(testkit.JSON(map[string]any{
			"AcknowledgedMessageType": f.kind, "AcknowledgedMessageId": f.uuid(),
			"AcknowledgedMessageSequenceNumber": f.sequence, "IsSequentialMessage": true,
		}))))
	}
	a.early[f.sequence] = f
	for next, ok := a.early[a.expected]; ok; next, ok = a.early[a.expected] {
		delete(a.early, a.expected)
		a.expected++
		inOrder = append(inOrder, next)
	}
	return inOrder
}

func (a *agent) acknowledged(payload []byte) {
	var ack struct {
		AcknowledgedMessageType, AcknowledgedMessageID string
		AcknowledgedMessageSequenceNumber              int64
		IsSequentialMessage                            bool
	}
	_ = json.Unmarshal(payload, &ack)
	a.unacked = slices.DeleteFunc(a.unacked, func(f agentFrame) bool {
		matches := f.sequence == ack.AcknowledgedMessageSequenceNumber
		if matches && (ack.AcknowledgedMessageID != f.uuid() || ack.AcknowledgedMessageType != f.kind ||
			!ack.IsSequentialMessage) {
			a.service.t.Errorf("the acknowledgement of frame %d, %s, is not valid: %s", f.sequence, f.uuid(), payload)
		}
		return matches
	})
}

func (a *agent) process(f agentFrame) {
	switch f.payloadType {
	case streamData:
		_, _ = a.toMux.Write(f.payload)
	case flagPayload:
		if binary.BigEndian.Uint32(f.payload) == 2 {
			a.terminated.Store(true)
			a.end()
		}
	case handshakeResponse:
		var response struct {
			ClientVersion          string
			ProcessedClientActions []struct {
				ActionType   string
				ActionStatus int
			}
		}
		_ = json.Unmarshal(f.payload, &response)
		var version [3]int
		_, _ = fmt.Sscanf(response.ClientVersion, "%d.%d.%d", &version[0], &version[1], &version[2])
		// Older clients get a protocol without multiplexing, which this agent does not have.
		if slices.Compare(version[:], []int{1, 1, 70}) < 0 ||
			fmt.Sprint(response.ProcessedClientActions) != "[{SessionType 1}]" {
			a.service.t.Errorf("the handshake's answer is not valid: %s", f.payload)
			return
		}
		a.send(handshakeComplete, []byte(`{"HandshakeTimeToComplete":1000000,"CustomerMessage":""}`))
		go a.forward(slices.Compare(version[:], []int{1, 2, 331}) <= 0)
		go a.pump()
	}
}

// pump buffers as the real agent's socket does, so that its frames are full.
func (a *agent) pump() {
	buffered, buffer, err := os.Pipe()
	if err != nil {
		panic(err)
	}
	go func() {
		_, _ = io.Copy(buffer, a.toMux)
		_ = buffer.Close()
	}()
	defer buffered.Close()
	for {
		payload := make([]byte, 1024)
		n, err := buffered.Read(payload)
		if err != nil {
			return
		}
		a.send(streamData, payload[:n])
		time.Sleep(time.Millisecond)
	}
}

// forward connects one stream at a time.
func (a *agent) forward(keepAlive bool) {
	config := smux.DefaultConfig()
	config.KeepAliveDisabled = !keepAlive
	mux, _ := smux.Server(a.fromMux, config)
	defer mux.Close()
	for {
		stream, err := mux.AcceptStream()
		if err != nil {
			return
		}
		conn, err := a.service.dial(a.ctx, "tcp", a.address)
		if err != nil {
			a.send(flagPayload, []byte{0, 0, 0, 3})
			_ = stream.Close()
			continue
		}
		for _, ends := range [][2]net.Conn{{conn, stream}, {stream, conn}} {
			go func() {
				_, _ = io.Copy(ends[0], ends[1])
				_ = ends[0].Close()
			}()
		}
	}
}
