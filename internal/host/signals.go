package host

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

var signalsEndChildren atomic.Bool

// EndChildrenOnSignal makes each Command hold signals while it runs, so that a signal to this process also stops the
// child. It is off by default, and must be off while the program handles those signals itself.
func EndChildrenOnSignal(on bool) { signalsEndChildren.Store(on) }

// HoldSignals delays SIGINT, SIGTERM, SIGHUP and SIGQUIT until work has cleaned up. A signal cancels the context,
// and release then delivers the signal again, so that the process ends with the usual exit status.
func HoldSignals(parent context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(parent)
	arrived := make(chan os.Signal, 1)
	for _, ending := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(ending) {
			signal.Notify(arrived, ending)
		}
	}
	held := make(chan os.Signal)
	go func() {
		first := <-arrived
		cancel()
		held <- first
	}()
	return ctx, func() {
		signal.Stop(arrived)
		close(arrived)
		if first := <-held; first != nil {
			EndBy(first)
		}
	}
}
