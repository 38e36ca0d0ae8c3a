// Package fix writes the changes for the faults that package check finds.
//
// One rule decides whether a fix edits files: the block is native HCL in a local module, and every expression can be
// copied as it is. Otherwise the fix is manual: it shows the block with what is left to fill in, and has no edits.
// A value that may be a secret is never copied, so all new text can be shown.
package fix

import (
	"cmp"
	"slices"

	"github.com/kubetoken/kubetoken/internal/diff"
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
	// Ready means that Apply can make the change. Unlike Complete, it is also true if Edits would show a hidden value.
	Ready bool `json:"-"`
	// NeedsBrokerCA means that `broker init` must run.
	NeedsBrokerCA bool `json:"-"`
	// Hunks show a Ready change, by file.
	Hunks map[string][]diff.Hunk `json:"-"`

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
	// Shared reports whether other root modules may call the module in dir.
	Shared func(dir string) bool
}

type planner struct {
	Options
	cfg        *config.Config
	usesBroker bool
	// labels holds the content of each new connection, by its folder and label.
	labels map[[2]string]string
}

// Plan returns fixes that together hold every fault once. The edits of one module form one fix.
func Plan(cfg *config.Config, found []*check.Subject, options Options) (fixes []*Fix) {
	p := &planner{Options: options, cfg: cfg, labels: map[[2]string]string{}}
	p.usesBroker = options.Method == Broker || (options.Method == "" && !check.AllowsEphemeral(cfg))
	var drafts []*draft
	for _, subject := range found {
		d := p.newDraft(subject)
		if subject.Connection != nil {
			d.fixConnection(subject.Connection)
		} else if subject.Setup != nil {
			d.fixSetup(subject.Setup)
		}
		d.review()
		drafts = append(drafts, d)
	}
	drafts = merge(drafts)
	p.removeUnused(drafts, p.try(drafts, check.FaultsOf(found)))
	for _, d := range drafts {
		fixes = append(fixes, d.finish())
	}
	return fixes
}

// Apply returns, by path, the new content of each file that the Ready fixes change.
func Apply(fixes []*Fix) map[string][]byte {
	var all []replacement
	for _, f := range fixes {
		all = append(all, f.replacements...)
	}
	slices.SortStableFunc(all, func(a, b replacement) int { return cmp.Compare(a.start, b.start) })
	contents := map[string][]byte{}
	for _, r := range slices.Backward(all) {
		content, isChanged := contents[r.file.Path]
		if !isChanged {
			content = r.file.Data
		}
		contents[r.file.Path] = slices.Concat(content[:r.start], []byte(r.text), content[r.end:])
	}
	return contents
}
