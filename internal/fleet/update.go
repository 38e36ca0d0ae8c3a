package fleet

import (
	"cmp"
	"context"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/auth"
	"github.com/kubetoken/kubetoken/internal/cmdline"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const overwriteHint = "add --overwrite to replace it and keep a backup, or choose another name with --alias"

// inherit gives e each setting of an existing entry for the same cluster that e does not set itself. So running the
// command again without --role-arn keeps the role. It returns what to tell the user.
func (e *Generated) inherit(ctx context.Context, old existing) (remarks []string, err error) {
	now, err := cmdline.Parse(e.Args, e.Request.Env())
	if err != nil {
		return nil, err
	}
	var kept, changed, keptArgs []string
	added := false
	for _, option := range slices.Concat(now.Definition.Options(), request.SharedOptions()) {
		was, is, flag := old.request.Given(option.Name), now.Given(option.Name), "--"+option.Name
		switch {
		case slices.Equal(was, is):
		case len(was) == 0, option.Name == "broker", option.Name == "broker-addr":
			added = true
		case len(is) > 0:
			changed = append(changed, flag)
		case old.brokered && !e.brokered() && (option.Name == "cluster-proxy" || option.Name == "if-missing"):
			return nil, credential.Errorf(credential.Usage, "its %s needs the broker", flag).
				WithHint("add --broker; or %s", overwriteHint)
		case option.Has(source.ChoosesAddress) && !e.brokered() && !old.hasAddressOf(e):
			// The lookup was made without this flag, so the entry would keep the flag but lose its effect.
			return nil, credential.Errorf(credential.Usage, "without %s, its address or CA would change", flag).
				WithHint("give %s again; or %s", flag, overwriteHint)
		default:
			kept = append(kept, flag)
			keptArgs = append(keptArgs, cmdline.Flags(*old.request, []source.Option{option})...)
		}
	}
	if e.Args = append(e.Args, keptArgs...); !added && len(changed) == 0 {
		e.Args = old.exec.Args
	} else if len(kept) > 0 {
		err = checkArguments(ctx, e)
	}
	if err != nil {
		return nil, credential.Errorf(credential.Usage, "its %s cannot be kept: %w", strings.Join(kept, ", "), err).
			WithHint(overwriteHint)
	}
	for _, name := range slices.Sorted(maps.Keys(old.env)) {
		// The broker's folder must stay the one that holds the CA in the cluster entry.
		if value, set := e.Env[name]; !set && (name != homeVariable || !e.brokered()) {
			e.Env[name] = old.env[name]
		} else if value != old.env[name] {
			changed = append(changed, name)
		}
	}
	e.APIVersion = cmp.Or(e.generator.APIVersion, old.exec.APIVersion)
	e.InstallHint, e.InteractiveMode = cmp.Or(old.exec.InstallHint, e.InstallHint), string(old.exec.InteractiveMode)
	if _, err := exec.LookPath(old.exec.Command); err == nil && filepath.IsAbs(old.exec.Command) {
		e.Command = old.exec.Command
	}
	if len(changed) > 0 {
		remarks = append(remarks, "changed "+strings.Join(changed, ", "))
	}
	if len(kept) > 0 {
		remarks = append(remarks, "kept "+strings.Join(kept, ", ")+", which --overwrite would remove")
	}
	return remarks, nil
}

// checkArguments has the source check that inherited flags and new ones can be used together.
func checkArguments(ctx context.Context, e *Generated) error {
	r, err := cmdline.Parse(e.Args, e.Request.Env())
	if err == nil {
		_, err = auth.Open(ctx, r)
	}
	return err
}

// checkOtherContexts refuses a write that would give another context a different credential or cluster. A context
// that uses both the cluster and the user is a copy or a renamed context, and follows an update of the same cluster.
func (f *file) checkOtherContexts(e *Generated, old existing) error {
	replaces := old.match(e) == different
	userChanges := !slices.Equal(e.Args, old.exec.Args) || !maps.Equal(e.Env, old.env)
	affected := slices.DeleteFunc(otherContextsUsing(f.config, e.Name), func(name string) bool {
		switch context := f.config.Contexts[name]; {
		case replaces:
			return false
		case context.AuthInfo != e.Name:
			return old.brokered == e.brokered()
		case context.Cluster != e.Name:
			return !userChanges
		}
		return !old.foreign
	})
	if len(affected) == 0 {
		return nil
	}
	return credential.Errorf(credential.Usage, "that would change the context %s, which shares its cluster or user",
		kubeconfig.List(affected...)).
		WithHint("choose another name with --alias")
}

// keepsField says which fields of an existing entry stay, if the new entry for the same cluster does not have them.
// path is as for edit.Document.Put.
func keepsField(path string, switchesBroker bool) bool {
	switch path {
	case "cluster.certificate-authority", "cluster.certificate-authority-data", "cluster.insecure-skip-tls-verify":
		// kubectl accepts only one of these.
		return false
	case "cluster.proxy-url", "cluster.tls-server-name":
		// These belong to the cluster's own address, not to the broker's.
		return !switchesBroker
	}
	return true
}
