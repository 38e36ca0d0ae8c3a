package proxy

import (
	"net/http"
	"sync"
	"testing"
	"time"
)

const secrets = "/api/v1/namespaces/shop/secrets"

// phase is what a server answers, for some time, to /readyz, to /api and to any other path.
type phase struct {
	lasts              time.Duration
	readyz, api, other int
}

// play starts the phases now, on a connection that has long been in use. After them, all is well.
func (w *world) play(phases ...phase) {
	w.get(200, "")
	time.Sleep(2 * startUpWindow)
	began := time.Now()
	w.set(func(s *state) {
		s.statusOf = func(path string) int {
			left := time.Since(began)
			for _, p := range phases {
				switch left -= p.lasts; {
				case left >= 0:
				case path == "/readyz":
					return p.readyz
				case path == "/api":
					return p.api
				default:
					return p.other
				}
			}
			return http.StatusOK
		}
	})
}

func TestRestartIsWaitedForBehindAGatewayThatKeepsTheConnection(t *testing.T) {
	const outage = startUpWindow + 5*time.Second
	noRules, someRules := phase{time.Second, 403, 403, 403}, phase{time.Second, 500, 200, 403}
	for name, phases := range map[string][]phase{
		"resets":                   {{outage, 0, 0, 0}, noRules, someRules},
		"bad gateway":              {{outage, 502, 502, 502}, noRules, someRules},
		"no request met the gap":   {noRules, someRules},
		"only some rules are lost": {someRules},
		"the probe is refused":     {noRules, {3 * time.Second, 401, 401, 403}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{}, func(_ *testing.T, w *world) {
				w.play(phases...)
				var requests sync.WaitGroup
				for range 10 {
					requests.Go(func() { w.expect(http.MethodGet, secrets, 200, "") })
				}
				requests.Wait()
			})
		})
	}
}

func TestLasting403IsPassedOn(t *testing.T) {
	for name, c := range map[string]struct {
		phase
		within time.Duration
	}{
		"by a ready server":              {phase{time.Hour, 200, 200, 403}, 10 * time.Millisecond},
		"by a gateway that hides readyz": {phase{time.Hour, 403, 200, 403}, 10 * time.Millisecond},
		"by one that wants a login":      {phase{time.Hour, 401, 200, 403}, 10 * time.Millisecond},
		"by one that breaks readyz off":  {phase{time.Hour, 0, 200, 403}, startUpWindow + 2*time.Second},
		"to everything":                  {phase{time.Hour, 403, 403, 403}, startUpWindow + 2*time.Second},
		"by a server that stays unwell":  {phase{time.Hour, 500, 200, 403}, startUpWindow + 2*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{}, func(t *testing.T, w *world) {
				w.play(c.phase)
				// Other requests get through meanwhile.
				var others sync.WaitGroup
				defer others.Wait()
				others.Go(func() {
					for range 20 {
						w.get(c.api, "")
						time.Sleep(2 * time.Second)
					}
				})
				if took := w.expect(http.MethodPost, secrets, 403, ""); took > c.within {
					t.Errorf("the first took %s", took)
				}
				time.Sleep(5 * time.Second)
				if took := w.expect(http.MethodPost, secrets, 403, ""); took > 10*time.Millisecond {
					t.Errorf("the second took %s", took)
				}
			})
		})
	}
}

func TestLasting403IsPassedOnThoughEachTryDials(t *testing.T) {
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		w.get(200, "")
		signs := &w.current.restarts
		w.set(func(s *state) {
			s.statusOf = func(string) int {
				signs.noteInterruption()
				return http.StatusForbidden
			}
		})
		if took := w.get(403, ""); took > startUpWindow+2*time.Second {
			t.Errorf("it took %s", took)
		}
	})
}

func TestLasting403IsWaitedOutOnceUnderAShortTimeout(t *testing.T) {
	inWorld(t, Config{}, func(t *testing.T, w *world) {
		w.config.Timeout = startUpWindow / 3
		w.play(phase{time.Hour, 500, 200, 403})
		w.expect(http.MethodGet, secrets, 403, "")
		if took := w.expect(http.MethodGet, secrets, 403, ""); took > 10*time.Millisecond {
			t.Errorf("the second took %s", took)
		}
	})
}

func TestRestartIsWaitedForAfterAWaitInVain(t *testing.T) {
	const first = timeout + 2*startUpWindow
	unwell, noRules := phase{first, 500, 200, 403}, phase{2 * time.Second, 403, 403, 403}
	for name, c := range map[string]struct {
		status int
		phases []phase
	}{
		"for an outage":        {502, []phase{{first, 502, 502, 502}, noRules}},
		"for an unwell server": {403, []phase{unwell, {time.Second, 502, 502, 502}, noRules}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{}, func(_ *testing.T, w *world) {
				w.play(c.phases...)
				time.Sleep(first - w.expect(http.MethodGet, secrets, c.status, ""))
				w.expect(http.MethodGet, secrets, 200, "")
			})
		})
	}
}
