package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/run"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func newRunCommand() *cobra.Command {
	parent := group(&cobra.Command{
		Use:   "run SOURCE",
		Short: "Run one command, or a shell, with access to a cluster",
		Long: `Check the cluster, then run the command after --. KUBECONFIG and KUBE_CONFIG_PATH are
set to a kubeconfig for a local proxy, which renews the credential while the command
runs. With no command, open a shell. The exit code is the command's.`,
		Example: `  kubetoken run eks --cluster prod -- helm upgrade --install app ./chart
  kubetoken run eks --cluster prod --no-check -- terraform apply`,
	})
	for _, definition := range source.All() {
		cmd := newSourceCommand(definition, request.DefaultTimeout, "if-missing")
		noCheck := cmd.Flags().Bool("no-check", false,
			"do not check the cluster first; use this if the command creates the cluster")
		cmd.Use, cmd.Long, cmd.Args = definition.Name+" [flags] [-- COMMAND...]", parent.Long, onlyAfterDashes
		// A flag of the command, such as -A, is unknown to kubetoken if -- is missing.
		cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
			return cmp.Or(onlyAfterDashes(cmd, cmd.Flags().Args()), flagError(cmd, err))
		})
		parent.AddCommand(cmd.onRun(func(cmd *cobra.Command, r request.Request) error {
			command := cmd.Flags().Args()
			if len(command) == 0 {
				command = []string{run.Shell()}
				fmt.Fprintf(cmd.ErrOrStderr(), "kubetoken: opening a shell for %s; leave it with exit\n",
					redact.String(r.Label()))
			}
			code, err := run.Command(cmd.Context(), run.Options{
				Request: r, Command: command, NoCheck: *noCheck,
			})
			if code != 0 {
				return &credential.Error{Kind: credential.Kind(code), Err: errReported}
			}
			return err
		}))
	}
	return parent
}

func onlyAfterDashes(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
		return usageError(cmd, errors.New("put -- between kubetoken's flags and the command"))
	}
	return nil
}
