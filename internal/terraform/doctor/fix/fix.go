// Package fix writes the changes for the faults that package check finds.
//
// One rule decides whether a fix edits files: the block is native HCL in a local module, and every expression can be
// copied as it is. Otherwise the fix is manual: it shows the block with what is left to fill in, and has no edits.
// All text that is shown passes through hide.go.
package fix

import (
	"cmp"
	"slices"

	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
)

// Fix is a change for one or more faults.
type Fix struct {
	// ID is the same in all findings that share the fix.
	ID int `json:"id"`
	// Summary says where Block goes.
	Summary string `json:"summary"`
	// Block is for a person to paste. Edits make the same change for a program.
	Block string `json:"block,omitempty"`
	Edits []Edit `json:"edits,omitempty"`
	// Steps are what to do besides.
	Steps []string `json:"steps,omitempty"`
	// Complete is true if Edits make the whole change.
	Complete bool `json:"complete"`

	Faults check.Faults `json:"-"`
	// Ready means that Apply can make the change. Unlike Complete, it is also true if a hidden value must move.
	Ready bool `json:"-"`
	// NeedsBrokerCA means that `broker init` must run.
	NeedsBrokerCA bool `json:"-"`

	replacements []replacement
}

// Edit replaces the bytes from Start up to End of the file as it is now.
type Edit struct {
	File  string `json:"file"`
	Start int    `json:"start"`
	End   int    `json:"end"`
	Text  string `json:"text"`
}

// The ways to connect to a host that some plans do not know.
const (
	Provider = "provider"
	Broker   = "broker"
)

// Options are the inputs of Plan, besides the configuration and its faults.
type Options struct {
	check.Machine
	// Method is Provider or Broker. If it is empty, Plan chooses.
	Method string
	// Reader is the one that read the configuration.
	Reader *config.Reader
	// Shared reports whether other root modules call the module in dir. If it is nil, any outside the root is shared.
	Shared func(dir string) bool
}

type planner struct {
	Options
	cfg        *config.Config
	usesBroker bool
	// labels holds the label of each new connection, by folder and content.
	labels map[[2]string]string
}

// Plan returns fixes that together hold every fault once. The edits of one module form one fix.
func Plan(cfg *config.Config, found check.Result, options Options) []*Fix {
	p := &planner{Options: options, cfg: cfg, labels: map[[2]string]string{}}
	p.usesBroker = options.Method == Broker || (options.Method == "" && !check.AllowsEphemeral(cfg))
	var drafts []*draft
	for _, c := range found.Connections {
		drafts = append(drafts, p.fixConnection(c))
	}
	for _, u := range found.Unconfigured {
		drafts = append(drafts, p.configure(u))
	}
	for _, u := range found.Unselected {
		drafts = append(drafts, p.selectAlias(u))
	}
	for _, s := range found.Setups {
		drafts = append(drafts, p.fixSetup(s))
	}
	for _, d := range drafts {
		d.review()
	}
	drafts = merge(drafts)
	p.removeUnused(drafts, p.try(drafts, found.Faults()))
	fixes := make([]*Fix, len(drafts))
	for i, d := range drafts {
		fixes[i] = d.finish()
	}
	return fixes
}

// Apply returns, by path, the new content of each file that the Ready fixes change.
func Apply(fixes []*Fix) map[string][]byte {
	var all []replacement
	for _, f := range fixes {
		all = append(all, f.replacements...)
	}
	return apply(all)
}

func apply(all []replacement) map[string][]byte {
	slices.SortStableFunc(all, func(a, b replacement) int {
		return cmp.Or(cmp.Compare(a.file.Path, b.file.Path), cmp.Compare(a.start, b.start))
	})
	contents, done := map[string][]byte{}, 0
	for i, r := range all {
		path := r.file.Path
		contents[path] = append(append(contents[path], r.file.Data[done:max(done, r.start)]...), r.text...)
		if done = r.end; i+1 == len(all) || all[i+1].file != r.file {
			contents[path], done = append(contents[path], r.file.Data[done:]...), 0
		}
	}
	return contents
}
