package doctor

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/diff"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/fix"
)

// Repair is what --fix did.
type Repair struct {
	// Faults counts those that were fixed.
	Faults int      `json:"faults"`
	Files  []string `json:"files"`
	Diff   string   `json:"diff"`
	// Steps are what the applied fixes leave to a person.
	Steps []string `json:"steps"`
	// BrokerCA is the broker's CA file, if it had to be written.
	BrokerCA string `json:"broker_ca,omitempty"`

	byRoot map[string]int
}

func (r *Repair) countIn(root string) int {
	if r == nil {
		return 0
	}
	return r.byRoot[root]
}

// repair works out every root's fixes in memory, and only then saves them. No two roots can edit the same file.
func (r *run) repair(ctx context.Context) (*Repair, error) {
	repair := &Repair{Files: []string{}, Steps: []string{}, byRoot: map[string]int{}}
	files, hunks := changeSet{}, map[string][]diff.Hunk{}
	for _, dir := range r.roots {
		// Run reports the error of a root that cannot be read, once the others are done.
		e, _ := r.examine(dir)
		for _, f := range slices.DeleteFunc(e.fixes, func(f *fix.Fix) bool { return !f.Ready }) {
			repair.Faults, repair.byRoot[dir] = repair.Faults+len(f.Faults), repair.byRoot[dir]+len(f.Faults)
			if maps.Copy(hunks, f.Hunks); f.NeedsBrokerCA && !r.Machine.HasBrokerCA {
				repair.BrokerCA, r.Machine.HasBrokerCA = r.Machine.BrokerCA, true
			}
			for _, step := range f.Steps {
				if !slices.Contains(repair.Steps, step) {
					repair.Steps = append(repair.Steps, step)
				}
			}
			files.add(e.cfg, fix.Apply([]*fix.Fix{f}))
		}
	}
	if repair.BrokerCA != "" {
		if err := broker.Init(ctx, filepath.Dir(r.Machine.BrokerCA)); err != nil {
			return nil, err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		repair.Files, repair.Diff = append(repair.Files, path), repair.Diff+diff.Format(path, hunks[path])
	}
	return repair, files.save(ctx)
}
