package worker

import (
	"context"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/xtaci/smux"
)

// Argument is a worker's only argument.
const Argument = "__worker"

// IsWorker reports whether a program with these arguments was started by a Pool.
func IsWorker(args []string) bool { return len(args) == 1 && args[0] == Argument }

// Serve calls handle for each stream that the parent opens. When the parent closes the pipes or exits, or a signal
// asks this process to end, Serve cancels the handlers' context and waits for them.
func Serve(ctx context.Context, handle func(context.Context, net.Conn)) (err error) {
	session := newSession(smux.Server, os.Stdin, os.Stdout)
	// No library or child process may read from the pipes, or print to them.
	if os.Stdin, err = os.Open(os.DevNull); err != nil {
		return err
	}
	os.Stdout = os.Stderr
	// Ctrl-C reaches the whole process group, and Terraform still needs the cluster while it stops. A write to a
	// parent that has died must not end this process before it has ended its children.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGPIPE)
	ctx, cancel := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	context.AfterFunc(ctx, func() { _ = session.Close() })

	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer cancel()
	for {
		stream, closed := session.AcceptStream()
		if closed != nil {
			return nil
		}
		handlers.Go(func() {
			defer stream.Close()
			handle(ctx, stream)
		})
	}
}
