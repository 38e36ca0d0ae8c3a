package cli

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/fix"
)

func newDoctorCommand() *cobra.Command {
	var request doctor.Request
	var output string
	cmd := &cobra.Command{
		Use:   "doctor [DIR]",
		Short: "Explain why a Terraform folder cannot reach its cluster, and fix it",
		Long: `doctor reads the Terraform or OpenTofu configuration in DIR (default: here) and its
modules, and checks the kubernetes, helm, kubectl and flux providers. It also shows
kubetoken's recent failures, which Terraform and Argo CD hide, and the state of the
cache and the broker. It runs nothing, and without --fix it changes nothing.

Run it where Terraform runs: PATH and the KUBE_* variables count.
It exits with 1 if the configuration has a fault.`,
		Example: `  kubetoken doctor
  kubetoken doctor --fix
  kubetoken doctor --recursive envs -o json`,
		Args: atMost(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Dir = append(args, ".")[0]; !cmd.Flags().Changed("cure") {
				request.Method = ""
			}
			if request.Machine, err = doctor.ThisMachine(flagsOf(cmd.Root())); err != nil {
				return err
			}
			report, err := doctor.Run(cmd.Context(), request)
			if err != nil {
				return err
			}
			return printReport(cmd.OutOrStdout(), report, output)
		},
	}
	cmd.Flags().BoolVar(&request.Fix, "fix", false, "apply the fixes that need no manual step, and show the diff")
	choiceFlag(cmd, &request.Method, "cure", "",
		"how to fix a host that is unknown during a plan; broker only prints its block",
		fix.Provider, fix.Broker)
	cmd.Flags().BoolVar(&request.Recursive, "recursive", false, "examine each root module beneath DIR")
	choiceFlag(cmd, &output, "output", "o", "what to print", "text", "json")
	return cmd
}

func flagsOf(root *cobra.Command) func(command string) []source.Option {
	return func(command string) (options []source.Option) {
		for _, cmd := range root.Commands() {
			if cmd.Name() == command {
				options = []source.Option{{Name: "help", Short: "h", Type: source.Bool}}
				cmd.Flags().VisitAll(func(flag *pflag.Flag) { options = append(options, cmdline.OptionOf(flag)) })
			}
		}
		return options
	}
}

func printReport(out io.Writer, report doctor.Report, format string) (err error) {
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		_, err = io.WriteString(out, report.Text())
	}
	switch {
	case err != nil:
		return err
	case report.Err() != nil:
		return report.Err()
	case len(report.Findings) > 0:
		return errReported
	}
	return nil
}
