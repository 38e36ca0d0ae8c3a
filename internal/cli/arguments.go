package cli

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const longestArgument = 256 << 10

// tidyArguments handles the mistakes that are common in exec blocks. Terraform passes "" for an optional value, so
// empty flags and arguments are dropped. No shell expands $VARIABLE there, so such a value is refused.
func tidyArguments(root *cobra.Command, args []string) (*cobra.Command, []string, error) {
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		// Cobra would print the whole line there if it does not parse.
		root.SetErr(os.Stderr)
		os.Stderr = nil
		return root, args, nil
	}
	cmd, _, err := root.Find(args)
	if err != nil {
		return root, nil, usageError(root, err)
	}
	kept := []string{}
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			return cmd, append(kept, args[i:]...), nil
		}
		first := i
		name, value, hasValue := splitFlag(args[i])
		flag := lookupFlag(cmd.Flags(), name)
		if flag != nil && !hasValue && flag.NoOptDefVal == "" && i+1 < len(args) {
			i++
			value, hasValue = args[i], true
		}
		if args[first] == "" || (flag != nil && hasValue && value == "") {
			continue
		}
		if err := checkArgument(cmd, args[first], flag, value); err != nil {
			return cmd, nil, err
		}
		kept = append(kept, args[first:i+1]...)
	}
	return cmd, kept, nil
}

// splitFlag knows --name=value, -n=value and -nvalue.
func splitFlag(arg string) (name, value string, hasValue bool) {
	if len(arg) > 2 && arg[0] == '-' && arg[1] != '-' {
		return arg[:2], strings.TrimPrefix(arg[2:], "="), true
	}
	return strings.Cut(arg, "=")
}

func lookupFlag(flags *pflag.FlagSet, name string) *pflag.Flag {
	if long, ok := strings.CutPrefix(name, "--"); ok {
		return flags.Lookup(long)
	}
	if len(name) == 2 && name[0] == '-' {
		return flags.ShorthandLookup(name[1:])
	}
	return nil
}

// checkArgument checks arg and, if arg is a flag, the flag's value.
func checkArgument(cmd *cobra.Command, arg string, flag *pflag.Flag, value string) error {
	if first := joinedWord(cmd, arg); first != "" {
		return credential.Errorf(credential.Usage, "%s and what follows it are one argument", first).
			WithHint("split the argument: each flag and value is an item of its own")
	}
	if flag == nil {
		return nil
	}
	if isVariableReference(value) {
		return literalVariable("--"+flag.Name, value, cmdline.OptionOf(flag).Has(source.Secret))
	}
	return request.CheckValue(cmdline.OptionOf(flag), value)
}

// joinedWord returns the flag or subcommand that starts arg, if a space and more follow it there.
func joinedWord(cmd *cobra.Command, arg string) string {
	words := strings.Fields(arg)
	if len(words) < 2 {
		return ""
	}
	first := words[0]
	isCommand := slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool { return sub.Name() == first })
	// "-l azurecli" is a flag with a value that starts with a space.
	if isCommand || strings.HasPrefix(first, "--") && redact.IsFlagName(first) {
		return first
	}
	return ""
}

// literalVariable shows the value only if it cannot be a password that starts with $.
func literalVariable(place, value string, isSecret bool) *credential.Error {
	shown, name := "of a variable's name", strings.Trim(value, "${}")
	if _, isSet := os.LookupEnv(name); !isSecret || isSet || redact.SecretName(name) {
		shown = strconv.Quote(value)
	}
	return credential.Errorf(credential.Usage,
		"%s is the literal text %s: no shell expands variables in an exec plugin's arguments", place, shown).
		WithHint("leave the flag out if kubetoken reads that variable itself, or pass the value")
}

// isVariableReference matches $NAME and ${NAME}, in capitals only: a real password may start with $.
func isVariableReference(value string) bool {
	name, ok := strings.CutPrefix(value, "$")
	name = strings.TrimSuffix(strings.TrimPrefix(name, "{"), "}")
	return ok && name != "" && name[0] >= 'A' && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}
