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

// printProviderBlocks is `kubeconfig -o provider`. The cluster need not exist.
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
	if missing, _ := r.MissingPlace(); len(missing) > 0 && !pinned.FollowsFile {
		return usageError(cmd, fmt.Errorf("give --%s: the provider needs it to tell this cluster from others "+
			"with the same name", missing[0]))
	}
	connection := block.Connection{
		Comment: "If this configuration creates the cluster, add these two lines:\n" +
			"cluster_endpoint = THE_CLUSTERS_ENDPOINT\ndepends_on       = [ITS_NODES_AND_ACCESS_GRANTS]",
		Name:    block.Identifier(cmp.Or(alias, call.Cluster)),
		Cluster: block.Source(r.Definition.Name, sourceAttributes(r)), Env: map[string]block.Expr{},
	}
	for name, value := range pinned.Variables {
		connection.Env[name] = block.String(value)
	}
	if r.Has("no-cache") && r.NoCache {
		connection.Env["KUBETOKEN_NO_CACHE"] = block.String("true")
	}
	for _, setting := range [][2]string{
		{"timeout", r.Value("timeout")}, {"cluster_proxy", r.ClusterProxy}, {"ssh_host_key", r.SSHHostKey},
	} {
		if setting[1] != "" {
			connection.Settings = append(
				connection.Settings,
				block.Item{Name: setting[0], Value: block.String(setting[1])},
			)
		}
	}
	if r.SSHKeyFile != "" {
		connection.Settings = append(connection.Settings, block.Item{Name: "ssh_key", Value: block.File(r.SSHKeyFile)})
	}
	if pinned.FollowsFile {
		say(cmd.ErrOrStderr(), followsFileNote)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), connection.Whole(alias))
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
