package cli

import (
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/redact"
)

func newCacheCommand() *cobra.Command {
	cmd := group(&cobra.Command{Use: "cache", Short: "List or clear cached credentials"})
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "Show what is cached, without secrets", Args: atMost(0), RunE: listCache},
		&cobra.Command{
			Use: "clear", Short: "Remove every cached credential and saved login", Args: atMost(0), RunE: clearCache,
		},
	)
	return cmd
}

func listCache(cmd *cobra.Command, _ []string) error {
	store, err := auth.OpenCache(nil)
	if err != nil {
		return err
	}
	infos, err := store.List()
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SOURCE\tEXPIRES\tENTRY")
	for _, info := range infos {
		fmt.Fprintf(table, "%s\t%s\t%s\n", info.Source, info.Expiry.UTC().Format(time.RFC3339),
			redact.String(info.Label))
	}
	return table.Flush()
}

func clearCache(*cobra.Command, []string) error {
	store, err := auth.OpenCache(nil)
	if err != nil {
		return err
	}
	return store.Clear()
}
