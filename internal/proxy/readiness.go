package proxy

import (
	"sync"
	"sync/atomic"
	"time"
)

// readiness tracks whether the cluster has begun to serve this identity. A cloud reports a cluster as ready before
// a new grant works in it, and a controller writes a Secret some time after it was asked to.
type readiness struct {
	served atomic.Bool

	mu                    sync.Mutex
	deadline, lastFailure time.Time
}

// waitUntil notes the failure of a request that arrived at the given time, and returns when to stop retrying.
// Consecutive failures share one deadline, so that a run with many resources fails after one timeout.
func (r *readiness) waitUntil(arrived time.Time, timeout time.Duration) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if arrived.Sub(r.lastFailure) > max(timeout, followUpWindow) {
		r.deadline = arrived.Add(timeout)
	}
	r.lastFailure = time.Now()
	return r.deadline
}
