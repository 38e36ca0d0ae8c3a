package fix

import (
	"io/fs"
	"os"
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// reload reads the configuration as the ready drafts would leave it. It returns nil if that does not parse.
func (p *planner) reload(drafts []*draft) *config.Config {
	var fixes []*Fix
	for _, d := range drafts {
		if d.ready() {
			fixes = append(fixes, &Fix{replacements: d.replacements()})
		}
	}
	if after, err := p.Reader.With(Apply(fixes)).Load(p.cfg.Root.Dir, p.Getenv); err == nil && !after.Incomplete {
		return after
	}
	return nil
}

// try applies each ready draft in memory, and makes it manual if it leaves or adds a fault.
// It returns the configuration after the other drafts, or nil if there are none.
func (p *planner) try(drafts []*draft, before check.Faults) (passed *config.Config) {
	// A fix that needs the broker's CA file also writes it.
	machine := p.Machine
	machine.HasBrokerCA = true
	for i, d := range drafts {
		if !d.ready() {
			continue
		}
		after := p.reload(drafts[:i+1])
		if after == nil {
			d.leave("With these changes, a file would no longer parse.")
			continue
		}
		for _, fault := range check.FaultsOf(check.Run(after, machine)) {
			isSame := func(other check.Fault) bool { return other.Key == fault.Key }
			if slices.ContainsFunc(d.faults, isSame) || !slices.ContainsFunc(before, isSame) {
				d.leave("These changes would leave a fault of the kind %s. %s", fault.Kind, fault.Message)
			}
		}
		if after.HasCycle() && !p.cfg.HasCycle() {
			d.leave("These changes would add a dependency cycle: the cluster waits for a user of the provider.")
		}
		if d.ready() {
			passed = after
		}
	}
	return passed
}

// removeUnused removes the data sources for a cluster or a token that only the old settings used.
// They would keep a token in the state, or fail the first plan. Removing one can leave another unused.
func (p *planner) removeUnused(drafts []*draft, after *config.Config) {
	for _, d := range drafts {
		// doctor does not read test files, which may use a data source.
		tests, _ := fs.Glob(os.DirFS(d.in.Dir), "*.t*test.*")
		nested, _ := fs.Glob(os.DirFS(d.in.Dir), "*/*.t*test.*")
		canRemove := d.ready() && len(tests)+len(nested) == 0
		for count := -1; canRemove && after != nil && count < len(d.removed); after = p.reload(drafts) {
			count = len(d.removed)
			i := slices.IndexFunc(after.Modules, func(m *config.Module) bool { return m.Dir == d.in.Dir })
			before, now := d.in.Referenced(), after.Modules[i].Referenced()
			for _, t := range d.in.Blocks(config.Data) {
				if t.Source() != "" && before[t.Reference()] && !now[t.Reference()] && t.Field("lifecycle") == nil &&
					d.whyNotEditable(t) == "" {
					d.removed = appendNew(d.removed, t)
				}
			}
		}
		if after == nil {
			d.removed = nil
		}
	}
}
