package broker

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/proxy"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// The defaults for a broker that a plugin call starts.
const (
	DefaultTicketLife  = time.Minute
	DefaultIdleTimeout = 5 * time.Minute
)

const (
	sweepEvery = 500 * time.Millisecond
	never      = time.Duration(math.MaxInt64)
	// A registration holds a whole environment, which Linux limits to about 2 MiB.
	largestRegistration = 4 << 20
)

// Config is how a broker runs.
type Config struct {
	Home, Addr string
	// Version is shown in its status.
	Version    string
	TicketLife time.Duration
	// IdleTimeout counts from when the last ticket and request ended. Zero keeps the broker until it is stopped.
	IdleTimeout time.Duration
}

type server struct {
	Config
	build    string
	started  time.Time
	registry *registry
	stop     context.CancelFunc
}

const needsTicket = "the broker needs a valid ticket: the exec plugin must run with --broker, " +
	"and with no static token beside it"

type connectionKey struct{}

// Serve runs a broker until it is idle, is stopped, or ctx ends. It calls ready once it listens.
func Serve(ctx context.Context, config Config, ready func()) error {
	if err := restartWithoutTrustedCAs(); err != nil {
		return err
	}
	// The live heap is so small that it would be collected every few hundred requests. Unlike a
	// higher GOGC, untouched ballast adds the same room however many watches are open.
	ballast := make([]byte, 6<<20)
	defer runtime.KeepAlive(ballast)

	id, err := ensureIdentity(ctx, config.Home)
	if err != nil {
		return err
	}
	listener, err := listen(config.Addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	withdraw, err := announce(ctx, config.Home, config.Addr)
	if err != nil {
		return cannotStart("the broker cannot record its address: %w", err)
	}
	defer withdraw()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &server{Config: config, build: buildID(), started: time.Now(), stop: stop}
	s.registry = newRegistry(config.TicketLife, func(err error) {
		failure.Log(config.Home, "kubetoken broker", err)
	})
	defer s.registry.close()
	// Requests outlive ctx by the grace below.
	httpServer := proxy.NewServer(context.WithoutCancel(ctx), s)
	withSession := httpServer.ConnContext
	httpServer.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(withSession(ctx, conn), connectionKey{}, conn)
	}
	httpServer.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			s.registry.disconnected(conn)
		}
	}
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(tls.NewListener(listener, id.serverConfig())) }()
	go s.watch(ctx, id)
	ready()

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// Ordinary requests get a moment to finish; watches never would.
	grace, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if httpServer.Shutdown(grace) != nil {
		return httpServer.Close()
	}
	return nil
}

func listen(addr string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, cannotStart("the broker cannot listen: %w", err).WithHint(portHint)
	}
	return listener, nil
}

// watch stops the broker when it is idle, or when its key was removed or replaced:
// no one could register with it or stop it then, and it would only hold the port.
func (s *server) watch(ctx context.Context, id identity) {
	defer s.stop()
	idle := s.IdleTimeout
	if idle == 0 {
		idle = never
	}
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		raw, err := readIdentity(s.Home)
		orphaned := errors.Is(err, fs.ErrNotExist) || (err == nil && !bytes.Equal(raw, id.raw))
		if _, open := s.registry.summary(); s.registry.sweep(idle) || (orphaned && open == 0) {
			return
		}
	}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.TLS.ServerName != controlName || len(r.TLS.VerifiedChains) == 0 {
		s.proxy(w, r)
		return
	}
	switch r.URL.Path {
	case registerPath():
		s.register(w, r)
	case stopPath:
		if r.URL.Query().Has("now") || s.registry.drain() {
			s.stop()
			s.describe(w, false)
			return
		}
		s.describe(w, true)
	case statusPath:
		s.describe(w, s.registry.isDraining())
	default:
		http.NotFound(w, r)
	}
}

func (s *server) proxy(w http.ResponseWriter, r *http.Request) {
	ticket, ok := proxy.Guard(w, r)
	if !ok {
		return
	}
	conn, _ := r.Context().Value(connectionKey{}).(net.Conn)
	e := s.registry.enter(ticket, conn)
	if e == nil {
		proxy.Unauthorized(w, r, needsTicket)
		return
	}
	defer s.registry.leave(e)
	e.proxy.ServeHTTP(w, r)
}

func (s *server) describe(w http.ResponseWriter, stopping bool) {
	labels, open := s.registry.summary()
	_ = json.NewEncoder(w).Encode(Instance{
		Addr: s.Addr, PID: os.Getpid(), Version: s.Version, Started: s.started.UTC().Truncate(time.Second),
		Clusters: labels, OpenRequests: open, Goroutines: runtime.NumGoroutine(), Stopping: stopping,
	})
}

// register answers with neither a ticket nor a failure when this broker is leaving.
func (s *server) register(w http.ResponseWriter, r *http.Request) {
	var request registerRequest
	var response registerResponse
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, largestRegistration)).Decode(&request)
	switch {
	case credential.KindOf(err) == credential.Usage:
		err = cannotStart("the broker at %s is older than this call: %w", s.Addr, err).
			WithHint("run `kubetoken broker stop`, and try again")
	case err != nil:
		err = cannotStart("the broker cannot read the registration, whose limit is %d MiB", largestRegistration>>20)
	case request.Build != "" && request.Build != s.build && s.IdleTimeout > 0 && s.registry.sweep(0):
		s.stop()
	default:
		response, err = s.registry.register(request)
	}
	response.Failure = failure.Encode(err)
	_ = json.NewEncoder(w).Encode(response)
}
