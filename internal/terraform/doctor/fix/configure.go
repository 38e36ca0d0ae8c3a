package fix

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// configure writes the missing settings: those of another provider, else the only cluster's, else a kubeconfig's.
func (p *planner) configure(u *check.Unconfigured) *draft {
	d := p.newDraft(u.In, u.Faults[0].Value, u.Faults)
	if !u.Misnamed.Absent() {
		d.rename(u)
		return d
	}
	r := &rewiring{draft: d, usesObjects: u.Type == "flux" || (u.Type == "helm" && p.usesHelm3(u))}
	if u.Sibling != nil && (u.Own == nil || u.Own.Call == nil) {
		r.Connection = *u.Sibling
	} else if u.Own != nil {
		r.Connection = *u.Own
	}
	if r.Type, r.Users = u.Type, u.Users; r.Settings.Absent() {
		r.Settings = config.Term{Node: &config.Node{File: &config.File{}}, In: u.In}
	}
	if p.InPod() {
		r.leave("If the pod's own cluster is the one that you mean, add an empty provider block instead.")
	}
	switch r.needsCluster = !r.NamesCluster(); {
	case !r.Ephemeral.Absent():
		r.carried = slices.Concat(credentialSettings(), addressSettings())
		via := block.Expr(r.Ephemeral.Reference())
		if r.Ephemeral.In != u.In || r.Ephemeral.Repeats() {
			via = blank("connection")
		}
		r.connectThrough(via)
	case !r.needsCluster || len(p.cfg.Clusters()) == 1 || !r.Call.AsNative(check.NoVariables).Name().Absent():
		if r.plan(); u.Type == "kubectl" && r.value("host") != "" {
			r.stopLoadingFiles()
		}
	default:
		if paths := filepath.SplitList(p.Getenv("KUBECONFIG")); len(paths) > 1 {
			r.change("config_paths", block.List(block.Strings(paths...)...))
		} else {
			r.change("config_path", block.String(append(paths, "~/.kube/config")[0]))
		}
		r.leave("Check that this kubeconfig has the cluster that you mean, and set config_context. Without " +
			"config_context, the provider uses the current context.")
	}
	body := r.takeSettings()
	if len(parseFragment(body.String()).hidden) > 0 && u.Sibling != nil && r.Block == u.Sibling.Block {
		r.leave(
			"The settings hold a literal that may be a secret. Move it into a variable, and use that in both blocks.",
		)
	}
	if u.Own == nil {
		if u.Type == "flux" {
			body = append(
				body,
				block.Item{Name: "git", Body: block.Body{{Name: "url", Value: blank("url")}}, Object: true},
			)
		}
		r.add(block.Body{{Name: "provider " + string(block.String(u.Ref.Name)), Body: body, Keep: true}}.String())
		return d
	}
	for _, field := range u.Own.Block.Fields {
		if isConnectionSetting(field.Name) && !slices.Contains(r.carried, field.Name) && !r.manual {
			r.leave("Check whether %s (%s) is still needed.", field.Name, config.Place(field.Whole))
		} else if field.Name == "exec" {
			r.set(u.Own.Block, block.Item{Name: "exec"})
		}
	}
	r.set(u.Own.Block, body...)
	return d
}

// usesHelm3 goes by the versions that are locked or allowed, and then by the syntax that the configuration uses.
func (p *planner) usesHelm3(u *check.Unconfigured) bool {
	versions, written := p.cfg.ProviderVersions("helm"), u.Users[0].Field("set")
	if u.Own != nil {
		written = cmp.Or(u.Own.Block.Field("kubernetes"), written)
	}
	if three := (config.Version{3}); versions.AllFrom(three) || versions.AllBefore(three) || written == nil {
		return !versions.AllBefore(three)
	}
	return written.Expr != nil
}

// rename gives an entry of required_providers the name that the provider's block and resources use.
func (d *draft) rename(u *check.Unconfigured) {
	entry := itemAfter(u.Misnamed.Field("value"), nil)
	entry.Name = u.Type
	for _, settings := range d.in.Blocks("terraform") {
		if list, _ := settings.Section("required_providers"); list.Field(u.Ref.Name) != nil {
			d.set(list, block.Item{Name: u.Ref.Name}, entry)
		}
	}
	if slices.ContainsFunc(d.in.Blocks("provider", config.Managed, config.Data), func(t config.Term) bool {
		return t.ProviderRef().Name == u.Ref.Name
	}) {
		d.leave("Rename the other uses of %s too.", u.Ref.Name)
	}
}

func (p *planner) selectAlias(u *check.Unselected) *draft {
	d := p.newDraft(u.Site.In, u.Site, u.Faults)
	var chosen block.Body
	for _, providerType := range u.Types {
		var names []string
		for _, choice := range u.Choices[providerType] {
			names = append(names, choice.String())
		}
		item := block.Item{Name: "provider", Value: block.Expr(names[0])}
		if u.Site.Name == config.ModuleCall {
			item.Name = u.Site.Child().LocalName(providerType)
		}
		if d.in.Provider(u.Choices[providerType][0]).Field("for_each") != nil {
			item.Value += "[" + blank("key") + "]"
		}
		if chosen = append(chosen, item); len(names) > 1 || p.InPod() {
			d.leave("Choose the cluster that you mean: %s.", strings.Join(names, " or "))
		}
	}
	switch passed := u.Site.Get("providers"); {
	case u.Site.Name != config.ModuleCall:
		d.set(u.Site, chosen...)
	case !passed.Absent():
		d.set(passed, chosen...)
	default:
		d.set(u.Site, block.Item{Name: "providers", Body: chosen, Object: true})
	}
	return d
}
