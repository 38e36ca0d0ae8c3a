package testkit

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Relay passes TCP connections on, and can fail as a network does.
type Relay struct {
	mu   sync.Mutex
	open map[*relayed]bool
	down bool
}

type relayed struct {
	client, server net.Conn
	silent         atomic.Bool
}

func newRelay(t testing.TB, listener net.Listener, dial func() (net.Conn, error)) *Relay {
	r := &Relay{open: map[*relayed]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		r.SetDown(true)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client, dial)
		}
	}()
	return r
}

func (r *Relay) serve(client net.Conn, dial func() (net.Conn, error)) {
	defer client.Close()
	r.mu.Lock()
	c := &relayed{client: client}
	if !r.down {
		if server, err := dial(); err == nil {
			c.server, r.open[c] = server, true
		}
	}
	r.mu.Unlock()
	if c.server == nil {
		return
	}
	go c.copy(c.server, c.client)
	c.copy(c.client, c.server)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, c)
}

func (c *relayed) copy(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err == nil && !c.silent.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// Cut closes the open connections.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.open {
		_, _ = c.client.Close(), c.server.Close()
	}
}

// Silence drops all that the open connections send from now on, as a NAT gateway that has lost them does.
func (r *Relay) Silence() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.open {
		c.silent.Store(true)
	}
}

// SetDown closes the open connections and each new one, until it is called with false.
func (r *Relay) SetDown(down bool) {
	r.mu.Lock()
	r.down = down
	r.mu.Unlock()
	if down {
		r.Cut()
	}
}

// Open counts the open connections.
func (r *Relay) Open() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.open)
}
