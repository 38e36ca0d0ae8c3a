package proxy

import (
	"net/http"
	"net/http/httptrace"
	"sync"
)

// sharedDial holds requests back while another request is getting a connection, so that they can share that connection
// by HTTP/2. net/http would dial for each of them. Each dial is a TLS handshake, and through a tunnel it can also be a
// process and a login.
type sharedDial struct {
	next http.RoundTripper

	mu      sync.Mutex
	pending *pendingDial
}

type pendingDial struct {
	done chan struct{}
	// abandoned means that the request was cancelled, so that its error says nothing about the connection.
	abandoned bool
	err       error
}

func (s *sharedDial) RoundTrip(req *http.Request) (*http.Response, error) {
	for {
		s.mu.Lock()
		pending := s.pending
		if pending == nil {
			s.pending = &pendingDial{done: make(chan struct{})}
			s.mu.Unlock()
			return s.goFirst(req)
		}
		s.mu.Unlock()
		var err error
		select {
		case <-req.Context().Done():
			err = req.Context().Err()
		case <-pending.done:
			if err = pending.err; pending.abandoned {
				continue
			}
		}
		if err == nil {
			return s.next.RoundTrip(req)
		}
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
}

func (s *sharedDial) goFirst(req *http.Request) (*http.Response, error) {
	var once sync.Once
	finish := func(err error) {
		once.Do(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.pending.err, s.pending.abandoned = err, req.Context().Err() != nil
			close(s.pending.done)
			s.pending = nil
		})
	}
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { finish(nil) }}
	resp, err := s.next.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	finish(err)
	return resp, err
}
