package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/fleet"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kube"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func newKubeconfigCommand() *cobra.Command {
	parent := group(&cobra.Command{
		Use:   "kubeconfig SOURCE",
		Short: "Generate a kubeconfig, or Terraform provider blocks, that use kubetoken",
		Long: `Look up one cluster by name, or all clusters, and print a kubeconfig that holds no
credential. The account, profile, region and other current settings are pinned, so
that the entry reaches the same cluster in any shell. With --broker or -o provider,
the cluster need not exist yet.`,
		Example: `  kubetoken kubeconfig eks --cluster prod --merge ~/.kube/config
  kubetoken kubeconfig eks --all --profiles all --regions all --prune --merge ~/.kube/config
  kubetoken kubeconfig eks --cluster prod -o provider > providers.tf
  kubetoken kubeconfig eks --cluster prod --broker -o terraform > providers.tf`,
	})
	for _, definition := range source.All() {
		c := newSourceCommand(definition, request.DefaultTimeout, "broker", "broker-addr", "if-missing")
		k := new(kubeconfigCommand)
		c.Long = parent.Long
		k.bind(c)
		parent.AddCommand(c.onRun(k.run))
	}
	return parent
}

type kubeconfigCommand struct {
	request   request.Request
	generator fleet.Generator

	output, merge, apiVersion                  string
	all, prune, keepCurrent, dryRun, overwrite bool
}

func (k *kubeconfigCommand) bind(c sourceCommand) {
	cmd := c.Command
	choiceFlag(cmd, &k.output, "output", "o", "output format", "kubeconfig", "terraform", "provider")
	flags := cmd.Flags()
	flags.StringVar(&k.merge, "merge", "",
		"add the entry to this kubeconfig `file` and make it the current context, instead of printing it")
	flags.BoolVar(&k.overwrite, "overwrite", false,
		"with --merge, replace an existing entry instead of keeping its role and other settings; saves a backup")
	flags.BoolVar(&k.keepCurrent, "keep-current", false, "with --merge, leave the current context as it is")
	flags.BoolVar(&k.dryRun, "dry-run", false, "with --merge, print what would change, and change nothing")
	flags.StringVar(&k.generator.Alias, "alias", "", "the `name` of the context, cluster and user "+
		"(default SOURCE-CLUSTER); with --all, a template such as '{account}-{name}'")
	namespaceFlags(cmd, &k.generator.Namespace, "the context's namespace")
	flags.StringVar(&k.apiVersion, "api-version", "", "ExecCredential version, v1beta1 or v1 (default v1beta1)")
	if canList(c.definition) {
		flags.BoolVar(&k.all, "all", false, "write a context for every cluster, and keep the current context")
		flags.BoolVar(&k.prune, "prune", false,
			"with --all and --merge, remove the entries that kubetoken wrote for deleted clusters")
		c.declareListing()
	}
}

// namespaceFlags declares --context-namespace, and also --namespace unless the source has a flag of that name.
func namespaceFlags(cmd *cobra.Command, namespace *string, usage string) {
	flags := cmd.Flags()
	if flags.Lookup("namespace") == nil {
		flags.StringVarP(namespace, "namespace", "n", "", usage)
		usage = "same as --namespace, and available for every source"
	}
	flags.StringVar(namespace, "context-namespace", "", usage)
}

func (k *kubeconfigCommand) check(cmd *cobra.Command) error {
	var fault, extra string
	for _, option := range k.request.Definition.Options() {
		if isForListing(option) && k.request.Has(option.Name) {
			extra = option.Name
		}
	}
	switch {
	case k.output != "kubeconfig" && (k.merge != "" || k.all || k.generator.Namespace != ""):
		fault = "--merge, --all and the context's namespace are for a kubeconfig, not -o " + k.output
	case k.merge == "" && (k.keepCurrent || k.dryRun || k.prune || k.overwrite):
		fault = "--keep-current, --dry-run, --overwrite and --prune need --merge"
	case k.prune && !k.all:
		fault = "--prune needs --all"
	case extra != "" && !k.all:
		fault = "--" + extra + " needs --all"
	default:
		return cmp.Or(requireBroker(k.request, "if-missing", "leave it out"),
			kube.CheckName("the context's namespace", k.generator.Namespace))
	}
	return usageError(cmd, errors.New(fault))
}

func (k *kubeconfigCommand) run(cmd *cobra.Command, r request.Request) (err error) {
	k.request = r
	if err := k.check(cmd); err != nil {
		return err
	}
	if k.apiVersion != "" {
		if k.generator.APIVersion, err = source.ExecVersion(k.apiVersion, source.ExecInfo{}); err != nil {
			return err
		}
	}
	k.generator.ForTerraform = k.output != "kubeconfig"
	// Only the broker can hold a tunnel for a client.
	if r.Broker || r.HasTunnel() {
		k.generator.BrokerAddr = r.BrokerAddr
	}
	if k.merge != "" {
		if k.merge, err = destination(k.merge); err != nil {
			return err
		}
	}
	if k.all {
		return k.writeAll(cmd)
	}
	return k.writeOne(cmd)
}

// destination is host.AbsPath for a file that may not exist yet. Only its name can show that it is not a pasted secret.
func destination(path string) (string, error) {
	full, err := host.AbsPath(path)
	if err == nil {
		// AbsPath does not check what follows a ~.
		path, err = full, host.CheckPath(full)
	}
	if credential.KindOf(err) == credential.Usage && isFileName(path) {
		return filepath.Abs(path)
	}
	return full, err
}

// isFileName accepts the usual extensions of a kubeconfig, and a name such as ENV=prod.
func isFileName(path string) bool {
	name, _, isLabel := strings.Cut(path, "=")
	return slices.Contains([]string{".yaml", ".yml", ".json", ".conf", ".kubeconfig"}, filepath.Ext(path)) ||
		isLabel && !redact.SecretName(name) && !strings.Contains(path[len(name):], " ") &&
			redact.Content(strings.ReplaceAll(path, "=", "-")) == ""
}

const followsFileNote = "the kubeconfig does not exist yet, so these blocks use whichever cluster it will hold; " +
	"to pin one, give --context-server"

func (k *kubeconfigCommand) writeOne(cmd *cobra.Command) error {
	ctx, cancel := auth.Start(cmd.Context(), k.request)
	defer cancel()
	if k.output == "provider" {
		return printProviderBlocks(ctx, cmd, k.request, k.generator.Alias)
	}
	entry, err := k.generator.One(ctx, k.request)
	if err == nil && !k.dryRun {
		err = k.generator.Prepare(ctx)
	}
	switch {
	case err != nil:
	case k.merge != "":
		err = k.mergeOne(ctx, cmd, entry)
	case k.output == "terraform":
		_, err = fmt.Fprint(cmd.OutOrStdout(), block.ForEntry(entry.Entry))
	default:
		var text []byte
		if text, err = entry.Kubeconfig(); err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
	}
	if err == nil && entry.FollowsFile {
		say(cmd.ErrOrStderr(), followsFileNote)
	}
	return err
}

func (k *kubeconfigCommand) mergeOne(ctx context.Context, cmd *cobra.Command, entry *fleet.Generated) error {
	changes, err := k.apply(ctx, cmd, fleet.Merge{Entries: []*fleet.Generated{entry}, MakeCurrent: !k.keepCurrent})
	if err != nil {
		return err
	}
	if change := changes[0]; k.dryRun || k.keepCurrent || len(change.Remarks) > 0 || change.Action == fleet.Replaced {
		k.printChange(cmd, change)
	}
	switch {
	case k.keepCurrent:
	case k.dryRun:
		fmt.Fprintf(cmd.OutOrStdout(), "would make %q the current context\n", entry.Name)
	default:
		say(cmd.ErrOrStderr(), "the current context of %s is now %q", k.merge, entry.Name)
	}
	return nil
}

func (k *kubeconfigCommand) writeAll(cmd *cobra.Command) error {
	if err := k.generator.CheckAll(k.request); err != nil {
		return err
	}
	r := k.request.WithDefaultTimeout(fleet.DefaultTimeout)
	// Each step has its own deadline, so that one region or profile that hangs does not fail the others.
	parent := callctx.WithMemory(cmd.Context())
	found, err := listWithProgress(parent, r)
	if err != nil {
		return err
	}
	ctx, cancel := auth.Start(parent, r)
	defer cancel()
	batch := k.generator.All(ctx, found)
	failures := slices.Concat(found.Failures, batch.Failures)
	merge := fleet.Merge{Entries: batch.Entries, Incomplete: len(failures) > 0}
	if k.prune {
		if merge.Stale, err = found.FindStale(ctx, k.merge, r.Definition.Name); err != nil {
			return err
		}
	}
	ctx, cancel = context.WithTimeout(parent, r.Timeout)
	defer cancel()
	if len(merge.Entries) > 0 || k.prune {
		if err := k.finishAll(ctx, cmd, merge); err != nil {
			return err
		}
	}
	for _, skipped := range batch.Skipped {
		say(cmd.ErrOrStderr(), "skipped %s", skipped)
	}
	switch {
	case len(failures) > 0 || len(merge.Entries) > 0:
		return reportFailures(cmd.ErrOrStderr(), failures)
	case len(batch.Skipped) > 0:
		first := batch.Skipped[0]
		return credential.Errorf(credential.KindOf(first), "no context was written: every cluster was skipped").
			WithHint("%s", credential.HintOf(first))
	case !k.prune:
		return credential.Errorf(credential.NotFound, "no context was written: no clusters were found").
			WithHint("check the login, and the account, region or namespace that is listed")
	}
	return nil
}

func (k *kubeconfigCommand) finishAll(ctx context.Context, cmd *cobra.Command, merge fleet.Merge) error {
	if !k.dryRun {
		if err := k.generator.Prepare(ctx); err != nil {
			return err
		}
	}
	if k.merge == "" {
		text, _, err := merge.Apply(ctx, []byte("apiVersion: v1\nkind: Config\n"))
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	changes, err := k.apply(ctx, cmd, merge)
	if err != nil {
		return err
	}
	counts := map[fleet.Action]int{}
	for _, change := range changes {
		if counts[change.Action]++; change.Action != fleet.Unchanged || len(change.Remarks) > 0 {
			k.printChange(cmd, change)
		}
	}
	state := k.merge
	if k.dryRun {
		state = "a dry run of " + state
	}
	say(cmd.ErrOrStderr(), "%s: %d added, %d updated, %d removed, %d unchanged", state, counts[fleet.Added],
		counts[fleet.Updated]+counts[fleet.Replaced], counts[fleet.Removed], counts[fleet.Unchanged]+counts[fleet.Kept])
	return nil
}

func (k *kubeconfigCommand) apply(ctx context.Context, cmd *cobra.Command, merge fleet.Merge) ([]fleet.Change, error) {
	if merge.Overwrite = k.overwrite; k.dryRun {
		return merge.Preview(ctx, k.merge)
	}
	changes, backup, err := merge.Into(ctx, k.merge)
	if backup != "" {
		say(cmd.ErrOrStderr(), "the old file is saved as %s", backup)
	}
	return changes, err
}

// printChange writes to stdout only in a dry run, where the changes are the result.
func (k *kubeconfigCommand) printChange(cmd *cobra.Command, change fleet.Change) {
	line := fmt.Sprintf("%q", change.Name)
	if len(change.Remarks) > 0 {
		line += ": " + strings.Join(change.Remarks, "; ")
	}
	if !k.dryRun {
		say(cmd.ErrOrStderr(), "%s %s", change.Action, line)
		return
	}
	verb := map[fleet.Action]string{
		fleet.Added: "add", fleet.Updated: "update", fleet.Replaced: "replace", fleet.Removed: "remove",
	}[change.Action]
	fmt.Fprintf(cmd.OutOrStdout(), "would %s %s\n", cmp.Or(verb, "keep"), redact.String(line))
}
