package testkit

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
)

// Session is a running command.
type Session struct {
	sandbox        *Sandbox
	cmd            *exec.Cmd
	keyboard       *os.File
	stdout, stderr Buffer
}

// StartInTerminal starts a Command as a person at a terminal would.
func (s *Sandbox) StartInTerminal(name string, args ...string) *Session {
	s.t.Helper()
	keyboard, tty, err := pty.Open()
	Must(s.t, err)
	defer tty.Close()
	s.t.Cleanup(func() { _ = keyboard.Close() })
	cmd := s.Command(name, args...)
	cmd.Stdin = tty
	session := s.start(cmd)
	session.keyboard = keyboard
	return session
}

// Start starts a Command with no input.
func (s *Sandbox) Start(name string, args ...string) *Session {
	s.t.Helper()
	return s.start(s.Command(name, args...))
}

func (s *Sandbox) start(cmd *exec.Cmd) *Session {
	s.t.Helper()
	session := &Session{sandbox: s, cmd: cmd}
	cmd.Stdout, cmd.Stderr = &session.stdout, &session.stderr
	Must(s.t, cmd.Start())
	return session
}

// PID returns the process's id.
func (s *Session) PID() int { return s.cmd.Process.Pid }

// Stdout returns what has been printed there so far.
func (s *Session) Stdout() string { return s.stdout.String() }

// Stderr returns what has been printed there so far.
func (s *Session) Stderr() string { return s.stderr.String() }

// Expect waits until stderr holds text.
func (s *Session) Expect(text string) {
	s.sandbox.t.Helper()
	Eventually(s.sandbox.t, "the prompt "+text, func() bool { return strings.Contains(s.Stderr(), text) })
}

// Type enters one line.
func (s *Session) Type(line string) {
	_, err := io.WriteString(s.keyboard, line+"\n")
	Must(s.sandbox.t, err)
}

// Wait waits for the command to end.
func (s *Session) Wait() Result {
	s.sandbox.t.Helper()
	err := s.cmd.Wait()
	return s.sandbox.result(s.cmd, err, s.stdout.String(), s.Stderr())
}

// Buffer collects output that is read while it is being written.
type Buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// Eventually polls until done is true. Its limit only catches a hang.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
