package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
		Short: "Write a kubeconfig, or Terraform provider blocks, whose user runs kubetoken",
		Long: `Find a cluster by name, or all of them, and print a kubeconfig that holds no
credential. The account, profile, region and other settings now in effect are pinned.
With --broker, neither the network nor the cluster is needed.`,
		Example: `  kubetoken kubeconfig eks --cluster prod --merge ~/.kube/config
  kubetoken kubeconfig eks --all --profiles all --regions all --prune --merge ~/.kube/config
  kubetoken kubeconfig eks --cluster prod -o provider > providers.tf
  kubetoken kubeconfig eks --cluster prod --broker -o terraform > providers.tf`,
	})
	for _, definition := range source.All() {
		c, k := newSourceCommand(
			definition,
			request.DefaultTimeout,
			"broker",
			"broker-addr",
			"if-missing",
		), new(
			kubeconfigCommand,
		)
		c.Long = parent.Long
		k.bind(c)
		parent.AddCommand(c.onRun(k.run))
	}
	return parent
}

type kubeconfigCommand struct {
	request   request.Request
	generator fleet.Generator

	output, merge, apiVersion       string
	all, prune, keepCurrent, dryRun bool
}

func (k *kubeconfigCommand) bind(c sourceCommand) {
	cmd := c.Command
	choiceFlag(cmd, &k.output, "output", "o", "what to print", "kubeconfig", "terraform", "provider")
	flags := cmd.Flags()
	flags.StringVar(&k.merge, "merge", "",
		"add to this kubeconfig `file` and make the context current, in place of printing")
	flags.BoolVar(&k.keepCurrent, "keep-current", false, "with --merge, leave the current context as it is")
	flags.BoolVar(&k.dryRun, "dry-run", false, "with --merge, print what would change, and change nothing")
	flags.StringVar(&k.generator.Alias, "alias", "", "the `name` of the context, cluster and user "+
		"(default SOURCE-CLUSTER); with --all, a template such as '{account}-{name}'")
	namespaceFlags(cmd, &k.generator.Namespace, "the context's namespace")
	flags.StringVar(&k.apiVersion, "api-version", "", "ExecCredential version, v1beta1 or v1 (default v1beta1)")
	if canList(c.definition) {
		flags.BoolVar(&k.all, "all", false, "write a context for each cluster that list shows, and make none current")
		flags.BoolVar(&k.prune, "prune", false,
			"with --all and --merge, remove the entries that kubetoken wrote for clusters that are gone")
		c.declareListing()
	}
}

// namespaceFlags gives the namespace in the cluster a flag that fits every source, and kubectl's where that is free.
func namespaceFlags(cmd *cobra.Command, namespace *string, usage string) {
	flags := cmd.Flags()
	if flags.Lookup("namespace") == nil {
		flags.StringVarP(namespace, "namespace", "n", "", usage)
		usage = "--namespace, in the spelling that every source takes"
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
	case k.merge == "" && (k.keepCurrent || k.dryRun || k.prune):
		fault = "--keep-current, --dry-run and --prune need --merge"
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
	if k.generator.APIVersion, err = source.ExecVersion(k.apiVersion, source.ExecInfo{}); err != nil {
		return err
	}
	if r.Broker {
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

// destination is host.AbsPath for a file that may be new, so that only its name can tell it from a misplaced secret.
func destination(path string) (string, error) {
	full, err := host.AbsPath(path)
	if err == nil {
		// AbsPath does not judge what follows a ~.
		path, err = full, host.CheckPath(full)
	}
	if credential.KindOf(err) == credential.Usage && isFileName(path) {
		return filepath.Abs(path)
	}
	return full, err
}

// isFileName knows a kubeconfig's endings, and a label such as ENV=prod.
func isFileName(path string) bool {
	name, _, isLabel := strings.Cut(path, "=")
	return slices.Contains([]string{".yaml", ".yml", ".json", ".conf", ".kubeconfig"}, filepath.Ext(path)) ||
		isLabel && !redact.SecretName(name) && !strings.Contains(path[len(name):], " ") &&
			redact.Content(strings.ReplaceAll(path, "=", "-")) == ""
}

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
	if err == nil && entry.Missing != "" {
		k.warnUnpinned(cmd.ErrOrStderr(), entry)
	}
	return err
}

func (k *kubeconfigCommand) mergeOne(ctx context.Context, cmd *cobra.Command, entry *fleet.Generated) error {
	changes, err := k.apply(ctx, fleet.Merge{Entries: []*fleet.Generated{entry}, MakeCurrent: !k.keepCurrent})
	if err != nil {
		return err
	}
	if change := changes[0]; k.dryRun || k.keepCurrent || change.Remark != "" {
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

func (k *kubeconfigCommand) warnUnpinned(w io.Writer, entry *fleet.Generated) {
	say(w, "the entry pins no %s, so it follows the shell: other credentials or files can lead it to another "+
		"cluster of the same name", entry.Missing)
	flags := "--" + entry.Missing
	if k.merge != "" {
		flags += " and --alias " + host.ShellLine(entry.Name)
	}
	say(w, "hint: to pin it, run this again with %s", flags)
}

func (k *kubeconfigCommand) writeAll(cmd *cobra.Command) error {
	if err := k.generator.CheckAll(k.request); err != nil {
		return err
	}
	r := k.request.WithDefaultTimeout(fleet.DefaultTimeout)
	// Each step has its own deadline, so that a scope which hangs does not cost the others their entries.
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
	if err := k.finishAll(ctx, cmd, merge); err != nil {
		return err
	}
	for _, skipped := range batch.Skipped {
		say(cmd.ErrOrStderr(), "skipped %s", skipped)
	}
	return reportFailures(cmd.ErrOrStderr(), failures)
}

func (k *kubeconfigCommand) finishAll(ctx context.Context, cmd *cobra.Command, merge fleet.Merge) error {
	if !k.dryRun {
		if err := k.generator.Prepare(ctx); err != nil {
			return err
		}
	}
	if k.merge == "" {
		text, _, err := merge.Apply([]byte("apiVersion: v1\nkind: Config\n"))
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	changes, err := k.apply(ctx, merge)
	if err != nil {
		return err
	}
	counts := map[fleet.Action]int{}
	for _, change := range changes {
		if counts[change.Action]++; change.Action != fleet.Unchanged {
			k.printChange(cmd, change)
		}
	}
	state := k.merge
	if k.dryRun {
		state = "a dry run of " + state
	}
	say(cmd.ErrOrStderr(), "%s: %d added, %d updated, %d removed, %d unchanged", state, counts[fleet.Added],
		counts[fleet.Updated], counts[fleet.Removed], counts[fleet.Unchanged]+counts[fleet.Kept])
	return nil
}

func (k *kubeconfigCommand) apply(ctx context.Context, merge fleet.Merge) ([]fleet.Change, error) {
	if k.dryRun {
		return merge.Preview(k.merge)
	}
	return merge.Into(ctx, k.merge)
}

// printChange writes to stdout only in a dry run, whose result the changes are.
func (k *kubeconfigCommand) printChange(cmd *cobra.Command, change fleet.Change) {
	line := fmt.Sprintf("%q", change.Name)
	if change.Remark != "" {
		line += ": " + change.Remark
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
