package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// Not parallel: 640 processes would starve the tests beside it.
func TestFault640ConcurrentCallers(t *testing.T) {
	for source := range clouds {
		t.Run(source, func(t *testing.T) {
			s := newScene(t, source)
			s.cloud.Publish(clusterName, nowhere, testkit.NewCA())
			want := s.requestsDuring(func() { s.plugin("--no-cache").OK() })
			if !s.caches() {
				want *= 640
			}
			// The issuer holds its first answer until every caller has started.
			var started atomic.Int64
			testkit.InterceptAll(s.cloud, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				for s.caches() && started.Load() < 640 {
					time.Sleep(10 * time.Millisecond)
				}
				next.ServeHTTP(w, r)
			})
			var results []testkit.Result
			got := s.requestsDuring(func() {
				results = concurrently(640, func() testkit.Result {
					// However slowly they start, no waiter comes to take the holder for stuck.
					process := s.Start("kubetoken", s.argsWith("--timeout", "1h")...)
					started.Add(1)
					return process.Wait()
				})
			})
			testkit.InterceptAll(s.cloud, nil)
			for _, result := range results {
				s.accepted(result)
			}
			// A Secret's readers may lose a handshake to the crowd, and retry.
			if got != want && (s.caches() || got < want) {
				t.Errorf("%d requests, want %d", got, want)
			}
		})
	}
}

func TestFaultKilledAtAnyMoment(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		began := time.Now()
		s.accepted(s.plugin())
		length, random := time.Since(began), rand.New(rand.NewPCG(1, 2))
		for range 20 {
			s.Kubetoken("cache", "clear").OK()
			victim := s.Command("kubetoken", s.args...)
			testkit.Must(t, victim.Start())
			time.Sleep(time.Duration(random.Int64N(int64(length))))
			_ = victim.Process.Kill()
			_ = victim.Wait()
			s.accepted(s.plugin())
		}
	})
}

func TestFaultKilledInMidWrite(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		result := s.With("RIG_DIE_IN_WRITE", "1").Run(testkit.RiggedBinary(t), s.args...)
		torn, _ := filepath.Glob(s.Path(homeDir + "/cache/*.tmp"))
		if killed := result.Code == -1 && len(torn) == 1; killed != s.caches() {
			t.Fatalf("exit %d, with torn files %q", result.Code, torn)
		}
		s.accepted(s.plugin())
		s.Kubetoken("cache", "clear").OK()
		if left, _ := filepath.Glob(s.Path(homeDir + "/cache/*")); len(left) > 0 {
			t.Errorf("clearing left %q", left)
		}
	})
}

func TestFaultWrongClock(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		for _, skew := range []time.Duration{
			-48 * time.Hour, -2 * time.Hour, -2 * time.Minute, -5 * time.Second, 5 * time.Second, 2 * time.Minute,
			2 * time.Hour, 48 * time.Hour,
		} {
			for _, state := range []string{"cold", "warm"} {
				t.Log(skew, state)
				if s.Kubetoken("cache", "clear").OK(); state == "warm" {
					s.accepted(s.plugin())
				}
				result := s.With("RIG_CLOCK_SKEW", fmt.Sprint(skew)).Run(testkit.RiggedBinary(t), s.args...)
				if result.Code == 0 || skew.Abs() < 10*time.Second {
					if expiry := s.accepted(result).Expiry; !expiry.After(time.Now().Add(skew)) {
						t.Errorf("%s, %s: the expiry %s is past on that clock", skew, state, expiry)
					}
				} else if result.Code < 10 || !strings.Contains(result.Stderr, "clock") {
					t.Errorf("%s, %s: exit %d does not blame the clock: %s", skew, state, result.Code, result.Stderr)
				}
				// With the clock right again, nothing that was stored under the wrong one is trusted for too long.
				if expiry := s.accepted(s.plugin()).Expiry; time.Until(expiry) > time.Hour+2*time.Minute {
					t.Errorf("after %s, %s: an hour's credential is reported as good until %s", skew, state, expiry)
				}
			}
		}
	})
}

func TestFaultUnusableHome(t *testing.T) {
	// mounted runs the plugin with a HOME on a file system of its own, which setUp prepares.
	mounted := func(setUp string) func(*scene) testkit.Result {
		return func(s *scene) testkit.Result {
			unshare, err := exec.LookPath("unshare")
			if err != nil || exec.Command(unshare, "-rm", "true").Run() != nil {
				testkit.Skip(s.t, "needs unshare and user namespaces, to mount a small file system")
			}
			script := `mkdir -p "$HOME" && mount -t tmpfs -o size=16k tmpfs "$HOME" && ` + setUp +
				` && exec kubetoken "$@"`
			return s.With("HOME", s.Path("mounted")).
				Run(unshare, append([]string{"-rm", "sh", "-c", script, "sh"}, s.args...)...)
		}
	}
	// untouched requires that nothing is written to a cache folder that is not safely the user's.
	untouched := func(s *scene, home, dir string) testkit.Result {
		before, _ := os.ReadDir(dir)
		result := s.with("KUBETOKEN_HOME", home).plugin()
		if after, _ := os.ReadDir(dir); len(after) != len(before) {
			s.t.Errorf("%s now holds %v", dir, after)
		}
		return result
	}
	faults := map[string]func(*scene) testkit.Result{
		"full disk": mounted(`! cat /dev/zero >"$HOME/filler" 2>/dev/null`),
		"read-only": mounted(`mount -o remount,ro tmpfs "$HOME"`),
		"missing":   func(s *scene) testkit.Result { return s.with("HOME", s.Path("no/such/home")).plugin() },
		"a file":    func(s *scene) testkit.Result { return s.with("HOME", s.Write("file", "")).plugin() },
		"unset": func(s *scene) testkit.Result {
			delete(s.Env, "HOME")
			return s.plugin()
		},
		"cache is a link": func(s *scene) testkit.Result {
			home, elsewhere := s.t.TempDir(), s.t.TempDir()
			testkit.Must(s.t, os.Symlink(elsewhere, filepath.Join(home, "cache")))
			return untouched(s, home, elsewhere)
		},
		"cache is another user's": func(s *scene) testkit.Result {
			// Only root can give a folder away; for anyone else, /var/cache is root's.
			home := "/var"
			if os.Geteuid() == 0 {
				home = s.t.TempDir()
				testkit.Must(s.t, os.Mkdir(home+"/cache", 0o700))
				testkit.Must(s.t, os.Chown(home+"/cache", 65534, 65534))
			}
			return untouched(s, home, home+"/cache")
		},
	}
	eachSource(t, func(t *testing.T, s *scene) {
		for name, fault := range faults {
			t.Run(name, func(t *testing.T) {
				s := s.with("KUBERNETES_EXEC_INFO", execInfo)
				s.t, s.Sandbox = t, s.For(t)
				for range 2 {
					s.accepted(fault(s))
				}
			})
		}
	})
}

func answerWith(status int, contentType, body string) testkit.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func reset(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func endless(chunk int, pause time.Duration) testkit.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for err := error(nil); err == nil; time.Sleep(pause) {
			if _, err = w.Write(bytes.Repeat([]byte(" "), chunk)); err == nil {
				err = http.NewResponseController(w).Flush()
			}
		}
	}
}

func TestFaultBrokenIssuer(t *testing.T) {
	const page = "<html><body>page-content</body></html>"
	eachSource(t, func(t *testing.T, s *scene) {
		plain := testkit.NewPlainServer(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			t.Error("a redirect to plain http was followed")
		}))
		for name, fault := range map[string]testkit.Interceptor{
			"hangs":          testkit.Hang,
			"resets":         reset,
			"throttles":      answerWith(http.StatusTooManyRequests, "application/json", "{}"),
			"fails":          answerWith(http.StatusServiceUnavailable, "text/plain", "page-content"),
			"HTML":           answerWith(http.StatusOK, "text/html", page),
			"HTML with 404":  answerWith(http.StatusNotFound, "text/html", page),
			"nothing":        answerWith(http.StatusOK, "application/json", ""),
			"no credential":  answerWith(http.StatusOK, "application/json", "{}"),
			"floods":         endless(64<<10, 0),
			"drips for ever": endless(1, 50*time.Millisecond),
			"redirects": func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
				http.Redirect(w, r, plain.URL+r.URL.Path, http.StatusTemporaryRedirect)
			},
		} {
			t.Run(name, func(t *testing.T) {
				s := s.with("KUBETOKEN_HOME", t.TempDir())
				s.t, s.Sandbox = t, s.For(t)
				testkit.InterceptAll(s.cloud, fault)
				result := s.plugin("--timeout", "1s")
				testkit.InterceptAll(s.cloud, nil)
				result.Exit(15).Hides("page-content")
				s.accepted(s.plugin())
			})
		}
	})
}

func TestFaultThatPassesIsRiddenOut(t *testing.T) {
	eachSource(t, func(_ *testing.T, s *scene) {
		for _, fault := range []testkit.Interceptor{
			reset, answerWith(http.StatusTooManyRequests, "application/json", "{}"),
		} {
			testkit.InterceptAll(s.cloud, first(2, fault))
			s.accepted(s.plugin("--no-cache"))
		}
	})
}
