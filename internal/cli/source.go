package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// sourceCommand is a command that takes a source's flags.
type sourceCommand struct {
	*cobra.Command
	definition source.Definition
	// timeout is the default of --timeout.
	timeout time.Duration
}

// newSourceCommand declares the source's flags, the flags that every such command has, and the named shared flags.
func newSourceCommand(definition source.Definition, timeout time.Duration, shared ...string) sourceCommand {
	c := sourceCommand{definition: definition, timeout: timeout, Command: &cobra.Command{
		Use: definition.Name, Short: definition.Title, Args: atMost(0), ValidArgsFunction: cobra.NoFileCompletions,
	}}
	c.Flags().SortFlags = false
	c.declare(slices.DeleteFunc(definition.Options(), isForListing))
	c.declare(request.SharedOptions(
		slices.Concat([]string{"no-cache", "timeout", "debug"}, request.RouteOptions(), shared)...))
	c.Flags().Lookup("timeout").DefValue = timeout.String()
	return c
}

// hideRouteFlags is for a command that does not connect to a source's cluster.
func (c sourceCommand) hideRouteFlags() {
	for _, name := range request.RouteOptions() {
		c.Flags().Lookup(name).Hidden = true
	}
}

func isForListing(option source.Option) bool { return option.Has(source.Listing) }

func (c sourceCommand) declare(options []source.Option) {
	cmdline.Declare(c.Flags(), options)
	offers := request.Request{Definition: c.definition}.Bind().Complete
	for _, option := range options {
		if offers[option.Name] != nil || option.Type.Choices() != nil {
			_ = c.RegisterFlagCompletionFunc(option.Name, c.complete(option))
		}
	}
}

// onRun has the command build its request from the flags and the environment, and pass it to run.
func (c sourceCommand) onRun(run func(cmd *cobra.Command, r request.Request) error) *cobra.Command {
	c.RunE = func(cmd *cobra.Command, _ []string) error {
		r, err := c.request()
		if err != nil && credential.HintOf(err) == "" {
			return usageError(cmd, err)
		} else if err != nil {
			return err
		}
		return run(cmd, r)
	}
	return c.Command
}

func (c sourceCommand) request() (request.Request, error) {
	r, err := request.New(c.definition, cmdline.Values(c.Flags()), host.ProcessEnvironment())
	return r.WithDefaultTimeout(c.timeout), err
}

// requireBroker refuses a flag that would do nothing without the broker. A variable is accepted, because it reaches
// every call of a run. So is --broker=false, with which a configuration turns the broker off.
func requireBroker(r request.Request, name, instead string) error {
	if r.Broker || r.Has("broker") || !r.Has(name) || r.Value(name) == request.SharedOptions(name)[0].Default {
		return nil
	}
	return credential.Errorf(credential.Usage, "--%s does nothing without --broker", name).
		WithHint("add --broker, or %s", instead)
}
