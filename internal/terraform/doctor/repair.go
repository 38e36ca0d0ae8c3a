package doctor

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/kubetoken/kubetoken/internal/broker"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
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

	byRoot        map[string]int
	needsBrokerCA bool
}

func (r *Repair) countIn(root string) int {
	if r == nil {
		return 0
	}
	return r.byRoot[root]
}

// One fix can make another complete, and a second run must find nothing more to do.
const mostRounds = 4

// repair works out every root's fixes in memory, each on top of the last, and only then saves them.
func (r *run) repair(ctx context.Context) (*Repair, error) {
	repair := &Repair{Files: []string{}, Steps: []string{}, byRoot: map[string]int{}}
	files := changeSet{}
	for _, dir := range r.roots {
		reader := (&config.Reader{}).With(files.contents())
		for range mostRounds {
			// Run reports the error of a root that cannot be read, once the others are done.
			e, _ := r.examine(reader, dir)
			repair.record(dir, e.fixes)
			if repair.needsBrokerCA && !r.Machine.HasBrokerCA {
				repair.BrokerCA, r.Machine.HasBrokerCA = r.Machine.BrokerCA, true
			}
			contents := fix.Apply(e.fixes)
			if len(contents) == 0 {
				break
			}
			files.add(e.cfg, contents)
			reader = reader.With(contents)
		}
	}
	if repair.BrokerCA != "" {
		if err := broker.Init(ctx, filepath.Dir(r.Machine.BrokerCA)); err != nil {
			return nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(files)) {
		file := files[key]
		repair.Files = append(repair.Files, file.path)
		repair.Diff += fix.Diff(file.path, file.old, file.updated)
	}
	return repair, files.save(ctx)
}

func (r *Repair) record(root string, fixes []*fix.Fix) {
	for _, f := range fixes {
		if !f.Ready {
			continue
		}
		r.Faults, r.byRoot[root] = r.Faults+len(f.Faults), r.byRoot[root]+len(f.Faults)
		r.needsBrokerCA = r.needsBrokerCA || f.NeedsBrokerCA
		for _, step := range f.Steps {
			if !slices.Contains(r.Steps, step) {
				r.Steps = append(r.Steps, step)
			}
		}
	}
}
