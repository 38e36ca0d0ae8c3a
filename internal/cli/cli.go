// Package cli is kubetoken's command line. It knows no source by name.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/compat"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/worker"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	sourcesGroup = "sources"
	toolsGroup   = "tools"
)

// errReported ends a command with exit code 1 when its output has already given the cause.
var errReported = errors.New("already reported")

// Main runs one command and returns its exit code.
func Main(args []string) int {
	// Explorer-launch detection scans every process on Windows, at each start.
	cobra.MousetrapHelpText = ""
	if worker.IsWorker(args) {
		return int(credential.KindOf(auth.ServeWorker(context.Background())))
	}
	host.EndChildrenOnSignal(true)
	defer auth.CloseTunnels()
	cmd, err := execute(args)
	if err != nil && !errors.Is(err, errReported) {
		if reportThroughBroker(cmd, args, err) {
			return 0
		}
		report(cmd, err)
	}
	return int(credential.KindOf(err))
}

func execute(args []string) (*cobra.Command, error) {
	translation, err := translatePeer(args)
	switch {
	case slices.ContainsFunc(args, func(arg string) bool { return len(arg) > longestArgument }):
		cmd, _, _ := rootFor(args).Find(args)
		return cmd, usageError(cmd, fmt.Errorf("an argument is longer than the limit of %d KiB", longestArgument>>10))
	case err == nil:
		return rootFor(translation.Args).Commands()[0], runAsPeer(context.Background(), translation)
	case !errors.Is(err, compat.ErrNotPeer):
		return NewRoot(), err
	}
	root := rootFor(args)
	cmd, args, err := tidyArguments(root, args)
	if err != nil {
		return cmd, err
	}
	root.SetArgs(args)
	return root.ExecuteC()
}

// NewRoot returns the whole tree of commands.
func NewRoot() *cobra.Command { return rootFor(nil) }

// rootFor gives a plugin call its own command alone. The others have hundreds
// of flags between them, which every kubectl command would wait for.
func rootFor(args []string) *cobra.Command {
	root := group(&cobra.Command{
		Use:   "kubetoken",
		Short: "A fresh Kubernetes credential for Terraform, kubectl, Helm and Argo CD",
		Long: `kubetoken is a Kubernetes exec plugin and token broker. It mints a credential at
the moment of use, so that none goes stale in a plan, a state file or a kubeconfig.`,
		Example: `  kubetoken eks --cluster prod                             # print an ExecCredential
  kubetoken kubeconfig eks --cluster prod --merge ~/.kube/config
  kubetoken doctor                                         # explain a failing Terraform folder`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	})
	root.SetFlagErrorFunc(flagError)
	root.AddGroup(&cobra.Group{ID: sourcesGroup, Title: "Sources:"}, &cobra.Group{ID: toolsGroup, Title: "Tools:"})
	root.SetHelpCommandGroupID(toolsGroup)
	root.CompletionOptions.DisableDefaultCmd = true
	if len(args) > 0 {
		if definition, ok := source.Lookup(args[0]); ok {
			root.AddCommand(newPluginCommand(definition))
			return root
		}
	}
	for _, definition := range source.All() {
		root.AddCommand(newPluginCommand(definition))
	}
	for _, tool := range []*cobra.Command{
		newKubeconfigCommand(),
		newRunCommand(),
		newListCommand(),
		newWhoamiCommand(),
		newWaitCommand(),
		newBrokerCommand(),
		newDoctorCommand(),
		newConvertCommand(),
		newCacheCommand(),
		newCompletionCommand(),
		newVersionCommand(),
	} {
		tool.GroupID = toolsGroup
		root.AddCommand(tool)
	}
	return root
}

// group makes a missing or unknown subcommand a usage error. Cobra's default is
// help and exit 0, which a client would try to read as a credential.
func group(cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.ArbitraryArgs
	cmd.FParseErrWhitelist.UnknownFlags = true
	cmd.RunE = unknownCommand
	return cmd
}

func unknownCommand(cmd *cobra.Command, args []string) error {
	if !cmd.HasParent() && len(args) == 0 {
		cmd.SetOut(cmd.ErrOrStderr())
		return &credential.Error{Kind: credential.Usage, Err: cmp.Or(cmd.Help(), errReported)}
	}
	for distance := 1; len(args) > 0 && distance <= 2; distance++ {
		cmd.SuggestionsMinimumDistance = distance
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return usageError(cmd, fmt.Errorf("unknown command %q; did you mean %q?", args[0], near[0]))
		}
	}
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	return usageError(cmd, fmt.Errorf("expected one of these commands: %s", strings.Join(names, ", ")))
}

func usageError(cmd *cobra.Command, err error) error {
	return credential.Errorf(credential.Usage, "%w", err).WithHint("see `%s --help`", cmd.CommandPath())
}

// atMost does not quote a stray argument, which may be a secret that lost its flag.
func atMost(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n {
			return usageError(cmd,
				fmt.Errorf("%d unexpected argument(s); is a flag's name missing, or an = after a true/false flag?",
					len(args)-n))
		}
		return nil
	}
}

func report(cmd *cobra.Command, err error) {
	fmt.Fprintln(os.Stderr, "kubetoken:", redact.String(err.Error()))
	if hint := credential.HintOf(err); hint != "" {
		fmt.Fprintln(os.Stderr, "kubetoken: hint:", redact.String(hint))
	}
	fromClient := cmd.GroupID == sourcesGroup || os.Getenv(source.ExecInfoVariable) != ""
	if home, homeErr := host.Home(); homeErr == nil && fromClient && failure.IsHidden() {
		failure.Log(home, cmd.CommandPath(), err)
	}
}
