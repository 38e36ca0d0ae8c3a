package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/fleet"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func newListCommand() *cobra.Command {
	parent := group(&cobra.Command{
		Use:   "list SOURCE",
		Short: "List the clusters that this identity can see",
		Long: `Print each cluster's name, account, location, state and version. If a profile, region
or subscription fails, name it on stderr and list the rest. The exit code is then
that of the first failure.`,
		Example: `  kubetoken list eks --profiles dev,live --regions all
  kubetoken list aks -o json`,
	})
	for _, definition := range source.All() {
		if !canList(definition) {
			continue
		}
		c := newSourceCommand(definition, fleet.DefaultTimeout)
		c.declareListing()
		c.hideRouteFlags()
		c.Flags().VisitAll(func(flag *pflag.Flag) {
			flag.Hidden = flag.Hidden || cmdline.OptionOf(flag).Has(source.OneCluster)
		})
		var output string
		choiceFlag(c.Command, &output, "output", "o", "output format", "table", "json")
		c.Long = parent.Long
		parent.AddCommand(c.onRun(func(cmd *cobra.Command, r request.Request) error { return runList(cmd, r, output) }))
	}
	return parent
}

func canList(definition source.Definition) bool {
	return request.Request{Definition: definition}.Bind().List != nil
}

func (c sourceCommand) declareListing() {
	c.declare(
		slices.DeleteFunc(c.definition.Options(), func(option source.Option) bool { return !isForListing(option) }),
	)
}

func listWithProgress(parent context.Context, r request.Request) (*fleet.Listing, error) {
	ctx, cancel := auth.Start(parent, r)
	defer cancel()
	ctx, line := withProgress(ctx, r.Debug)
	defer line.clear()
	line.show("listing clusters")
	return fleet.List(ctx, r, func(p fleet.Progress) {
		line.show(fmt.Sprintf("listing clusters: %d found, in %d places, of which %d failed",
			p.Clusters, p.Scopes, p.Failed))
	})
}

func runList(cmd *cobra.Command, r request.Request, output string) error {
	found, err := listWithProgress(cmd.Context(), r)
	if err != nil {
		return err
	}
	switch clusters := found.Distinct(); {
	case output == "json":
		err = printListJSON(cmd.OutOrStdout(), clusters, found.Failures)
	case len(clusters) > 0:
		err = printListTable(cmd.OutOrStdout(), clusters)
	case len(found.Failures) == 0:
		say(cmd.ErrOrStderr(), "no clusters found")
	}
	return cmp.Or(err, reportFailures(cmd.ErrOrStderr(), found.Failures))
}

func printListTable(w io.Writer, clusters []fleet.Cluster) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tACCOUNT\tLOCATION\tSTATE\tVERSION")
	for _, c := range clusters {
		cells := []string{c.Name, c.Account, c.Location, c.State, c.Version}
		for i, cell := range cells {
			cells[i] = cmp.Or(redact.Line(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func printListJSON(w io.Writer, clusters []fleet.Cluster, failures []fleet.Failure) error {
	type cluster struct {
		Name     string            `json:"name"`
		Account  string            `json:"account"`
		Location string            `json:"location"`
		State    string            `json:"state"`
		Version  string            `json:"version"`
		Flags    map[string]string `json:"flags"`
	}
	type failed struct {
		Scope string `json:"scope"`
		*failure.JSON
	}
	result := struct {
		Clusters []cluster `json:"clusters"`
		Failures []failed  `json:"failures"`
	}{[]cluster{}, []failed{}}
	for _, c := range clusters {
		flags := maps.Clone(c.Flags)
		maps.DeleteFunc(flags, func(_, value string) bool { return value == "" })
		result.Clusters = append(result.Clusters, cluster{c.Name, c.Account, c.Location, c.State, c.Version, flags})
	}
	for _, f := range failures {
		result.Failures = append(result.Failures, failed{redact.String(f.Scope), failure.Encode(f.Err)})
	}
	return printJSON(w, result)
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// reportFailures names each, and returns an error of the first one's kind.
func reportFailures(w io.Writer, failures []fleet.Failure) error {
	if len(failures) == 0 {
		return nil
	}
	for _, failure := range failures {
		say(w, "%s", failure)
		if hint := credential.HintOf(failure); hint != "" {
			say(w, "hint: %s", hint)
		}
	}
	return credential.Errorf(credential.KindOf(failures[0]), "clusters may be missing, after %d failure(s)",
		len(failures))
}

// say tells a person something beside the command's result.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, "kubetoken:", redact.String(fmt.Sprintf(format, args...)))
}
