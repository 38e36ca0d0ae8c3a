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

func TestUnusedSessionIsClosedAndReopened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := &fakeRoute{}
		tunnel := New(route, Options{})
		defer tunnel.Close()
		conn, _ := tunnel.Dial(t.Context(), "tcp", "answers:1")
		time.Sleep(3 * IdleLimit)
		_ = conn.Close()
		if time.Sleep(IdleLimit - time.Minute); route.closed.Load() != 0 {
			t.Fatal("the session was closed too early")
		}
		if time.Sleep(2 * time.Minute); route.closed.Load() != 1 {
			t.Fatal("the unused session is still open")
		}
		if _, err := tunnel.Dial(t.Context(), "tcp", "answers:1"); err != nil || route.logins.Load() != 2 {
			t.Errorf("%d logins, %v", route.logins.Load(), err)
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
		if _, typed := errors.AsType[*Error](err); !typed || time.Since(began) != AnswerTimeout {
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

func TestOutboxResendsWhatIsLostAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOutbox()
		sent := func() (sequences []int64) {
			for data, _ := o.next(); data != nil; data, _ = o.next() {
				f, _ := decodeFrame(data)
				sequences = append(sequences, f.sequence)
			}
			return sequences
		}
		expect := func(when string, want ...int64) {
			t.Helper()
			if got := sent(); !slices.Equal(got, want) {
				t.Errorf("%s: sent %v, want %v", when, got, want)
			}
			time.Sleep(longestResend + 1)
		}
		_, _ = o.write(t.Context(), make([]byte, 5*largestPayload))
		expect("at first", 0, 1, 2, 3, 4)
		expect("on a slow link", 0)
		o.acknowledge(2)
		expect("after a gap", 0, 1, 3)
		o.resendAll()
		expect("on a new socket", 0, 1, 3, 4)
		time.Sleep(resendLimit)
		o.acknowledge(3)
		expect("when the gap's acknowledgements never come", 4)
	})
}
