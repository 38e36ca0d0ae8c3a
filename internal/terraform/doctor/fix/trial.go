package fix

import (
	"fmt"
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// Each trial checks the whole configuration, so their number is limited.
const mostTrials = 16

// try applies the ready drafts in memory, and makes those manual that leave or add a fault.
// It returns the configuration after the others, or nil if there are none.
func (p *planner) try(drafts []*draft, before check.Faults) (after *config.Config) {
	var passed []*draft
	pending := [][]*draft{slices.DeleteFunc(slices.Clone(drafts), func(d *draft) bool { return !d.ready() })}
	for trials := 1; len(pending) > 0 && len(pending[0]) > 0; trials, pending = trials+1, pending[1:] {
		candidates := pending[0]
		cfg, failure := p.trial(slices.Concat(passed, candidates), before)
		switch half := len(candidates) / 2; {
		case failure == "":
			passed, after = append(passed, candidates...), cfg
		case half > 0 && trials < mostTrials:
			pending = append(pending, candidates[:half], candidates[half:])
		default:
			for _, d := range candidates {
				d.leave("This change is not enough: %s", failure)
			}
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
	after, err := p.reload(merge(drafts))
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
