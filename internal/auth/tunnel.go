package auth

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/internal/worker"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// A tunnel always runs in a worker, which ends the tunnel's sessions however its parent exits, even by SIGKILL.
//
// Each connection is one stream to that worker. After the question and its reply, the parent sends plain bytes. The
// worker sends chunks, each after its length as a big-endian int32. An empty first chunk says that the dial has
// succeeded. The length -1 is followed by a connectionFailure, and ends the stream.

type connectionFailure struct {
	Failure     *failure.JSON
	Unreachable bool
}

// tunnelIdle is how long a tunnel without connections stays open.
const tunnelIdle = 15 * time.Minute

// tunnelWorkers serves requests that have no pool of their own.
var tunnelWorkers = worker.Pool{Limit: 32}

// CloseTunnels returns once the tunnels of requests without a Worker.Pool have ended their sessions.
func CloseTunnels() { tunnelWorkers.Close() }

// Via returns a target that has only the request's proxy or tunnel.
func (b *Backend) Via() kube.Target {
	b.mu.Lock()
	defer b.mu.Unlock()
	via := kube.Target{Dial: dialerFor(b.Request, b.Worker, b.Defaults)}
	via.ProxyURL = b.Request.ClusterProxy
	return via
}

// dialerFor returns nil for a request without a tunnel.
func dialerFor(r request.Request, w Worker, defaults request.RawStrings) kube.DialFunc {
	if !r.HasTunnel() {
		return nil
	}
	if w.Pool == nil {
		w.Pool = &tunnelWorkers
	}
	if r.Debug {
		w.Stderr = cmp.Or(w.Stderr, os.Stderr)
	}
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, err := remote{r, w}.dial(ctx, question{Kind: askConnection, Address: address, Defaults: defaults})
		if err != nil {
			return nil, tunnelFailure(err)
		}
		return conn, nil
	}
}

func tunnelFailure(err error) error {
	if _, typed := errors.AsType[*tunnel.Error](err); typed {
		return err
	}
	if _, explained := errors.AsType[*credential.Error](err); !explained {
		err = credential.Errorf(credential.Unavailable, "the tunnel's worker process failed: %w", err).
			WithHint("try again; --debug shows the worker's log")
	}
	return tunnel.Failure(err, false)
}

// tunnelKey is equal for requests that can share a session, such as kubectl commands in two shells. It returns "" for
// a command, which can read any variable or file.
func (r remote) tunnelKey(q question) string {
	settings := r.request.Settings
	key := []string{r.Program, settings.ClusterProxy, settings.SSHKeyFile, settings.SSHKey, settings.SSHHostKey}
	prefixes := []string{"HOME=", "USERPROFILE=", "SSH_AUTH_SOCK="}
	if settings.SSHKeyFile != "" && !filepath.IsAbs(settings.SSHKeyFile) {
		key = append(key, r.Dir)
	}
	switch tunnel.Scheme(settings.ClusterProxy) {
	case tunnel.Command:
		return ""
	case tunnel.SSM:
		prefixes = append(prefixes, "AWS_", "HTTPS_PROXY=", "NO_PROXY=", "SSL_CERT_")
		key = append(append(key, r.request.Definition.Name), q.Defaults...)
		for _, option := range r.request.Options() {
			key = append(key, fmt.Sprintf("%s=%q", option.Name, r.request.Given(option.Name)))
		}
	}
	return fmt.Sprintf("%q", append(key, r.request.Env().StartingWith(prefixes)...))
}

func (r remote) dial(ctx context.Context, q question) (net.Conn, error) {
	ctx, cancel := callctx.WithTimeout(credential.WithTerminal(ctx, nil), r.request.Timeout)
	defer cancel()
	stream, err := r.open(ctx, q)
	if err != nil {
		return nil, err
	}
	stop := interruptWhenDone(ctx, stream)
	conn := &tunnelConn{Conn: stream, chunks: bufio.NewReader(stream)}
	var first reply
	line, err := conn.chunks.ReadBytes('\n')
	if err == nil {
		err = cmp.Or(json.Unmarshal(line, &first), first.Failure.Err())
	}
	if err == nil {
		err = conn.nextChunk()
	}
	if _, explained := errors.AsType[*credential.Error](err); !stop() && !explained {
		err = credential.Errorf(credential.Unavailable, "the tunnel did not open in time").
			WithHint("raise --timeout, or see with --debug which step waits")
	}
	if err != nil {
		_ = stream.Close()
		return nil, err
	}
	return conn, nil
}

// tunnelConn is the parent's end of a connection.
type tunnelConn struct {
	net.Conn
	chunks *bufio.Reader
	// left is what remains of the current chunk.
	left  int
	ended error
}

func (c *tunnelConn) Read(p []byte) (int, error) {
	for c.left == 0 {
		if err := c.nextChunk(); err != nil {
			return 0, err
		}
	}
	n, err := c.chunks.Read(p[:min(len(p), c.left)])
	c.left -= n
	return n, err
}

func (c *tunnelConn) nextChunk() error {
	if c.ended != nil {
		return c.ended
	}
	// Peek consumes nothing, so a deadline in the middle of the length loses no bytes.
	header, err := c.chunks.Peek(4)
	if err != nil {
		return err
	}
	length := int32(binary.BigEndian.Uint32(header))
	if _, _ = c.chunks.Discard(4); length >= 0 {
		c.left = int(length)
		return nil
	}
	var sent connectionFailure
	if err := json.NewDecoder(c.chunks).Decode(&sent); err != nil {
		c.ended = tunnelFailure(err)
	} else {
		c.ended = tunnel.Failure(sent.Failure.Err(), sent.Unreachable)
	}
	return c.ended
}

// sendFailure sends nothing for the normal end of a connection.
func sendFailure(stream io.Writer, err error) {
	if failed, ok := errors.AsType[*tunnel.Error](err); ok {
		text, _ := json.Marshal(connectionFailure{failure.Encode(err), failed.Unreachable})
		_, _ = stream.Write(append([]byte{0xff, 0xff, 0xff, 0xff}, text...))
	}
}

// heldTunnel is a worker's one tunnel. The worker's key ensures that all its requests mean the same tunnel.
type heldTunnel struct {
	once   sync.Once
	tunnel *tunnel.Tunnel
}

func (h *heldTunnel) close() {
	if h.tunnel != nil {
		h.tunnel.Close()
	}
}

// serve carries one connection. input is the rest of the stream after the envelope's JSON.
func (h *heldTunnel) serve(life context.Context, r request.Request, e envelope, input io.Reader, stream net.Conn) {
	h.once.Do(func() { h.tunnel = newTunnel(r, e.Question.Defaults) })
	ctx, cancel := context.WithTimeout(life, e.Timeout)
	conn, err := h.tunnel.Dial(ctx, "tcp", e.Question.Address)
	cancel()
	if _, _ = io.WriteString(stream, "{}\n"); err != nil {
		sendFailure(stream, err)
		return
	}
	defer conn.Close()
	// A write to a stalled tunnel blocks, so the copy below may never see that the parent has exited.
	defer context.AfterFunc(life, func() { _ = conn.Close() })()
	_, _ = stream.Write(make([]byte, 4))
	go func() {
		defer conn.Close()
		// The envelope ends with a line break.
		_, _ = io.CopyN(io.Discard, input, 1)
		_, _ = io.Copy(conn, input)
		// After a failed write, conn stays open for the read below to learn the cause.
		_, _ = io.Copy(io.Discard, input)
	}()
	for chunk := make([]byte, 4+32<<10); ; {
		n, err := conn.Read(chunk[4:])
		if n > 0 {
			binary.BigEndian.PutUint32(chunk, uint32(n))
			_, err = stream.Write(chunk[:4+n])
		}
		if err != nil {
			sendFailure(stream, err)
			return
		}
	}
}

func newTunnel(r request.Request, defaults request.RawStrings) *tunnel.Tunnel {
	// request.New has checked the value.
	route, _ := tunnel.Parse(r.ClusterProxy)
	return tunnel.New(route, tunnel.Options{
		SSHKey: r.SSHKey, SSHKeyFile: r.SSHKeyFile, SSHHostKey: r.SSHHostKey, Logger: newLogger(r.Debug),
		AWS: func(ctx context.Context, profile, region string) (aws.Config, error) {
			a, err := askAnew(ctx, r, question{Kind: askAWS, Defaults: defaults})
			if err != nil {
				return aws.Config{}, err
			}
			return a.AWS.SSMConfig(ctx, profile, region)
		},
	})
}
