package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	stderrKept       = 16 << 10
	stderrLinesShown = 3
)

// commandRoute is a program and its arguments. One process carries one connection, on its stdin and stdout.
type commandRoute []string

func (r commandRoute) String() string { return "the command " + redact.Program(r[0]) }

func (r commandRoute) connector(Options) connector { return r }

func (commandRoute) perAddress() bool { return true }

func (r commandRoute) connect(_ context.Context, address string, _ func(error)) (session, error) {
	program, err := host.ExpandPath(r[0])
	if err == nil {
		program, err = exec.LookPath(program)
	}
	if err != nil {
		return nil, credential.Errorf(credential.Usage, "the program was not found, or is not executable").
			WithHint("install the program, or give its full path in --cluster-proxy")
	}
	name, port, _ := net.SplitHostPort(address)
	// ssh reads an IPv6 address before a port only in brackets.
	placeholders := strings.NewReplacer("%%", "%", "%h:%p", address, "%h", name, "%p", port)
	s := &commandSession{args: []string{program}}
	for _, word := range r[1:] {
		s.args = append(s.args, placeholders.Replace(word))
	}
	s.life, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// commandSession is the processes that lead to one address.
type commandSession struct {
	args []string
	life context.Context
	stop context.CancelFunc
	// running is held for reading by each process. Unlike a WaitGroup, it allows open and close to overlap.
	running sync.RWMutex
}

func (s *commandSession) open(context.Context, string) (io.ReadWriteCloser, error) {
	p := &process{ended: make(chan struct{})}
	stdin, input, inputErr := os.Pipe()
	output, stdout, outputErr := os.Pipe()
	life, stop := context.WithCancel(s.life)
	p.input, p.output, p.stop = input, output, stop
	if err := errors.Join(inputErr, outputErr); err != nil {
		_, _, _ = stdin.Close(), stdout.Close(), p.Close()
		return nil, err
	}
	go func() {
		s.running.RLock()
		defer s.running.RUnlock()
		p.err = host.RunDetached(life, s.args, stdin, stdout, &p.stderr)
		close(p.ended)
		_, _ = stdin.Close(), stdout.Close()
	}()
	return p, nil
}

func (s *commandSession) close() {
	s.stop()
	s.running.Lock()
	defer s.running.Unlock()
}

// process is one run of the command.
type process struct {
	input, output *os.File
	stderr        lastLines
	stop          func()
	answered      bool
	// err is set once ended is closed.
	err   error
	ended chan struct{}
}

func (p *process) Write(data []byte) (int, error) { return p.input.Write(data) }

func (p *process) Read(data []byte) (int, error) {
	n, err := p.output.Read(data)
	p.answered = p.answered || n > 0
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	<-p.ended
	outcome := "the command ended before the cluster answered"
	switch {
	case p.answered && p.err == nil:
		return n, io.EOF
	case p.answered:
		return n, lost(fmt.Errorf("the command ended (%w)%s", p.err, p.stderr.String()))
	case p.err != nil:
		outcome = "the command failed (" + p.err.Error() + ")"
	}
	return n, credential.Errorf(credential.Unavailable, "%s%s", outcome, p.stderr.String()).
		WithHint("run the command by hand, and make it work without a prompt")
}

func (p *process) Close() error {
	p.stop()
	return errors.Join(p.input.Close(), p.output.Close())
}

// lastLines keeps the end of a program's stderr. It is shown only with a failure: gcloud also warns when it succeeds.
type lastLines struct {
	mu   sync.Mutex
	text string
}

func (l *lastLines) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text += string(data); len(l.text) > stderrKept {
		// Only whole lines are kept, because half a secret would not be recognised.
		_, l.text, _ = strings.Cut(l.text[len(l.text)-stderrKept:], "\n")
	}
	return len(data), nil
}

// String returns a suffix for an error message, or "" if the program wrote nothing.
func (l *lastLines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := strings.TrimSpace(redact.String(l.text))
	if text == "" {
		return ""
	}
	lines := strings.Split(text, "\n")
	return "; its stderr ends with: " + redact.Excerpt(strings.Join(lines[max(len(lines)-stderrLinesShown, 0):], "\n"))
}
