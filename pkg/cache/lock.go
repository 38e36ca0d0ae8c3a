package cache

import (
	"context"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	lockSuffix = ".lock"
	// A file with this suffix tells waiters that the holder is waiting for a person.
	loginSuffix = ".login"

	// Polls soon settle at the usual pace.
	// A long wait slows them further, or hundreds of waiters would starve the holder.
	firstPoll   = 5 * time.Millisecond
	usualPoll   = 200 * time.Millisecond
	slowestPoll = time.Second
	// A parallel fetch can get stuck too, so one more may start in each period of this length.
	parallelPeriod = 10 * time.Second
)

// waiter is one caller's place in the queue for an entry's lock.
type waiter struct {
	cache       *Cache
	name, label string
	self        circumstances

	lock *flock.Flock
	// lockless means that the folder or its file system offers no lock.
	lockless bool
	// parallelLock is held once this caller has started a fetch in parallel with the holder's.
	parallelLock *flock.Flock
	parallelAt   time.Time

	arrived           time.Time
	pause             time.Duration
	expired, released bool

	// A failure or a release that was already there when this caller arrived does not apply to it.
	oldFailure, oldRelease time.Time
}

func (c *Cache) queueFor(ctx context.Context, key Key) *waiter {
	name := key.fileName()
	w := &waiter{
		cache: c, name: name, label: key.Label, self: circumstancesOf(ctx), arrived: time.Now(),
		lock: flock.New(c.path(name + lockSuffix)), parallelAt: halfway(ctx),
	}
	if err := host.MakePrivateDir(c.dir); err != nil {
		c.log.Debug("cache not used", "reason", err)
		w.lockless = true
	}
	_, w.oldFailure = c.lastFailure(name)
	return w
}

func timeLeft(ctx context.Context) time.Duration { return callctx.Remaining(ctx, 30*time.Second) }

func halfway(ctx context.Context) time.Time { return time.Now().Add(timeLeft(ctx) / 2) }

// poll tries the lock, after a pause unless it is the first time. Once ctx has ended it allows one last look.
func (w *waiter) poll(ctx context.Context) bool {
	switch {
	case w.expired:
		return false
	case w.pause == 0:
		w.pause = firstPoll
		if !w.tryLock() && !w.lockless {
			w.cache.log.Debug("waiting for another call", "entry", w.label)
		}
		w.oldRelease = w.lockTouched()
	default:
		w.expired = !callctx.Sleep(ctx, w.pause)
		w.pause = min(w.pause*3/2, max(usualPoll, time.Since(w.arrived)/20), slowestPoll)
		w.tryLock()
	}
	w.waitForLogin(ctx)
	return true
}

func (w *waiter) tryLock() bool {
	if w.lockless {
		return false
	}
	locked, err := w.lock.TryLock()
	if err != nil {
		w.cache.log.Debug("cache lock not taken", "reason", err)
		w.lockless = true
	}
	return locked
}

func (w *waiter) leave() {
	_ = w.lock.Unlock()
	if w.parallelLock != nil {
		_ = w.parallelLock.Unlock()
	}
}

func (w *waiter) timedOut(ctx context.Context) error {
	return credential.Errorf(credential.Unavailable, "another call with the same identity did not finish in time: %w",
		context.Cause(ctx)).WithHint("check the network, and whether that call is suspended; or raise --timeout")
}

// hold runs work as the lock's holder. A failure is not shared with the waiters if the user was prompted.
func (w *waiter) hold(ctx context.Context, share bool, work func(context.Context) error) error {
	announcer := &announcingTerminal{Terminal: credential.TerminalFrom(ctx), marker: w.loginMarker()}
	if announcer.Terminal != nil {
		ctx = credential.WithTerminal(ctx, announcer)
	}
	_ = os.Remove(announcer.marker)
	defer func() { _ = os.Remove(announcer.marker) }()
	holder := circumstancesOf(ctx)
	err := work(ctx)
	if err != nil && share && !announcer.used.Load() {
		w.cache.shareFailure(ctx, w.name, holder, err)
	}
	return err
}

// holdersFailure returns the error of a holder that failed since this caller arrived, if it applies here too.
func (w *waiter) holdersFailure() error {
	f, stored := w.cache.lastFailure(w.name)
	if stored.Equal(w.oldFailure) || !f.appliesTo(w.self) {
		return nil
	}
	w.cache.log.Debug("the call that this one waited for failed", "entry", w.label)
	return f.err()
}

// releaseWaiters lets all waiters fetch at once, because the result could not be stored for them.
// The signal is the lock file's modification time, which can be set on a full disk too.
func (w *waiter) releaseWaiters() {
	if w.lock.Locked() || w.parallelLock != nil {
		_ = os.Chtimes(w.lock.Path(), time.Time{}, time.Now())
	}
}

// checkReleased reports whether waiters were released. It then restarts the timeout once, for this caller's fetch.
func (w *waiter) checkReleased(ctx context.Context) bool {
	if !w.released && !w.lockTouched().Equal(w.oldRelease) {
		w.released = true
		callctx.RestartTimeout(ctx)
	}
	return w.released
}

func (w *waiter) lockTouched() time.Time {
	info, err := os.Lstat(w.lock.Path())
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// mayFetchInParallel is true once, for one waiter, when half of its timeout has passed.
// The holder may be suspended or have a dead connection, which looks the same as being slow.
func (w *waiter) mayFetchInParallel() bool {
	if w.parallelLock != nil || w.expired || time.Now().Before(w.parallelAt) {
		return false
	}
	period := strconv.FormatInt(time.Now().Truncate(parallelPeriod).Unix(), 10)
	name := helperName(w.name, "stand-in", period, w.self.Setup, strconv.FormatBool(w.self.Terminal))
	lock := flock.New(w.cache.path(name + lockSuffix))
	if locked, err := lock.TryLock(); !locked && err == nil {
		return false
	}
	w.parallelLock = lock
	return true
}

// fetchInParallel runs work beside the holder, and cancels it once overtaken says that the holder has finished.
func (w *waiter) fetchInParallel(ctx context.Context, work func(context.Context) error, overtaken func() bool) error {
	w.cache.log.Debug("fetching without the lock, because its holder may be stuck", "entry", w.label)
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		defer cancel()
		for callctx.Sleep(ctx, usualPoll) && !overtaken() {
			w.waitForLogin(ctx)
		}
	})
	return work(ctx)
}

func (w *waiter) loginMarker() string { return w.cache.path(w.name + loginSuffix) }

// waitForLogin stops this caller's clock while the holder waits for a person.
func (w *waiter) waitForLogin(ctx context.Context) {
	if _, err := os.Lstat(w.loginMarker()); err == nil && !w.lock.Locked() {
		callctx.RestartTimeout(ctx)
		w.parallelAt = halfway(ctx)
	}
}

type announcingTerminal struct {
	credential.Terminal
	marker string
	used   atomic.Bool
}

func (t *announcingTerminal) announce() {
	t.used.Store(true)
	_ = host.WritePrivate(t.marker, nil)
}

func (t *announcingTerminal) Tell(message string) {
	t.announce()
	t.Terminal.Tell(message)
}

func (t *announcingTerminal) Ask(ctx context.Context, prompt string) (string, error) {
	t.announce()
	return t.Terminal.Ask(ctx, prompt)
}
