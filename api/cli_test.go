package api

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/cli"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/source"
	_ "github.com/kubetoken/kubetoken/internal/sourcetable"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

var variableName = regexp.MustCompile(`KUBETOKEN_[A-Z_]+`)

func TestCommandLineIsAsListed(t *testing.T) {
	t.Parallel()
	if all := goList(t, "./pkg/providers/..."); len(all) != len(source.All()) {
		t.Fatalf("internal/sourcetable must import each of %v", all)
	}
	lines := append(variables(t), exitCodes()...)
	sandbox := testkit.NewSandbox(t)
	walk(cli.NewRoot(), func(cmd *cobra.Command) {
		path := strings.Fields(cmd.CommandPath())[1:]
		help := sandbox.Kubetoken(append(path, "--help")...).Exit(0, "\n  "+cmd.CommandPath()+" ")
		lines = append(lines, strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		for _, alias := range cmd.Aliases {
			lines = append(lines, cmd.CommandPath()+", also named "+alias)
		}
		cmd.InitDefaultVersionFlag()
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				help.Exit(0, "--"+flag.Name)
				for _, kind := range kindsOf(flag) {
					lines = append(lines, cmd.CommandPath()+" "+describeFlag(flag, kind))
				}
			}
		})
	})
	compare(t, "cli.txt", lines)
}

// The listing takes a flag's variable from its help, so this shows that the help is true.
func TestListedVariablesAreRead(t *testing.T) {
	t.Parallel()
	sandbox := testkit.NewSandbox(t)
	eks, _, err := cli.NewRoot().Find([]string{"eks"})
	testkit.Must(t, err)
	eks.Flags().VisitAll(func(flag *pflag.Flag) {
		if name := variableName.FindString(flag.Usage); name != "" {
			sandbox.With("KUBETOKEN_BROKER", "true", name, "nonsense").Kubetoken("eks", "--cluster", "demo").
				Exit(int(credential.Usage), "must be")
		}
	})
}

// walk passes over hidden commands, which only kubetoken itself calls.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	if cmd.Hidden {
		return
	}
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}

// kindsOf gives a|b|c as a|b too, so that a new choice adds a line and changes none.
func kindsOf(flag *pflag.Flag) (kinds []string) {
	choices := strings.Split(flag.Value.Type(), "|")
	for n := min(2, len(choices)); n <= len(choices); n++ {
		kinds = append(kinds, strings.Join(choices[:n], "|"))
	}
	return kinds
}

func describeFlag(flag *pflag.Flag, kind string) string {
	line := "--" + flag.Name + " " + kind
	if flag.Shorthand != "" {
		line += ", short -" + flag.Shorthand
	}
	if flag.DefValue != "" && flag.DefValue != "[]" {
		line += ", default " + flag.DefValue
	}
	if name := variableName.FindString(flag.Usage); name != "" {
		line += ", variable " + name
	}
	return line
}

// variables finds those that the binary's own code names.
func variables(t *testing.T) (lines []string) {
	const files = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	for _, file := range goList(t, "-deps", "-f", files, "./cmd/kubetoken") {
		code, err := os.ReadFile(file)
		testkit.Must(t, err)
		for _, name := range variableName.FindAllString(string(code), -1) {
			// One kubetoken passes this to the next, to notice a loop.
			if name != "KUBETOKEN_CHAIN" {
				lines = append(lines, "variable "+name)
			}
		}
	}
	return lines
}

func exitCodes() (lines []string) {
	unexpected := int(credential.Unexpected)
	for code := unexpected; code < 256; code++ {
		if meaning := failure.Meaning(code); code == unexpected || meaning != failure.Meaning(unexpected) {
			lines = append(lines, fmt.Sprintf("exit %2d: %s", code, meaning))
		}
	}
	return lines
}
