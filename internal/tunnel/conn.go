package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// closeGrace is how long data that was written before Close may take to be sent.
	closeGrace = time.Second

	reachHint = "check that the bastion can resolve the cluster's name, and that the cluster's firewall or " +
		"security group allows connections from the bastion"
)

// conn is a stream behind a net.Pipe, which adds what SSH channels and a program's
// pipes lack: deadlines, and a Close that ends a blocked Read or Write at once.
type conn struct {
	net.Conn
	// ctx ends with io.EOF or net.ErrClosed when the connection ends in the normal way.
	ctx     context.Context
	end     context.CancelCauseFunc
	explain func(error) error
}

// newConn copies between stream and the returned connection. It releases l when the connection ends.
func (t *Tunnel) newConn(l *link, stream io.ReadWriteCloser, address string) net.Conn {
	near, far := net.Pipe()
	c := &conn{Conn: near, explain: t.explain}
	c.ctx, c.end = context.WithCancelCause(l.ctx)
	var answered atomic.Bool
	noAnswer := time.AfterFunc(answerTimeout, func() { c.end(noAnswerFrom(address, stream)) })

	go func() {
		if _, err := io.Copy(stream, far); err != nil {
			// The connection stays open until the read below has found out why the stream ended.
			_, _ = io.Copy(io.Discard, far)
		}
		c.end(net.ErrClosed)
	}()
	go func() {
		buffer := make([]byte, 32<<10)
		for {
			n, err := stream.Read(buffer)
			if n > 0 {
				if !answered.Swap(true) {
					noAnswer.Stop()
					l.answered.Store(true)
				}
				_, _ = far.Write(buffer[:n])
			}
			if errors.Is(err, io.EOF) && !answered.Load() {
				err = cannotConnect(address, "the connection was closed before any answer")
			}
			if err != nil {
				c.end(err)
				return
			}
		}
	}()
	go func() {
		<-c.ctx.Done()
		noAnswer.Stop()
		var failure error
		if !answered.Load() && t.connector.perAddress() {
			if failure = context.Cause(c.ctx); errors.Is(failure, net.ErrClosed) {
				failure = noAnswerFrom(address, stream)
			}
		}
		// The link is retired first, so that a caller who sees this failure gets a new session.
		t.release(l, failure)
		_ = far.Close()
		_ = stream.Close()
	}()
	return c
}

// reportedUnreachable is only for the bastion's own report that it cannot connect. A cluster may then count as deleted.
func reportedUnreachable(address, reason string) error {
	return &Error{Err: cannotConnect(address, reason), Unreachable: true}
}

func cannotConnect(address, reason string) error {
	return credential.Errorf(credential.Unavailable, "cannot connect to %s: %s", address, reason).WithHint(reachHint)
}

func noAnswerFrom(address string, stream io.Reader) error {
	reason := "no answer in time"
	if p, ok := stream.(*process); ok {
		reason += p.stderr.String()
	}
	return cannotConnect(address, reason)
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.cause(err)
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.cause(err)
}

func (c *conn) Close() error {
	time.AfterFunc(closeGrace, func() { c.end(net.ErrClosed) })
	return c.Conn.Close()
}

// cause replaces the error of a closed pipe with the reason why the pipe was closed.
func (c *conn) cause(err error) error {
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	// A session's failure may wrap net.ErrClosed, so only these very values mean a normal end.
	switch cause := context.Cause(c.ctx); cause {
	case io.EOF: //nolint:errorlint
		return err
	case nil, net.ErrClosed:
		return net.ErrClosed
	default:
		return c.explain(cause)
	}
}

// lost is the failure of a session that was open.
func lost(cause error) error {
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the other side closed the connection")
	}
	return fmt.Errorf("the session was lost: %w", cause)
}
