package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

// As a worker, the test program greets each stream with its process ID and its variable NAME, and then echoes.
func TestMain(m *testing.M) {
	if !IsWorker(os.Args[1:]) {
		m.Run()
		return
	}
	_ = Serve(context.Background(), func(_ context.Context, stream net.Conn) {
		fmt.Println("a library prints this")
		fmt.Fprintln(stream, os.Getpid(), os.Getenv("NAME"))
		_, _ = io.Copy(stream, stream)
	})
}

func command(t *testing.T, name string) Command {
	program, err := os.Executable()
	testkit.Must(t, err)
	return Command{Key: name, Program: program, Env: host.Environment{}.With("NAME=" + name), Idle: time.Hour}
}

func newPool(t *testing.T, limit int) *Pool {
	t.Parallel()
	p := &Pool{Limit: limit}
	t.Cleanup(p.Close)
	return p
}

func open(t *testing.T, p *Pool, c Command) (stream *Stream, pid int) {
	t.Helper()
	stream, err := p.Open(t.Context(), c)
	testkit.Must(t, err)
	var name string
	if _, err := fmt.Fscanln(stream, &pid, &name); err != nil || name != c.Key {
		t.Fatalf("the worker for %s has the environment of %q: %v", c.Key, name, err)
	}
	return stream, pid
}

func (p *Pool) has(key string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.workers[key] != nil
}

func TestConcurrentCallersShareOneWorkerForEachKey(t *testing.T) {
	p := newPool(t, 0)
	var mu sync.Mutex
	var callers sync.WaitGroup
	pids := map[int]bool{}
	for i := range 50 {
		callers.Go(func() {
			stream, pid := open(t, p, command(t, []string{"dev", "live"}[i%2]))
			defer stream.Close()
			mu.Lock()
			defer mu.Unlock()
			pids[pid] = true
		})
	}
	if callers.Wait(); len(pids) != 2 {
		t.Errorf("%d workers ran", len(pids))
	}
}

func TestWorkerThatDiesIsRestarted(t *testing.T) {
	p := newPool(t, 1)
	stream, first := open(t, p, command(t, "dev"))
	process, err := os.FindProcess(first)
	testkit.Must(t, errors.Join(err, process.Kill()))
	if _, err := stream.Read(make([]byte, 1)); err == nil {
		t.Fatal("the stream outlived its worker")
	}
	testkit.Eventually(t, "the worker to leave the pool", func() bool { return !p.has("dev") })
	if _, second := open(t, p, command(t, "dev")); second == first {
		t.Error("the dead worker answered")
	}
}

func TestWorkerExitsOnlyWhenIdle(t *testing.T) {
	p, c := newPool(t, 0), command(t, "dev")
	c.Idle = time.Millisecond
	stream, _ := open(t, p, c)
	time.Sleep(50 * time.Millisecond)
	if !p.has("dev") {
		t.Fatal("a worker with an open stream was stopped")
	}
	testkit.Must(t, stream.Close())
	p.running.Wait()
}

func TestLimitStopsTheLongestIdleWorkerAndNoBusyOne(t *testing.T) {
	p := newPool(t, 2)
	older, _ := open(t, p, command(t, "older"))
	newer, _ := open(t, p, command(t, "newer"))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := p.Open(ctx, command(t, "third")); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("beyond the limit, got %v", err)
	}
	testkit.Must(t, older.Close())
	time.Sleep(20 * time.Millisecond)
	testkit.Must(t, newer.Close())
	third, _ := open(t, p, command(t, "third"))
	if p.has("older") || !p.has("newer") {
		t.Error("the wrong worker was stopped")
	}

	open(t, p, command(t, "newer"))
	time.AfterFunc(20*time.Millisecond, func() { _ = third.Close() })
	open(t, p, command(t, "fourth"))
}

func TestStalledStreamHoldsUpNoOther(t *testing.T) {
	p := newPool(t, 0)
	stalled, _ := open(t, p, command(t, "dev"))
	testkit.Must(t, stalled.SetWriteDeadline(time.Now().Add(500*time.Millisecond)))
	if _, err := stalled.Write(make([]byte, 100<<20)); err == nil {
		t.Fatal("100 MiB that no one reads were buffered")
	}
	open(t, p, command(t, "dev"))
}
