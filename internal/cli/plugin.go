package cli

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/failure"
	"github.com/kubetoken/kubetoken/internal/host"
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
	_, versionErr := source.ExecVersion(r.APIVersion, r.Client)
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
	return printCredential(r, cred)
}

func printCredential(r request.Request, cred credential.Credential) error {
	out := []byte(cred.Token + "\n")
	if r.Output == "execcredential" {
		version, err := source.ExecVersion(r.APIVersion, r.Client)
		if err != nil {
			return err
		}
		if out, err = source.EncodeExecCredential(version, cred); err != nil {
			return err
		}
	} else if cred.Token == "" {
		return credential.Errorf(credential.Usage,
			"%s: the credential is a client certificate, so there is no token to print", r.Label()).
			WithHint("leave out -o token, or add --broker to get a token that stands for the certificate")
	}
	_, err := os.Stdout.Write(out)
	return err
}

// reportThroughBroker prints a ticket whose requests all get the error cause, if a Terraform provider runs this call
// with --broker. A plugin that fails sends no request, and the helm provider then removes its releases from the state.
//
// The cause may be an invalid flag or variable, so only those that lead to the broker are read.
func reportThroughBroker(cmd *cobra.Command, args []string, cause error) (reported bool) {
	definition, isSource := source.Lookup(cmd.Name())
	// Terraform and OpenTofu set this variable for a provider, whose exec plugin inherits it.
	if !isSource || cmd.GroupID != sourcesGroup || os.Getenv("TF_PLUGIN_MAGIC_COOKIE") == "" ||
		credential.KindOf(cause) == failure.BrokerDown {
		return false
	}
	flags := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	cmdline.Declare(flags, request.SharedOptions("broker", "broker-addr", "output"))
	_ = flags.Parse(args)
	env := host.Environment{}
	for _, name := range []string{"KUBETOKEN_BROKER", "KUBETOKEN_BROKER_ADDR", source.ExecInfoVariable} {
		env = env.With(name + "=" + os.Getenv(name))
	}
	r, err := request.New(definition, cmdline.Values(flags), env)
	if err != nil || !r.Broker {
		return false
	}
	ticket, err := broker.FailingTicket(context.Background(), r, cause)
	return err == nil && printCredential(r, ticket) == nil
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
