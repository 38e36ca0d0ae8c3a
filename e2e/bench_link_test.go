package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/web"
)

// link is a TCP relay that stands for the network to a distant cluster. It has a round trip and, optionally, a rate
// that all connections share. It has no packet loss and no slow start, which would both penalise large answers more.
type link struct {
	url       string
	roundTrip time.Duration
	// rate is in bytes a second, in each direction. Zero means no limit.
	rate               atomic.Int64
	bytes, connections atomic.Int64
	up, down           lane
}

// lane is one direction of a link.
type lane struct {
	mu        sync.Mutex
	busyUntil time.Time
}

func newLink(t testing.TB, serverURL string, roundTrip time.Duration) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &link{url: "https://" + listener.Addr().String(), roundTrip: roundTrip}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.connections.Add(1)
			go func() {
				// TCP's own handshake.
				time.Sleep(roundTrip)
				server, err := web.Dial(t.Context(), "tcp", strings.TrimPrefix(serverURL, "https://"))
				if err != nil {
					_ = client.Close()
					return
				}
				go l.carry(server, client, &l.up)
				l.carry(client, server, &l.down)
			}()
		}
	}()
	return l
}

func (l *link) carry(to, from net.Conn, way *lane) {
	type packet struct {
		data    []byte
		arrival time.Time
	}
	inFlight := make(chan packet, 4096)
	go func() {
		defer close(inFlight)
		for buffer := make([]byte, 16<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			l.bytes.Add(int64(n))
			sent := way.reserve(n, l.rate.Load())
			inFlight <- packet{append([]byte(nil), buffer[:n]...), sent.Add(l.roundTrip / 2)}
			// Reading a little ahead keeps the lane full, and still lets the connections take turns.
			time.Sleep(time.Until(sent) - 10*time.Millisecond)
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.arrival))
		_, _ = to.Write(p.data)
	}
	_ = to.Close()
}

// reserve returns when the last of n more bytes will have been sent.
func (w *lane) reserve(n int, rate int64) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := time.Now(); rate == 0 || w.busyUntil.Before(now) {
		w.busyUntil = now
	}
	if rate > 0 {
		w.busyUntil = w.busyUntil.Add(time.Duration(n) * time.Second / time.Duration(rate))
	}
	return w.busyUntil
}

// traceRequests returns the URL of a proxy for the cluster that prints a line for each request: when it arrived, its
// connection, the status, the size and encoding of the answer, the client and the path.
func traceRequests(t testing.TB, cluster *testkit.Cluster) string {
	server, err := url.Parse(cluster.URL)
	testkit.Must(t, err)
	transport := cluster.Client.Transport.(*http.Transport).Clone()
	transport.DisableCompression, transport.ForceAttemptHTTP2 = true, true
	proxy := &httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) },
	}
	began := time.Now()
	return testkit.NewServerTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived, answer := time.Since(began), &countingWriter{ResponseWriter: w}
		defer func() {
			_, port, _ := net.SplitHostPort(r.RemoteAddr)
			fmt.Printf("trace %8.3f s  :%s %d %8d B %-4s %-23.23s %s %.100s\n", arrived.Seconds(), port, answer.status,
				answer.size, w.Header().Get("Content-Encoding"), r.UserAgent(), r.Method, r.URL)
		}()
		proxy.ServeHTTP(answer, r)
	}), &tls.Config{Certificates: []tls.Certificate{cluster.CA.Server().TLS()}}).URL
}

type countingWriter struct {
	http.ResponseWriter
	status, size int
}

func (w *countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *countingWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *countingWriter) Write(data []byte) (int, error) {
	w.size += len(data)
	return w.ResponseWriter.Write(data)
}
