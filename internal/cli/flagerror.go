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
		switch meant, garbled := flagMeant(cmd.Flags(), typed); {
		case garbled:
			message += "; did you mean --" + meant + ", with a space or = before any value?"
		case !redact.IsFlagName(typed):
		case meant != "":
			message = "unknown flag: " + typed + "; did you mean --" + meant + "?"
		default:
			message = "unknown flag: " + typed
		}
	}
	return usageError(cmd, errors.New(message))
}

// flagMeant finds the longest flag that starts an unknown one. If the rest is not plain words, as in -cluster or
// --Cluster:prod, the argument is garbled and must not be shown. Anything after a secret's flag may be that secret.
func flagMeant(flags *pflag.FlagSet, typed string) (meant string, garbled bool) {
	plain := strings.ToLower(strings.TrimLeft(typed, "-"))
	flags.VisitAll(func(flag *pflag.Flag) {
		if rest, starts := strings.CutPrefix(plain, flag.Name); starts {
			garbled = garbled || rest == "" || !redact.IsFlagName(typed) || cmdline.OptionOf(flag).Has(source.Secret)
			if len(flag.Name) > len(meant) {
				meant = flag.Name
			}
		}
	})
	return meant, garbled
}
