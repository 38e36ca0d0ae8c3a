package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
)

const (
	defaultWait = 10 * time.Minute
	// A long wait repeats its state this often, so that CI does not take it for hung.
	remindEvery = 30 * time.Second
)

func newWaitCommand() *cobra.Command {
	wait := group(&cobra.Command{
		Use:   "wait SOURCE",
		Short: "Wait until a cluster exists, answers and accepts this identity",
		Long: `Wait until a cluster exists, answers and accepts this identity, with progress on
stderr. At the timeout, the error names the step that did not succeed.`,
		Example: "  kubetoken wait eks --cluster prod --timeout 20m",
	})
	for _, definition := range source.All() {
		c := newSourceCommand(definition, defaultWait, "broker", "broker-addr", "if-missing")
		c.Long = wait.Long
		wait.AddCommand(c.onRun(runWait))
	}
	return wait
}

func runWait(cmd *cobra.Command, r request.Request) error {
	c, err := auth.Open(cmd.Context(), r)
	if err != nil {
		return err
	}
	if r.Broker {
		home, err := broker.Home()
		if err == nil {
			err = broker.CheckPort(cmd.Context(), home, r.BrokerAddr)
		}
		if err != nil {
			return err
		}
	}
	var shown string
	var shownAt time.Time
	started, progress := time.Now(), cmd.ErrOrStderr()
	err = c.Wait(cmd.Context(), func(stage auth.Stage, failure error) {
		line := redact.String(fmt.Sprintf("waiting for %s: %s", stage, failure))
		if line != shown || time.Since(shownAt) > remindEvery {
			fmt.Fprintf(progress, "kubetoken: [%s] %s\n", time.Since(started).Round(time.Second), line)
			shown, shownAt = line, time.Now()
		}
	})
	if err == nil {
		fmt.Fprintf(progress, "kubetoken: %s is ready\n", redact.String(c.Label()))
	}
	return err
}
