package fix

import (
	"fmt"
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// try applies each ready draft in memory, and makes it manual if it leaves or adds a fault.
// It returns the configuration after the other drafts, or nil if there are none.
func (p *planner) try(drafts []*draft, before check.Faults) (after *config.Config) {
	var passed []*draft
	for _, d := range drafts {
		if !d.ready() {
			continue
		}
		if cfg, failure := p.trial(append(passed, d), before); failure == "" {
			passed, after = append(passed, d), cfg
		} else {
			d.leave("These changes are not enough: %s", failure)
		}
	}
	return after
}

func (p *planner) reload(drafts []*draft) (*config.Config, error) {
	var all []replacement
	for _, d := range drafts {
		if d.ready() {
			all = append(all, d.replacements()...)
		}
	}
	return p.Reader.With(apply(all)).Load(p.cfg.Root.Dir, p.Getenv)
}

// trial says what is wrong with the configuration that the drafts give, or returns "".
func (p *planner) trial(drafts []*draft, before check.Faults) (after *config.Config, failure string) {
	after, err := p.reload(drafts)
	if err != nil || after.Incomplete {
		return nil, "a file would no longer parse."
	}
	mayRemain := map[string]bool{}
	for _, fault := range before {
		mayRemain[fault.Key] = true
	}
	for _, d := range drafts {
		for _, fault := range d.faults {
			delete(mayRemain, fault.Key)
		}
	}
	// A fix that needs the broker's CA file also writes it.
	machine := p.Machine
	machine.HasBrokerCA = true
	for _, fault := range check.Run(after, machine).Faults() {
		if !mayRemain[fault.Key] {
			return nil, fmt.Sprintf("it would leave a fault of the kind %s. %s", fault.Kind, fault.Message)
		}
	}
	if after.HasCycle() && !p.cfg.HasCycle() {
		return nil, "it would add a dependency cycle, because the cluster waits for something that uses the provider."
	}
	return after, ""
}

// removeUnused removes the data sources for a cluster or a token that only the old settings used.
// They would keep a token in the state, or fail the first plan. Removing one can leave another unused.
func (p *planner) removeUnused(drafts []*draft, after *config.Config) {
	for removed := after != nil; removed; {
		removed = false
		for _, d := range drafts {
			i := slices.IndexFunc(after.Modules, func(m *config.Module) bool { return m.Dir == d.in.Dir })
			if !d.ready() || i < 0 {
				continue
			}
			before, now := d.in.Referenced(), after.Modules[i].Referenced()
			for _, t := range d.in.Blocks(config.Data) {
				if t.Source() != "" && before[t.Reference()] && !now[t.Reference()] && !slices.Contains(d.removed, t) &&
					t.Field("lifecycle") == nil && d.whyNotEditable(t) == "" {
					d.removed, removed = append(d.removed, t), true
				}
			}
		}
		if removed {
			after, _ = p.reload(drafts)
		}
	}
}
