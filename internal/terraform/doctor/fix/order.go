package fix

import (
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// keepOrder returns what a depends_on must name: the wanted blocks, and everything that the old settings waited for
// and the new ones do not.
func (r *rewiring) keepOrder(settings block.Body, wanted []config.Term) []config.Term {
	var old []config.Term
	for _, field := range r.Settings.Children() {
		if isConnectionSetting(field.Setting()) {
			old = append(old, r.Settings.Beside(field))
		}
	}
	kept := r.in.Dependencies(append(slices.Clone(wanted), r.in.Expression("{\n"+settings.String()+"}"))...)
	var lost []config.Term
	for _, t := range r.in.Dependencies(old...).Without(kept) {
		switch site := t.SeenFrom(r.in); {
		case slices.Contains(lost, site):
		case site.Absent() || (site != t && check.NeedsClusterAPI(r.cfg, site)):
			r.leave("The old settings made the cluster's contents wait for %s, which this module cannot name in "+
				"depends_on. Keep that order, for example through a variable or an output.", t.Title())
			return wanted
		default:
			lost = append(lost, site)
		}
	}
	for _, t := range lost {
		others := slices.DeleteFunc(slices.Clone(lost), func(other config.Term) bool { return other == t })
		if !r.in.Dependencies(others...).Has(t) {
			wanted = append(wanted, t)
		}
	}
	return wanted
}

// dependsOn returns a depends_on with the written items and the targets. It is empty if there are neither.
func dependsOn(written, targets []config.Term) block.Expr {
	var items []block.Expr
	add := func(text string) {
		if item := block.Expr(text); !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	for _, item := range written {
		add(withoutComments(item.Text()))
	}
	for _, target := range targets {
		add(target.Reference())
	}
	if len(items) == 0 {
		return ""
	}
	return block.List(items...)
}
