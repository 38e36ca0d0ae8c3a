package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
)

func newBrokerCommand() *cobra.Command {
	cmd := group(&cobra.Command{
		Use:   "broker",
		Short: "Manage the broker, a background proxy at a fixed local address",
		Long: `The broker gives a client an address that is known before the cluster exists. A call
with --broker starts the broker, and it exits when it is idle. For Terraform, run
"init" first.`,
	})
	cmd.AddCommand(
		&cobra.Command{
			Use: "init", Short: "Create the broker's CA file unless it exists, and print its path", Args: atMost(0),
			RunE: inHome(initBroker),
		},
		newBrokerStatusCommand(),
		newBrokerStopCommand(),
		newServeCommand(),
	)
	return cmd
}

// inHome adapts a short command that needs the broker's folder.
func inHome(run func(ctx context.Context, home string, out io.Writer) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		home, err := broker.Home()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), request.DefaultTimeout)
		defer cancel()
		return run(ctx, home, cmd.OutOrStdout())
	}
}

func initBroker(ctx context.Context, home string, out io.Writer) error {
	if err := broker.Init(ctx, home); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, broker.CAPath(home))
	return err
}

func newBrokerStopCommand() *cobra.Command {
	var now bool
	cmd := &cobra.Command{Use: "stop", Short: "Stop this user's brokers once their clients finish", Args: atMost(0)}
	cmd.RunE = inHome(func(ctx context.Context, home string, out io.Writer) error {
		stopped, err := broker.Stop(ctx, home, now)
		for _, instance := range stopped {
			if instance.Stopping {
				fmt.Fprintf(out, "the broker at %s has clients, and is stopped once they finish; --now does not wait\n",
					instance.Addr)
			} else {
				fmt.Fprintf(out, "stopped the broker at %s\n", instance.Addr)
			}
		}
		if len(stopped) == 0 && err == nil {
			fmt.Fprintln(out, "no broker is running")
		}
		return err
	})
	cmd.Flags().BoolVar(&now, "now", false, "do not wait for clients, whose requests then fail")
	return cmd
}

func newBrokerStatusCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{Use: "status", Short: "Show this user's brokers and what they serve", Args: atMost(0)}
	cmd.RunE = inHome(func(ctx context.Context, home string, out io.Writer) error {
		status, err := broker.Inspect(ctx, home)
		if err != nil {
			return err
		}
		if output == "json" {
			return json.NewEncoder(out).Encode(status)
		}
		if !status.Running {
			fmt.Fprintln(out, "no broker is running; a call with --broker starts one")
		}
		for _, b := range status.Brokers {
			fmt.Fprintf(out, "running at %s since %s (pid %d, version %s)\n  open requests: %d\n  clusters: %s\n",
				b.Addr, b.Started.Format(time.RFC3339), b.PID, b.Version, b.OpenRequests,
				redact.String(strings.Join(b.Clusters, ", ")))
			if b.Stopping {
				fmt.Fprintln(out, "  it stops once its clients finish")
			}
		}
		return nil
	})
	choiceFlag(cmd, &output, "output", "o", "what to print", "text", "json")
	return cmd
}

func newServeCommand() *cobra.Command {
	config := broker.Config{Version: version()}
	var report bool
	cmd := &cobra.Command{Use: "serve", Short: "Run the broker in the foreground", Args: atMost(0)}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ready := func() { fmt.Fprintln(cmd.ErrOrStderr(), "kubetoken: the broker listens on", config.Addr) }
		if report {
			ready = func() {
				broker.Report(cmd.OutOrStdout(), nil)
				report = false
			}
		}
		err := serve(cmd, &config, ready)
		if report {
			// The launcher reports and logs it.
			broker.Report(cmd.OutOrStdout(), err)
			return errReported
		}
		return err
	}
	flags := cmd.Flags()
	cmdline.Declare(flags, request.SharedOptions("broker-addr"))
	flags.DurationVar(&config.IdleTimeout, "idle-timeout", 0,
		"exit after this long with no valid ticket and no open request (default: never)")
	flags.DurationVar(&config.TicketLife, "ticket-lifetime", broker.DefaultTicketLife, "how long a ticket lasts")
	flags.BoolVar(&report, broker.ReportFlag, false, "")
	flags.Lookup(broker.ReportFlag).Hidden = true
	return cmd
}

func serve(cmd *cobra.Command, config *broker.Config, ready func()) (err error) {
	config.Addr = cmd.Flags().Lookup("broker-addr").Value.String()
	if !cmd.Flags().Changed("broker-addr") {
		config.Addr = cmp.Or(source.Variable(request.VariableFor("broker-addr")).Value, config.Addr)
	}
	if config.TicketLife < time.Second || config.TicketLife > time.Hour || config.IdleTimeout < 0 {
		return usageError(cmd,
			errors.New("--ticket-lifetime must be from 1s to 1h, and --idle-timeout must not be negative"))
	}
	if config.Addr, err = request.ParseBrokerAddr(config.Addr); err != nil {
		return err
	}
	if config.Home, err = broker.Home(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return broker.Serve(ctx, *config, ready)
}
