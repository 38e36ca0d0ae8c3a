package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/whoami"
)

func newWhoamiCommand() *cobra.Command {
	parent := newContextWhoamiCommand()
	for _, definition := range source.All() {
		// A plugin's arguments can be pasted. The broker's flags change nothing, because the cluster is asked directly.
		ignored := []string{"broker", "broker-addr", "if-missing"}
		c := newSourceCommand(definition, request.DefaultTimeout, ignored...)
		for _, name := range ignored {
			c.Flags().Lookup(name).Hidden = true
		}
		c.Long = parent.Long
		parent.AddCommand(bindWhoami(c, whoami.OfSource))
	}
	return parent
}

func newContextWhoamiCommand() *cobra.Command {
	// A context is not a source, but it takes the options that all sources share.
	cmd := newSourceCommand(source.Definition{Name: "whoami", Declare: func(set *source.OptionSet) source.Binding {
		options := new(kube.Options)
		set.String(&options.Context, "context", "the context (default: the current one)")
		set.String(
			&options.Kubeconfig,
			"kubeconfig",
			"the kubeconfig `file` (default: KUBECONFIG, else ~/.kube/config)",
			source.Path,
		)
		return source.Binding{
			//nolint:gocritic // A method value would copy the options before they are set.
			Complete: map[string]func() []string{"context": func() []string { return options.Contexts() }},
		}
	}}, request.DefaultTimeout)
	cmd.Use, cmd.Short = "whoami [SOURCE]", "Show which user the cluster sees, and explain a refusal"
	cmd.Long = `Show where the credentials come from, each role that is assumed, and the user and
groups that the cluster sees. With no source, use kubectl's current context, with any
plugin. If the cluster refuses, exit with 12, and print the likeliest cause and a command
that grants the minimum access. Nothing is granted or changed.`
	cmd.Example = `  kubetoken whoami
  kubetoken whoami --context prod -o json
  kubetoken whoami eks --cluster prod --profile live`
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknownCommand(cmd, args)
		}
		return nil
	}
	cmd.hideRouteFlags()
	return bindWhoami(cmd, func(ctx context.Context, r request.Request, namespace string) (whoami.Report, error) {
		if r.ClusterProxy != "" {
			return whoami.Report{}, usageError(cmd.Command,
				errors.New("--cluster-proxy is for a source; a context has its own"))
		}
		return whoami.OfContext(
			ctx,
			r,
			kube.Options{Context: r.Value("context"), Kubeconfig: r.Value("kubeconfig")},
			namespace,
		)
	})
}

func bindWhoami(
	c sourceCommand, inquire func(ctx context.Context, r request.Request, namespace string) (whoami.Report, error),
) *cobra.Command {
	var output, namespace string
	namespaceFlags(
		c.Command,
		&namespace,
		"the namespace in which to test access (default: the context's, else default)",
	)
	choiceFlag(c.Command, &output, "output", "o", "output format", "text", "json")
	return c.onRun(func(cmd *cobra.Command, r request.Request) error {
		if err := kube.CheckName("the namespace", namespace); err != nil {
			return err
		}
		report, err := inquire(cmd.Context(), r, namespace)
		switch {
		case report.Source == "" && report.Context == "":
			return err
		case output == "json":
			return cmp.Or(printJSON(cmd.OutOrStdout(), report), err)
		}
		return cmp.Or(printWhoami(cmd.OutOrStdout(), report), err)
	})
}

func printWhoami(w io.Writer, r whoami.Report) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(name string, values ...string) {
		for _, value := range values {
			if value = redact.Line(value); value != "" {
				fmt.Fprintf(table, "%s:\t%s\n", name, value)
			}
		}
	}
	row("Context", r.Context)
	row("Via", r.Via)
	row("Source", r.Source)
	row("Credentials", r.Origin)
	row("Because", r.Reason)
	row("Role", r.Roles...)
	row("Principal", r.Principal)
	row("Account", r.Account)
	for _, name := range slices.Sorted(maps.Keys(r.Details)) {
		row(strings.ToUpper(name[:1])+name[1:], r.Details[name])
	}
	row("Expires", expiry(r.Expiry))
	row("Cluster", strings.TrimSuffix(r.Cluster.Name+" in "+r.Cluster.Area, " in "))
	row("Cluster's account", r.Cluster.Account)
	row("Server", r.Cluster.Server)
	row("User", r.User)
	row("Groups", strings.Join(r.Groups, ", "))
	row("Flaw", r.Flaw)
	row("Note", r.Notes...)
	if err := table.Flush(); err != nil || r.Refusal == nil {
		return err
	}
	_, err := io.WriteString(w, refusalText(r.Refusal))
	return err
}

func expiry(at time.Time) string {
	switch left := time.Until(at).Round(time.Second); {
	case at.IsZero():
		return ""
	case left < 0:
		return at.Format(time.RFC3339) + ", which has passed"
	case left < 48*time.Hour:
		return fmt.Sprintf("%s, in %s", at.Format(time.RFC3339), left)
	}
	return at.Format(time.RFC3339)
}

// refusalText indents the commands, and nothing else.
func refusalText(r *whoami.Refusal) string {
	lines := []string{
		"", fmt.Sprintf("The cluster answers %d %s.", r.Status, http.StatusText(r.Status)), redact.Line(r.Cause),
	}
	if len(r.Steps) > 0 {
		lines = append(lines, "", "An administrator can grant the right to read with:", "")
	}
	for _, step := range r.Steps {
		if step.Purpose != "" {
			lines = append(lines, "  # "+redact.Line(step.Purpose))
		}
		lines = append(lines, "  "+host.ShellLine(step.Args...))
	}
	if len(r.Notes) > 0 {
		lines = append(lines, "")
	}
	for _, note := range r.Notes {
		lines = append(lines, redact.Line(note))
	}
	return strings.Join(lines, "\n") + "\n"
}
