package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/compat/convert"
	"github.com/kubetoken/kubetoken/internal/fleet"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
)

type convertCommand struct {
	kubeconfig string
	write      bool
}

func newConvertCommand() *cobra.Command {
	c := &convertCommand{}
	cmd := &cobra.Command{
		Use:   "convert",
		Short: "Move a kubeconfig's users from other plugins to kubetoken",
		Long: `Change each user entry in a kubeconfig that runs aws, aws-iam-authenticator, kubelogin,
gardenlogin or gke-gcloud-auth-plugin, so that it runs kubetoken with the same identity.
Without --write, only show the changes, with secrets masked.`,
		Example: `  kubetoken convert            # show the changes
  kubetoken convert --write    # make them, and keep a backup`,
		Args: atMost(0), ValidArgsFunction: cobra.NoFileCompletions, RunE: c.run,
	}
	cmd.Flags().StringVar(&c.kubeconfig, "kubeconfig", "",
		"the `file` to convert (default: each file in KUBECONFIG, else ~/.kube/config)")
	cmd.Flags().BoolVar(&c.write, "write", false, "apply the changes, and keep the old file as FILE.kubetoken-backup")
	return cmd
}

func (c *convertCommand) run(cmd *cobra.Command, _ []string) error {
	paths, err := convert.Paths(c.kubeconfig)
	if err != nil {
		return err
	}
	converter := convert.Converter{Command: fleet.Command(), Getenv: os.Getenv, Check: checkNativeArguments}
	// Every file is read before any is written, so that a broken one stops the whole run.
	results := make([]convert.Result, len(paths))
	for i, path := range paths {
		if results[i], err = converter.Preview(path); err != nil {
			return err
		}
	}

	out, moved := cmd.OutOrStdout(), 0
	for i, path := range paths {
		result, backup := results[i], ""
		if c.write && len(result.Moved) > 0 {
			if result, backup, err = converter.Apply(cmd.Context(), path); err != nil {
				return err
			}
		}
		fmt.Fprint(out, result.Diff(path), result.Notes(path))
		if backup != "" {
			fmt.Fprintf(out, "Converted %d user(s) in %s; the old file is %s\n", len(result.Moved), path, backup)
		}
		moved += len(result.Moved)
	}
	switch {
	case moved == 0:
		_, err = fmt.Fprintf(out, "Nothing to convert in %s\n", strings.Join(paths, ", "))
	case !c.write:
		_, err = fmt.Fprintf(out, "Nothing was changed; --write converts %d user(s) and keeps a backup\n", moved)
	}
	return err
}

// checkNativeArguments keeps convert from writing an entry that kubetoken's own command line would refuse.
func checkNativeArguments(args []string, partial bool) error {
	definition, ok := source.Lookup(args[0])
	if !ok {
		return errors.New("this build has no such source")
	}
	cmd := newPluginCommand(definition)
	_, args, err := tidyArguments(cmd, args[1:])
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(args); err != nil {
		return flagError(cmd, err)
	}
	r, err := request.New(definition, cmdline.Values(cmd.Flags()), host.ProcessEnvironment())
	if err == nil && !partial {
		_, err = auth.Open(context.Background(), r)
	}
	return err
}
