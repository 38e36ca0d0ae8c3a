package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// newPluginCommand returns a source's own subcommand: the exec plugin.
func newPluginCommand(definition source.Definition) *cobra.Command {
	c := newSourceCommand(definition, request.DefaultTimeout,
		"broker", "broker-addr", "if-missing", "output", "api-version")
	c.Short, c.Long, c.Example, c.GroupID = definition.Short, definition.Long, definition.Example, sourcesGroup
	return c.onRun(func(cmd *cobra.Command, r request.Request) error { return runPlugin(cmd.Context(), r) })
}

func runPlugin(ctx context.Context, r request.Request) error {
	version, versionErr := source.ExecVersion(r.APIVersion, r.Client)
	withoutBroker := "set the client's own proxy: proxy-url in a kubeconfig, proxy_url in Terraform"
	if r.HasTunnel() {
		withoutBroker = "use `kubetoken run`; `kubetoken kubeconfig` with the same flags writes an entry for the broker"
	}
	if err := cmp.Or(
		versionErr,
		requireBroker(r, "if-missing", "leave it out"),
		requireBroker(r, "cluster-proxy", withoutBroker),
	); err != nil {
		return err
	}
	cred, err := pluginCredential(ctx, r)
	if err != nil {
		return err
	}
	out := []byte(cred.Token + "\n")
	if r.Output == "execcredential" {
		if out, err = source.EncodeExecCredential(version, cred); err != nil {
			return err
		}
	} else if cred.Token == "" {
		return credential.Errorf(credential.Usage,
			"%s: the credential is a client certificate, so there is no token to print", r.Label()).
			WithHint("leave out -o token, or add --broker to get a token that stands for the certificate")
	}
	_, err = os.Stdout.Write(out)
	return err
}

func pluginCredential(ctx context.Context, r request.Request) (credential.Credential, error) {
	if r.Broker {
		return broker.Ticket(ctx, r)
	}
	call, err := auth.Open(ctx, r)
	if err != nil {
		return credential.Credential{}, err
	}
	ctx, cancel := call.Start(ctx, call.Timeout)
	defer cancel()
	return call.CredentialForClient(ctx)
}
