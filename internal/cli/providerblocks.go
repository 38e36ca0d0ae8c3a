package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/fleet"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
)

// printProviderBlocks is `kubeconfig -o provider`. It needs neither the network nor the cluster.
func printProviderBlocks(ctx context.Context, cmd *cobra.Command, r request.Request, alias string) error {
	if r.Broker && r.Has("broker") {
		return usageError(cmd, errors.New("-o provider needs no broker; for the broker's blocks, use -o terraform"))
	}
	if err := fleet.CheckProxy(r.ClusterProxy); err != nil {
		return err
	}
	call, err := auth.Open(ctx, r)
	if err != nil {
		return err
	}
	if err := call.RequireCluster(ctx); err != nil {
		return err
	}
	pinned, err := fleet.Generator{ForTerraform: true}.Pin(ctx, call, nil)
	if err != nil {
		return err
	}
	r = pinned.Request
	connection := block.Connection{
		Name: block.Identifier(cmp.Or(alias, call.Cluster)), Aliased: alias != "",
		Cluster: block.Source(r.Definition.Name, sourceAttributes(r)), Env: map[string]block.Expr{},
	}
	for name, value := range pinned.Variables {
		connection.Env[name] = block.String(value)
	}
	if r.Has("no-cache") && r.NoCache {
		connection.Env["KUBETOKEN_NO_CACHE"] = block.String("true")
	}
	if r.Has("timeout") {
		connection.Timeout = block.String(r.Timeout.String())
	}
	if r.ClusterProxy != "" {
		connection.ClusterProxy = block.String(r.ClusterProxy)
	}
	if pinned.FollowsFile {
		say(cmd.ErrOrStderr(), followsFileNote)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), connection.Whole())
	return err
}

func sourceAttributes(r request.Request) (body block.Body) {
	for _, option := range r.Options() {
		value := block.String(r.Value(option.Name))
		switch {
		case option.Has(source.Hidden):
			continue
		case option.Type == source.List:
			value = block.List(block.Strings(r.Given(option.Name)...)...)
		case option.Type == source.Bool:
			value = block.Expr(r.Value(option.Name))
		}
		body = append(body, block.Item{Name: block.Attribute(option.Name), Value: value})
	}
	return body
}
