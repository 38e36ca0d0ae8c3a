package cache

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// These tests use real files and locks, and synctest's clock.

const timeout = 30 * time.Second

var (
	refusal    = credential.Errorf(credential.Denied, "refused").WithHint("ask an administrator")
	throttling = credential.Errorf(credential.Unavailable, "throttled")
	noLogin    = credential.Errorf(credential.LoginRequired, "no login")
)

type fetcher = func(context.Context) (Entry, error)

// after is an issuer that answers after a delay.
func after(delay time.Duration, data string, err error) fetcher {
	return func(ctx context.Context) (Entry, error) {
		if !callctx.Sleep(ctx, delay) {
			return Entry{}, context.Cause(ctx)
		}
		return Entry{Data: []byte(data), Expiry: time.Now().Add(time.Hour)}, err
	}
}

func within(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := callctx.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

// lead returns once a caller holds the lock and is fetching.
func lead(ctx context.Context, t *testing.T, c *Cache, fetch fetcher) {
	var holder sync.WaitGroup
	holder.Go(func() { _, _ = c.Get(ctx, testKey, fetch) })
	t.Cleanup(holder.Wait)
	synctest.Wait()
}

// crowd has twenty callers fetch at once, requires the same result of all, and counts their fetches.
func crowd(t *testing.T, c *Cache, fetch fetcher, want string, wantErr error) int64 {
	var fetches atomic.Int64
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			entry, err := c.Get(within(t, timeout), testKey, func(ctx context.Context) (Entry, error) {
				fetches.Add(1)
				return fetch(ctx)
			})
			if string(entry.Data) != want || !sameError(err, wantErr) {
				t.Errorf("got %q, %v; want %q, %v", entry.Data, err, want, wantErr)
			}
		})
	}
	callers.Wait()
	return fetches.Load()
}

func sameError(a, b error) bool {
	return credential.KindOf(a) == credential.KindOf(b) && credential.HintOf(a) == credential.HintOf(b) &&
		(a == nil || a.Error() == b.Error())
}

func TestConcurrentCallersShareOneFetch(t *testing.T) {
	shortLived := func(ctx context.Context) (Entry, error) {
		entry, err := after(20*time.Second, "ok", nil)(ctx)
		entry.Expiry = time.Now().Add(time.Minute)
		return entry, err
	}
	for name, tc := range map[string]struct {
		fetch   fetcher
		want    string
		err     error
		fetches int64
	}{
		"slow":                  {after(14*time.Second, "ok", nil), "ok", nil, 1},
		"slower than half":      {after(16*time.Second, "ok", nil), "ok", nil, 2},
		"nearly too slow":       {after(29*time.Second, "ok", nil), "ok", nil, 3},
		"refuses":               {after(time.Second, "", refusal), "", refusal, 1},
		"needs a login":         {after(time.Second, "", noLogin), "", noLogin, 1},
		"throttles":             {after(22*time.Second, "", throttling), "", throttling, 3},
		"gives nothing to keep": {shortLived, "ok", nil, 20},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, _ := setUp(t)
				if fetches := crowd(t, c, tc.fetch, tc.want, tc.err); fetches != tc.fetches {
					t.Errorf("%d fetches, want %d", fetches, tc.fetches)
				}
			})
		})
	}
}

func TestStuckHolderAndStuckStandInBlockNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := setUp(t)
		lead(within(t, time.Hour), t, c, after(time.Hour, "", nil))
		lead(within(t, time.Second), t, c, func(context.Context) (Entry, error) {
			time.Sleep(time.Hour)
			return Entry{}, throttling
		})
		if fetches := crowd(t, c, after(time.Second, "ok", nil), "ok", nil); fetches != 1 {
			t.Errorf("%d fetches", fetches)
		}
	})
}

func TestWaitersOutlastAFailedStandIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := setUp(t)
		lead(within(t, timeout), t, c, after(25*time.Second, "holder", nil))
		crowd(t, c, after(time.Second, "", refusal), "holder", nil)
	})
}

func TestLaterCallerTriesAnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := setUp(t)
		crowd(t, c, after(time.Second, "", refusal), "", refusal)
		if infos, err := c.List(); len(infos) > 0 || err != nil {
			t.Errorf("listed %v, %v", infos, err)
		}
		crowd(t, c, after(time.Second, "ok", nil), "ok", nil)
		testkit.Must(t, c.Clear())
		if left, err := os.ReadDir(c.dir); len(left) > 0 || err != nil {
			t.Errorf("clearing left %v, %v", left, err)
		}
	})
}

func TestHoldersOwnFailureIsNotShared(t *testing.T) {
	withTerminal := func(ctx context.Context) context.Context { return credential.WithTerminal(ctx, silentTerminal{}) }
	for name, start := range map[string]func(*testing.T, *Cache){
		"no terminal": func(t *testing.T, c *Cache) {
			lead(within(t, timeout), t, c, after(time.Second, "", noLogin))
		},
		"a mistyped code": func(t *testing.T, c *Cache) {
			lead(withTerminal(within(t, timeout)), t, c, func(ctx context.Context) (Entry, error) {
				_, _ = credential.TerminalFrom(ctx).Ask(ctx, "code")
				return after(time.Second, "", refusal)(ctx)
			})
		},
		"cancelled": func(t *testing.T, c *Cache) {
			ctx, cancel := context.WithCancel(withTerminal(within(t, timeout)))
			time.AfterFunc(time.Second, cancel)
			lead(ctx, t, c, func(ctx context.Context) (Entry, error) {
				<-ctx.Done()
				return Entry{}, credential.Errorf(credential.NoCredentials, "its program was interrupted")
			})
		},
		"a shorter deadline": func(t *testing.T, c *Cache) {
			lead(withTerminal(within(t, 5*time.Second)), t, c, after(time.Hour, "", nil))
		},
		"no time for a retry": func(t *testing.T, c *Cache) {
			lead(withTerminal(within(t, 5*time.Second)), t, c, after(3*time.Second, "", throttling))
		},
		"wrong flags": func(t *testing.T, c *Cache) {
			lead(withTerminal(within(t, timeout)), t, c,
				after(time.Second, "", credential.Errorf(credential.Usage, "a flag is wrong")))
		},
		"another proof": func(t *testing.T, c *Cache) {
			lead(callctx.WithRequest(withTerminal(within(t, timeout)), "expired"), t, c,
				after(time.Second, "", refusal))
		},
		"another proxy": func(t *testing.T, c *Cache) {
			lead(withTerminal(within(t, timeout)), t, c, after(time.Second, "", throttling))
			t.Setenv("https_proxy", "http://127.0.0.1:1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, from := setUp(t)
				start(t, c)
				expect(withTerminal(within(t, timeout)), t, c, from.fetch, "1")
			})
		})
	}
}

func TestUpdateSharesAFailureOnlyForTheSameRequest(t *testing.T) {
	for request, want := range map[string]int64{"": 3, "renew": 1} {
		synctest.Test(t, func(t *testing.T) {
			c, _ := setUp(t)
			var changes atomic.Int64
			var callers sync.WaitGroup
			for range 3 {
				callers.Go(func() {
					ctx := callctx.WithRequest(within(t, timeout), request)
					if err := c.Update(ctx, testKey, func(ctx context.Context, _ Entry) (Entry, error) {
						changes.Add(1)
						return after(time.Second, "", refusal)(ctx)
					}); !sameError(err, refusal) {
						t.Errorf("got %v", err)
					}
				})
			}
			if callers.Wait(); changes.Load() != want {
				t.Errorf("request %q: %d changes ran, want %d", request, changes.Load(), want)
			}
		})
	}
}

func TestUpdateAfterASlowOrStuckHolder(t *testing.T) {
	for delay, want := range map[time.Duration]string{16 * time.Second: "holder", time.Hour: "own"} {
		synctest.Test(t, func(t *testing.T) {
			c, _ := setUp(t)
			lead(within(t, 2*time.Hour), t, c, after(delay, "holder", nil))
			var got string
			err := c.Update(within(t, timeout), testKey, func(ctx context.Context, old Entry) (Entry, error) {
				if got = cmp.Or(string(old.Data), "own"); old.Data != nil {
					return old, nil
				}
				return after(10*time.Second, "own", nil)(ctx)
			})
			if err != nil || got != want {
				t.Errorf("after a holder of %s: got %q, %v", delay, got, err)
			}
		})
	}
}

func TestWaiterNeverOutlastsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := setUp(t)
		lead(within(t, time.Hour), t, c, after(time.Hour, "", nil))
		began := time.Now()
		_, err := c.Get(within(t, timeout), testKey, after(time.Hour, "", nil))
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != timeout {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}
