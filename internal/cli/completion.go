package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/source"
)

func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a shell completion script",
		Example: `  source <(kubetoken completion bash)
  kubetoken completion zsh > "${fpath[1]}/_kubetoken"
  kubetoken completion fish > ~/.config/fish/completions/kubetoken.fish`,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		RunE: func(cmd *cobra.Command, args []string) error {
			root, out := cmd.Root(), cmd.OutOrStdout()
			switch strings.Join(args, " ") {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return usageError(cmd, errors.New("name one shell: bash, zsh, fish or powershell"))
		},
	}
}

// complete offers an option's values. In a comma-separated list, it completes the last item.
func (c sourceCommand) complete(option source.Option) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		var earlier string
		if option.Type == source.CommaList {
			earlier = typed[:strings.LastIndexByte(typed, ',')+1]
		}
		values := option.Type.Choices()
		if r, err := c.request(); values == nil && err == nil {
			values = r.Bind().Complete[option.Name]()
		}
		for _, value := range values {
			if strings.HasPrefix(earlier+value, typed) {
				offers = append(offers, earlier+value)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// choiceFlag declares a flag with a fixed set of values, in any letter case. The first value is the default.
func choiceFlag(cmd *cobra.Command, value *string, name, shorthand, usage string, allowed ...string) {
	cmd.Flags().VarP(cmdline.Choice(value, source.Type(strings.Join(allowed, "|"))), name, shorthand, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}
