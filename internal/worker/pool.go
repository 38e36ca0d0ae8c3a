// Package worker runs copies of this program, each with its own environment. The cloud SDKs read process-wide
// variables, so only a separate process keeps one identity's variables away from another's.
//
// The parent and a worker talk through the worker's standard input and output, so no secret is in its arguments,
// and it exits when its parent does. Many streams share these two pipes. This package does not know what they carry.
package worker

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/xtaci/smux"

	"github.com/kubetoken/kubetoken/internal/host"
)

// A worker that is told to exit gets this long to end its children and its tunnel, before it is killed.
const exitGrace = 5 * time.Second

// Command says how to start a worker.
type Command struct {
	// Key identifies the worker: commands with the same key share one process.
	Key string
	// Program must call Serve when its only argument is Argument.
	Program, Dir string
	Env          host.Environment
	// Stderr may be nil.
	Stderr *os.File
	// Idle is how long the worker is kept after its last stream has closed.
	Idle time.Duration
}

// Pool starts workers on demand. The zero value is ready to use, and has no limit.
type Pool struct {
	// Limit is the most workers that run at once.
	Limit int

	mu      sync.Mutex
	workers map[string]*process
	// freed is closed, and then replaced, when a worker becomes idle or leaves the pool.
	freed   chan struct{}
	closed  bool
	running sync.WaitGroup
}

type process struct {
	key     string
	session *smux.Session
	// stop tells the process to exit.
	stop    func()
	streams int
	// idleSince and idleTimer mean something only while there is no stream.
	idleSince time.Time
	idleTimer *time.Timer
}

// Stream is one conversation with a worker. The worker is in use until the stream is closed.
type Stream struct {
	net.Conn
	release func()
	// StopWorker ends the worker with all its streams. It is for a worker that no longer answers.
	StopWorker func()
}

// Close may be called more than once.
func (s *Stream) Close() error {
	defer s.release()
	return s.Conn.Close()
}

// Open returns a new stream to the command's worker, and starts the worker if it is not running. At the limit, it
// stops the worker that has been idle longest, or waits until one is idle.
func (p *Pool) Open(ctx context.Context, command Command) (*Stream, error) {
	w, err := p.acquire(ctx, command)
	if err != nil {
		return nil, err
	}
	stream := &Stream{release: sync.OnceFunc(func() { p.release(w, command.Idle) }), StopWorker: func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.remove(w)
	}}
	conn, err := w.session.OpenStream()
	if err != nil {
		stream.StopWorker()
		return nil, err
	}
	stream.Conn = conn
	return stream, nil
}

func (p *Pool) acquire(ctx context.Context, command Command) (*process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers == nil {
		p.workers, p.freed = map[string]*process{}, make(chan struct{})
	}
	for p.workers[command.Key] == nil {
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case p.closed:
			return nil, errors.New("kubetoken is shutting down")
		case p.Limit == 0 || len(p.workers) < p.Limit || p.removeLongestIdle():
			if err := p.start(command); err != nil {
				return nil, err
			}
		default:
			freed := p.freed
			p.mu.Unlock()
			select {
			case <-freed:
			case <-ctx.Done():
			}
			p.mu.Lock()
		}
	}
	w := p.workers[command.Key]
	w.streams++
	return w, nil
}

func (p *Pool) release(w *process, idle time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.streams--; w.streams == 0 {
		w.idleSince = time.Now()
		w.idleTimer.Reset(idle)
		p.announce()
	}
}

func (p *Pool) start(command Command) error {
	ctx, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, command.Program, Argument)
	cmd.Env, cmd.Dir, cmd.WaitDelay = command.Env.List(), command.Dir, exitGrace
	if command.Stderr != nil {
		cmd.Stderr = command.Stderr
	}
	hideWindow(cmd)
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	err := errors.Join(inputErr, outputErr)
	if err == nil {
		cmd.Cancel = input.Close
		err = cmd.Start()
	}
	if err != nil {
		stop()
		return err
	}
	w := &process{key: command.Key, session: newSession(smux.Client, output, input), stop: stop}
	w.idleTimer = time.AfterFunc(command.Idle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if w.streams == 0 {
			p.remove(w)
		}
	})
	p.workers[w.key] = w
	p.running.Go(func() {
		_ = cmd.Wait()
		p.mu.Lock()
		p.remove(w)
		p.mu.Unlock()
		_ = w.session.Close()
	})
	return nil
}

func (p *Pool) removeLongestIdle() bool {
	var oldest *process
	for _, w := range p.workers {
		if w.streams == 0 && (oldest == nil || w.idleSince.Before(oldest.idleSince)) {
			oldest = w
		}
	}
	if oldest != nil {
		p.remove(oldest)
	}
	return oldest != nil
}

// remove tells the worker to exit. The next Open starts a new one.
func (p *Pool) remove(w *process) {
	if p.workers[w.key] == w {
		delete(p.workers, w.key)
		w.idleTimer.Stop()
		w.stop()
		p.announce()
	}
}

func (p *Pool) announce() {
	close(p.freed)
	p.freed = make(chan struct{})
}

// Close returns once every worker has exited.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for _, w := range p.workers {
		p.remove(w)
	}
	p.mu.Unlock()
	p.running.Wait()
}

func newSession(
	side func(io.ReadWriteCloser, *smux.Config) (*smux.Session, error), in io.Reader, out io.WriteCloser,
) *smux.Session {
	config := smux.DefaultConfig()
	// Version 2 has a window for each stream, so a stalled watch holds up no other stream. A pipe needs no keep-alive.
	config.Version, config.KeepAliveDisabled = 2, true
	config.MaxStreamBuffer, config.MaxReceiveBuffer = 256<<10, 64<<20
	// Only an invalid configuration fails.
	session, _ := side(struct {
		io.Reader
		io.WriteCloser
	}{in, out}, config)
	return session
}
