package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/worker"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Protocol is the version of all that passes between kubetoken's processes: to a worker, and to the broker.
// Raise it with any change of meaning, because a broker can outlive an upgrade.
const Protocol = 2

const (
	// A worker keeps the deadline itself, and gets this long after it to say what it was waiting for.
	answerGrace = 5 * time.Second
	workerIdle  = 30 * time.Second
)

// Worker says how to run the worker process for a request.
type Worker struct {
	Pool *worker.Pool
	// Program calls ServeWorker. It defaults to this program, and Dir to this process's folder.
	Program, Dir string
	// Stderr, if set, gets the worker's debug log.
	Stderr *os.File
}

// envelope is the first message on a stream to a worker.
type envelope struct {
	Protocol int
	Request  json.RawMessage
	Dir      []byte
	Question question
	Timeout  time.Duration
	// Terminal allows the worker to send prompts.
	Terminal bool
}

// reply is a message from a worker: a Tell, an Ask that the parent answers with one string, or else the last one.
type reply struct {
	Tell, Ask *string
	Answer    answer
	Failure   *failure.JSON
}

// remote is a source that runs in a worker.
type remote struct {
	request request.Request
	Worker
}

func (r remote) ask(ctx context.Context, q question) (answer, error) {
	last, err := r.exchange(ctx, q)
	switch {
	case err == nil:
		redact.Add(last.Answer.Credential.Token)
		return last.Answer, last.Failure.Err()
	case ctx.Err() != nil:
		err = timedOut(ctx)
	default:
		err = credential.Errorf(credential.Unavailable, "kubetoken's worker process failed: %w", err).
			WithHint("try again; --debug shows the worker's log")
	}
	return answer{}, fmt.Errorf("%s: %w", r.request.Label(), err)
}

// open returns a stream on which the question has been sent.
func (r remote) open(ctx context.Context, q question) (*worker.Stream, error) {
	encoded, err := json.Marshal(r.request)
	if err == nil && r.Program == "" {
		r.Program, err = os.Executable()
	}
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(fmt.Appendf(encoded[:len(encoded):len(encoded)], "%q %q", r.Program, r.Dir))
	command := worker.Command{
		Key: string(key[:]), Program: r.Program, Dir: r.Dir, Env: r.request.Env(), Stderr: r.Stderr, Idle: workerIdle,
	}
	if q.Kind == askConnection {
		command.Key, command.Idle = cmp.Or(r.tunnelKey(q), command.Key), tunnelIdle
	}
	stream, err := r.Pool.Open(ctx, command)
	if err != nil {
		return nil, err
	}
	// The whole timeout reads better in a message than a remainder that is a few milliseconds shorter.
	timeout := callctx.Timeout(ctx)
	if left := callctx.Remaining(ctx, timeout); left < timeout-time.Second {
		timeout = left
	}
	_ = stream.SetWriteDeadline(time.Now().Add(timeout + answerGrace))
	err = json.NewEncoder(stream).Encode(envelope{
		Protocol: Protocol, Request: encoded, Dir: []byte(r.Dir), Question: q, Timeout: timeout,
		Terminal: credential.TerminalFrom(ctx) != nil,
	})
	if err != nil {
		stream.StopWorker()
		return nil, errors.Join(err, stream.Close())
	}
	return stream, stream.SetWriteDeadline(time.Time{})
}

func (r remote) exchange(ctx context.Context, q question) (reply, error) {
	stream, err := r.open(ctx, q)
	if err != nil {
		return reply{}, err
	}
	defer stream.Close()
	defer interruptWhenDone(ctx, stream)()
	terminal, replies := credential.TerminalFrom(ctx), json.NewDecoder(stream)
	for {
		var next reply
		if err := replies.Decode(&next); err != nil {
			if !errors.Is(context.Cause(ctx), context.Canceled) {
				stream.StopWorker()
			}
			return reply{}, err
		}
		switch {
		case next.Tell != nil:
			terminal.Tell(*next.Tell)
		case next.Ask != nil:
			// The worker reports an empty line as "no answer".
			line, _ := terminal.Ask(ctx, *next.Ask)
			if err := json.NewEncoder(stream).Encode(line); err != nil {
				return reply{}, err
			}
		default:
			return next, nil
		}
	}
}

// interruptWhenDone ends a wait for the worker's reply when ctx ends. Closing the stream cancels the worker's work.
func interruptWhenDone(ctx context.Context, stream net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			_ = stream.SetReadDeadline(time.Now().Add(answerGrace))
		} else {
			_ = stream.Close()
		}
	})
}

// ServeWorker answers the parent's questions until the parent exits or stops this worker.
func ServeWorker(ctx context.Context) error {
	// Under --no-cache, the questions of one command at a terminal share one login.
	interactive := callctx.WithMemory(ctx)
	var held heldTunnel
	defer held.close()
	return worker.Serve(ctx, func(life context.Context, stream net.Conn) {
		var a answer
		messages := json.NewDecoder(stream)
		e, r, err := readEnvelope(messages)
		if err == nil && e.Question.Kind == askConnection {
			held.serve(life, r, e, io.MultiReader(messages.Buffered(), stream), stream)
			return
		} else if err == nil {
			a, err = answerParent(life, interactive, r, e, messages, stream)
		}
		_ = json.NewEncoder(stream).Encode(reply{Answer: a, Failure: failure.Encode(err)})
	})
}

func readEnvelope(messages *json.Decoder) (e envelope, r request.Request, _ error) {
	if messages.Decode(&e) != nil || e.Protocol != Protocol {
		return e, r, credential.Errorf(failure.BrokerDown, "kubetoken was replaced by another version while it ran").
			WithHint("run `kubetoken broker stop`, and try again")
	}
	if err := json.Unmarshal(e.Request, &r); err != nil {
		return e, r, err
	}
	// A CI job may have deleted its folder, and the next job made it anew, since this worker started.
	if len(e.Dir) > 0 {
		_ = os.Chdir(string(e.Dir))
	}
	return e, r, nil
}

func answerParent(
	life, interactive context.Context, r request.Request, e envelope, messages *json.Decoder, stream net.Conn,
) (answer, error) {
	parent := life
	if e.Terminal {
		parent = interactive
	}
	ctx, cancel := callctx.WithTimeout(parent, e.Timeout)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	lines := make(chan string, 1)
	go func() {
		defer cancel()
		for line := ""; messages.Decode(&line) == nil; {
			lines <- line
		}
	}()
	if e.Terminal {
		ctx = credential.WithTerminal(ctx, patientTerminal{parentTerminal{stream, lines}, ctx, new(atomic.Bool)})
	}
	return askAnew(ctx, r, e.Question)
}

// parentTerminal prompts through the worker's parent.
type parentTerminal struct {
	stream net.Conn
	lines  <-chan string
}

func (t parentTerminal) Tell(message string) {
	_ = json.NewEncoder(t.stream).Encode(reply{Tell: &message})
}

func (t parentTerminal) Ask(ctx context.Context, prompt string) (string, error) {
	_ = json.NewEncoder(t.stream).Encode(reply{Ask: &prompt})
	return awaitLine(ctx, t.lines)
}
