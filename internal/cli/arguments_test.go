package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// The arguments that are written to a kubeconfig must mean the same when the plugin reads them.
func FuzzArguments(f *testing.F) {
	for _, seed := range []string{
		"--name|prod|--role|a|--role|b,c|--admin", "--name||--role=||--admin=false", "--name|--admin", "--name|${NAME}",
		"--name|$x=y|-n|z",
		"-n=|--timeout|90s|--no-cache", "--|--name|", "--name", "-n$NAME", "-na=$B", "-nx|",
	} {
		f.Add(seed)
	}
	definition := source.Definition{Name: "fake", Declare: func(set *source.OptionSet) source.Binding {
		set.String(new(string), "name", "").Short = "n"
		set.List(new([]string), "role", "")
		set.Bool(new(bool), "admin", "")
		return source.Binding{}
	}}
	register := func(args []string) ([]string, error) {
		c := newSourceCommand(definition, request.DefaultTimeout)
		cmd := c.Command
		_, tidy, err := tidyArguments(cmd, args)
		if err != nil {
			return nil, err
		}
		if err := cmd.Flags().Parse(tidy); err != nil {
			return nil, usageError(cmd, err)
		}
		r, err := c.request()
		if err != nil {
			return nil, err
		}
		return cmdline.Arguments(r, "no-cache", "timeout")[1:], nil
	}
	f.Fuzz(func(t *testing.T, line string) {
		first, err := register(strings.Split(line, "|"))
		if err != nil {
			if credential.KindOf(err) != credential.Usage {
				t.Fatalf("not a usage error: %v", err)
			}
			return
		}
		if second, err := register(first); err != nil || !slices.Equal(first, second) {
			t.Errorf("%q became %q, %v", first, second, err)
		}
	})
}
