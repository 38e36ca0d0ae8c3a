package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
)

// flagError rewords the parser's errors, which quote what was typed.
func flagError(cmd *cobra.Command, err error) error {
	message := "an argument starts with a dash but is not a flag"
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		option := cmdline.OptionOf(invalid.GetFlag())
		message = fmt.Sprintf("--%s must be %s", option.Name, option.Type.Describe())
		if strings.HasPrefix(invalid.GetValue(), " ") {
			message += "; if the flag and its value are one argument, split it"
		}
	} else if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		message = "flag needs an argument: --" + bare.GetFlag().Name
	} else if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		typed := "--" + unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" {
			typed = "-" + letters
		}
		if meant := flagMeant(cmd.Flags(), typed); meant != "" {
			message += "; did you mean --" + meant + ", with a space or = before any value?"
		} else if redact.IsFlagName(typed) {
			message = "unknown flag: " + typed
		}
	}
	return usageError(cmd, errors.New(message))
}

// flagMeant finds the longest flag that starts a garbled argument, such as -cluster,
// --Cluster:prod or --client-secretX.
func flagMeant(flags *pflag.FlagSet, typed string) (meant string) {
	plain := strings.ToLower(strings.TrimLeft(typed, "-"))
	flags.VisitAll(func(flag *pflag.Flag) {
		rest, starts := strings.CutPrefix(plain, flag.Name)
		// A longer name of plain words is a different flag. But after a flag that takes a secret, the rest may be that
		// secret.
		garbled := rest == "" || !redact.IsFlagName(typed) || cmdline.OptionOf(flag).Has(source.Secret)
		if starts && garbled && len(flag.Name) > len(meant) {
			meant = flag.Name
		}
	})
	return meant
}
