package testkit

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/kubetoken/kubetoken/internal/web"
)

// ConnectProxy returns the URL of an HTTP proxy that alone knows the way to a
// private host:port, which is really at the loopback address.
func ConnectProxy(t testing.TB, private, address string) string {
	return NewPlainServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			tunnel(t, client, r.Host == private, address, "HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 502 Bad Gateway\r\n\r\n")
		}
	})).URL
}

// SOCKSProxy is ConnectProxy for SOCKS 5.
func SOCKSProxy(t testing.TB, private, address string) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				tunnel(t, client, socksDestination(client) == private, address,
					"\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00", "\x05\x04\x00\x01\x00\x00\x00\x00\x00\x00")
			}()
		}
	}()
	return "socks5://" + listener.Addr().String()
}

// socksDestination agrees on no authentication and reads a request by name.
func socksDestination(client net.Conn) string {
	read := func(n int) []byte {
		data := make([]byte, n)
		_, _ = io.ReadFull(client, data)
		return data
	}
	read(int(read(2)[1]))
	_, _ = client.Write([]byte{5, 0})
	name := read(int(read(5)[4]))
	return fmt.Sprintf("%s:%d", name, binary.BigEndian.Uint16(read(2)))
}

func tunnel(t testing.TB, client net.Conn, allowed bool, address, greeting, unreachable string) {
	defer client.Close()
	if !allowed {
		t.Error("the proxy was asked for another host")
		return
	}
	server, err := web.Dial(t.Context(), "tcp", address)
	if err != nil {
		_, _ = io.WriteString(client, unreachable)
		return
	}
	defer server.Close()
	_, _ = io.WriteString(client, greeting)
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
