package tunnel_test

import (
	"errors"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// builtIn makes a bastion, a tunnel through it, and the address of an echo server behind it.
var builtIn = map[string]func(*testing.T) (testkit.Bastion, *tunnel.Tunnel, string){
	"ssh": func(t *testing.T) (testkit.Bastion, *tunnel.Tunnel, string) {
		s := newSSHScene(t)
		return s, open(t, s.Route, s.options()), s.private
	},
	"ssm": func(t *testing.T) (testkit.Bastion, *tunnel.Tunnel, string) {
		s := newSSMScene(t)
		return s, open(t, "ssm://"+instance, s.options()), s.private
	},
}

func forBuiltIn(t *testing.T, test func(t *testing.T, bastion testkit.Bastion, via *tunnel.Tunnel, address string)) {
	t.Parallel()
	for name, setUp := range builtIn {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bastion, via, address := setUp(t)
			test(t, bastion, via, address)
		})
	}
}

func fiftyAtOnce(t *testing.T, via *tunnel.Tunnel, address string) {
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			if err := exchange(via, address); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
}

func requireLogins(t *testing.T, bastion testkit.Bastion, want int) {
	t.Helper()
	if got := bastion.Logins(); got != want {
		t.Errorf("%d logins, want %d", got, want)
	}
}

func TestConcurrentCallersShareOneLogin(t *testing.T) {
	forBuiltIn(t, func(t *testing.T, bastion testkit.Bastion, via *tunnel.Tunnel, address string) {
		requireLogins(t, bastion, 0)
		fiftyAtOnce(t, via, address)
		testkit.Must(t, echo(connect(t, via, address), 300<<10))
		requireLogins(t, bastion, 1)
	})
}

func TestLostSessionIsReportedAndReopened(t *testing.T) {
	forBuiltIn(t, func(t *testing.T, bastion testkit.Bastion, via *tunnel.Tunnel, address string) {
		conn := connect(t, via, address)
		bastion.Cut()
		_, err := conn.Read(make([]byte, 1))
		requireFailure(t, err, credential.Unavailable)
		testkit.Eventually(t, "a new session", func() bool { return exchange(via, address) == nil })
		fiftyAtOnce(t, via, address)
		requireLogins(t, bastion, 2)
	})
}

func TestBastionThatIsNotUpYetIsWorthWaitingFor(t *testing.T) {
	forBuiltIn(t, func(t *testing.T, bastion testkit.Bastion, via *tunnel.Tunnel, address string) {
		bastion.SetDown(true)
		err := exchange(via, address)
		if kind := credential.KindOf(err); kind != credential.NotReady {
			requireFailure(t, err, credential.Unavailable, "--timeout")
		}
		bastion.SetDown(false)
		testkit.Must(t, exchange(via, address))
	})
}

func TestCloseEndsSessionsAndConnections(t *testing.T) {
	forBuiltIn(t, func(t *testing.T, bastion testkit.Bastion, via *tunnel.Tunnel, address string) {
		conn := connect(t, via, address)
		via.Close()
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("reading after Close: %v", err)
		}
		testkit.Eventually(t, "the session's end", func() bool { return bastion.Open() == 0 })
		requireFailure(t, exchange(via, address), credential.Unavailable)
		requireLogins(t, bastion, 1)
	})
}

func TestDeadlinesAndCloseWorkOnASilentSession(t *testing.T) {
	forBuiltIn(t, func(t *testing.T, bastion testkit.Bastion, via *tunnel.Tunnel, address string) {
		conn := connect(t, via, address)
		bastion.Silence()
		testkit.Must(t, conn.SetReadDeadline(time.Now().Add(time.Millisecond)))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("reading past the deadline: %v", err)
		}
		testkit.Must(t, conn.SetReadDeadline(time.Time{}))
		time.AfterFunc(time.Millisecond, func() { _ = conn.Close() })
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("reading during Close: %v", err)
		}
	})
}

// This test waits for the real limit of 25 seconds, once for all its sessions.
func TestSilentSessionIsFoundAndIdleSessionIsKept(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	var checks []func()
	for _, setUp := range builtIn {
		idle, idleVia, idleAddress := setUp(t)
		idleConn := connect(t, idleVia, idleAddress)
		silent, via, address := setUp(t)
		conn := connect(t, via, address)
		silent.Silence()
		checks = append(checks, func() {
			_, err := conn.Read(make([]byte, 1))
			requireFailure(t, err, credential.Unavailable, "no answer to keep-alives for 25s")
			testkit.Eventually(t, "a new session", func() bool { return exchange(via, address) == nil })
			requireLogins(t, silent, 2)
			testkit.Must(t, echo(idleConn, 100))
			requireLogins(t, idle, 1)
		})
	}
	for _, check := range checks {
		check()
	}
}
