package tunnel

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// fakeRoute's streams never answer. It is for the rules that depend on time.
type fakeRoute struct {
	login          func(context.Context) error
	logins, closed atomic.Int32
}

func (*fakeRoute) String() string                { return "a fake" }
func (r *fakeRoute) connector(Options) connector { return r }
func (*fakeRoute) perAddress() bool              { return true }
func (r *fakeRoute) close()                      { r.closed.Add(1) }

func (r *fakeRoute) connect(ctx context.Context, _ string, _ func(error)) (session, error) {
	if r.logins.Add(1); r.login != nil {
		return r, r.login(ctx)
	}
	return r, nil
}

func (*fakeRoute) open(_ context.Context, address string) (io.ReadWriteCloser, error) {
	near, far := net.Pipe()
	if address == "answers:1" {
		go func() { _, _ = far.Write([]byte{1}) }()
	}
	return near, nil
}

func TestNewAddressReplacesTheSessionOnceItIsUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := &fakeRoute{}
		tunnel := New(route, Options{})
		defer tunnel.Close()
		old, _ := tunnel.Dial(t.Context(), "tcp", "answers:1")
		_, _ = tunnel.Dial(t.Context(), "tcp", "other:1")
		if synctest.Wait(); route.logins.Load() != 2 || route.closed.Load() != 0 {
			t.Fatalf("%d logins, %d closed", route.logins.Load(), route.closed.Load())
		}
		_ = old.Close()
		if synctest.Wait(); route.closed.Load() != 1 {
			t.Error("the old address's session is still open")
		}
	})
}

func TestUnansweredConnectionReplacesTheSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := &fakeRoute{}
		tunnel := New(route, Options{})
		defer tunnel.Close()
		began := time.Now()
		conn, _ := tunnel.Dial(t.Context(), "tcp", "silent:1")
		_, err := conn.Read(make([]byte, 1))
		if _, typed := errors.AsType[*Error](err); !typed || time.Since(began) != answerTimeout {
			t.Errorf("after %s: %v", time.Since(began), err)
		}
		_, _ = tunnel.Dial(t.Context(), "tcp", "silent:1")
		if synctest.Wait(); route.logins.Load() != 2 || route.closed.Load() != 1 {
			t.Errorf("%d logins, %d closed", route.logins.Load(), route.closed.Load())
		}
	})
}

func TestFailedLoginsArePacedAndNeverNotFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := credential.Errorf(credential.NotFound, "no such role")
		tunnel := New(&fakeRoute{login: func(context.Context) error { return cause }}, Options{})
		defer tunnel.Close()
		var pauses []int64
		for range 7 {
			began := time.Now()
			if _, err := tunnel.Dial(t.Context(), "tcp", "a:1"); credential.KindOf(err) != credential.Unavailable {
				t.Fatal(err)
			}
			pauses = append(pauses, time.Since(began).Milliseconds())
		}
		if !slices.Equal(pauses, []int64{0, 250, 500, 1000, 2000, 4000, 4000}) {
			t.Errorf("pauses of %v ms", pauses)
		}
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := tunnel.Dial(hurried, "tcp", "a:1"); !errors.Is(err, cause) {
			t.Errorf("a caller who gives up must learn the last cause, not: %v", err)
		}
	})
}

// The proxy learns from httptrace whether a write has left. A request to AWS must not count as that write.
func TestLoginIsApartFromItsFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := &fakeRoute{login: func(ctx context.Context) error {
			if time.Sleep(2 * time.Second); httptrace.ContextClientTrace(ctx) != nil {
				t.Error("the login has its caller's trace")
			}
			return ctx.Err()
		}}
		tunnel := New(route, Options{})
		defer tunnel.Close()
		hurried, cancel := context.WithTimeout(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{}), 1)
		defer cancel()
		_, first := tunnel.Dial(hurried, "tcp", "answers:1")
		if _, second := tunnel.Dial(t.Context(), "tcp", "answers:1"); first == nil || second != nil ||
			route.logins.Load() != 1 {
			t.Errorf("first: %v, second: %v, %d logins", first, second, route.logins.Load())
		}
	})
}

func TestOutboxResendsInTurnAndGivesUpOnlyOvertakenFrames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o outbox
		expect := func(when string, want ...int64) {
			t.Helper()
			var got []int64
			for data := o.overdue(); data != nil; data = o.overdue() {
				f, _ := decodeFrame(data)
				got = append(got, f.sequence)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: resent %v, want %v", when, got, want)
			}
			time.Sleep(resendAfter)
		}
		for range 4 {
			o.add(payloadData, nil)
		}
		expect("at once")
		o.acknowledge(1)
		expect("after a gap", 0, 2, 3)
		time.Sleep(resendLimit)
		expect("while nothing is acknowledged", 0, 2, 3)
		o.acknowledge(2)
		expect("when the gap's acknowledgement never comes", 3)
	})
}
