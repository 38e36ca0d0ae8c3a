package proxy

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

// An API server that has just started answers 403 until it has loaded its RBAC rules.
const startUpWindow = 15 * time.Second

// restartSigns tell a starting server's 403 from a real refusal. A new connection is only
// one sign of a restart, because a gateway's connection stays open while the server behind it restarts.
type restartSigns struct {
	// In Unix nanoseconds: the last sign of a restart, and the first sign of readiness after it.
	interrupted, settled atomic.Int64
	// staysUnready is set once a 403 was retried without success, so that the next ones are not.
	staysUnready atomic.Bool
}

func (s *restartSigns) noteInterruption() { s.interrupted.Store(time.Now().UnixNano()) }

func (s *restartSigns) noteOutcome(resp *http.Response, err error) {
	if err != nil {
		s.noteInterruption()
	}
	if err != nil || resp.StatusCode >= http.StatusInternalServerError {
		s.staysUnready.Store(false)
	}
}

// startWait is one request's wait for a server that may be starting.
type startWait struct {
	// Once the server is seen ready, the next answer is final. An upgrade dials
	// anew each time, and would otherwise always seem to meet a new server.
	seenReady bool
	// refused is when the request got the first of its consecutive 403s.
	refused time.Time
}

// shouldRetry reports whether a 403 or 5xx, for a request sent at the given time, came from a server that was not
// ready, and so is worth another try. A broken aggregated API also answers 503, and must not hold up every discovery.
func (w *startWait) shouldRetry(
	ctx context.Context,
	via *route,
	status int,
	sent time.Time,
	timeout time.Duration,
) bool {
	if w.seenReady {
		return false
	}
	signs := &via.restarts
	interrupted, settled := signs.interrupted.Load(), signs.settled.Load()
	if w.seenReady = settled > max(interrupted, sent.UnixNano()); w.seenReady {
		return true
	}
	if w.seenReady = via.isReady(ctx); w.seenReady {
		signs.staysUnready.Store(false)
		// It may have become ready since it answered.
		justStarted := settled <= interrupted && sent.UnixNano()-interrupted < int64(startUpWindow)
		if justStarted {
			signs.settled.Store(time.Now().UnixNano())
		}
		return justStarted
	}
	signs.noteInterruption()
	if status != http.StatusForbidden {
		w.refused = time.Time{}
		return true
	}
	// With a short timeout, staysUnready must still be set before the request gives up.
	if w.refused = cmp.Or(w.refused, sent); time.Since(w.refused) >= min(startUpWindow, timeout/2) {
		signs.staysUnready.Store(true)
	}
	return !signs.staysUnready.Load()
}

func (r *route) isReady(ctx context.Context) bool {
	status, _ := r.get(ctx, "/readyz")
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		// A gateway may hide /readyz for good, but not /api.
		if !r.answersAPIWith(ctx, http.StatusOK) {
			return false
		}
		// A starting server may have loaded its first rules between the two requests.
		status, _ = r.get(ctx, "/readyz")
	}
	return status != 0 && status < http.StatusInternalServerError
}
