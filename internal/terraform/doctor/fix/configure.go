package fix

import (
	"cmp"
	"strings"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// configure suggests settings for a provider that has none. Which cluster is meant is a guess, so it edits nothing.
func (p *planner) configure(u *check.Unconfigured) *draft {
	r := &rewiring{draft: p.newDraft(u.In, u.Faults[0].Value, u.Faults)}
	r.Type, r.Users = u.Type, u.Users
	provider := block.Provider{Name: u.Ref.Name, Alias: u.Ref.Alias}
	if check.IsNested(u.Type) {
		provider.Syntax = block.Helm3
		if u.Type == "helm" && p.cfg.ProviderVersions(u.Type).AllBefore(config.Version{3}) {
			provider.Syntax = block.Helm2
		}
	}
	switch clusters := p.cfg.Clusters(); {
	case r.manual:
		return r.draft
	case len(clusters) == 1 && !p.usesBroker:
		provider.Connection = block.Through(r.addConnection(config.Origin{Term: clusters[0]}))
		r.leave("Check that %s is the cluster that you mean.", clusters[0].Title())
	default:
		path := block.String(cmp.Or(p.Getenv("KUBECONFIG"), "~/.kube/config"))
		provider.Connection = block.Body{{Name: "config_path", Value: path}}
		r.leave("Check that this one kubeconfig file has the cluster that you mean, and set config_context.")
	}
	if r.add(provider.String()); r.at.Name == "provider" {
		r.step("Merge the new settings into the block at %s.", config.Place(r.at.Whole))
	}
	if p.InPod() {
		r.step("If you mean the pod's own cluster, add an empty provider block instead.")
	}
	return r.draft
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
