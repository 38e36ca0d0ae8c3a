// Package doctor explains why a Terraform folder cannot reach its cluster, and can fix it. It runs nothing.
//
// Package config reads the folder, check finds the faults, and fix writes the changes.
// This package runs them for each root module, saves the result, and writes the report.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/fix"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const reportVersion = 1

// Request says what to examine, and what to do about it.
type Request struct {
	Dir     string
	Machine check.Machine
	// Method is fix.Provider, fix.Broker, or empty for the one that suits each root module.
	Method         string
	Fix, Recursive bool
}

// Report is the result of a Request. With Request.Fix, it describes the files as they are afterwards.
type Report struct {
	Version  int       `json:"version"`
	Findings []Finding `json:"findings"`
	// NotChecked names what could not be read or followed. Notes give the reasons, and other advice.
	NotChecked []string `json:"not_checked"`
	Notes      []string `json:"notes"`
	State
	// Roots is set by Request.Recursive, and Fixed by Request.Fix.
	Roots []Root  `json:"roots,omitempty"`
	Fixed *Repair `json:"fixed,omitempty"`

	files int
	// unreadable is the error of the first file that could not be read.
	unreadable error
}

// Finding is one fault.
type Finding struct {
	Kind    check.Kind `json:"kind"`
	File    string     `json:"file"`
	Line    int        `json:"line"`
	Column  int        `json:"column"`
	Message string     `json:"message"`
	// Fix is nil for broken syntax. Findings that one change fixes share it.
	Fix *fix.Fix `json:"fix,omitempty"`
}

// Root sums up one root module.
type Root struct {
	Dir    string `json:"dir"`
	Faults int    `json:"faults"`
	Fixed  int    `json:"fixed,omitempty"`
	// Error says why it could not be examined.
	Error string `json:"error,omitempty"`

	checkedInPart bool
}

// Err is the failure to end with after the report is shown, if a root module or a file could not be read.
func (r Report) Err() error {
	if i := slices.IndexFunc(r.Roots, func(root Root) bool { return root.Error != "" }); i >= 0 {
		return credential.Errorf(credential.Malformed, "%s was not examined: %s", r.Roots[i].Dir, r.Roots[i].Error)
	}
	return r.unreadable
}

// run is a Request in progress.
type run struct {
	Request
	roots []string
	// shared reports whether other root modules may call the module in dir.
	shared func(dir string) bool
}

// Run answers a request. It changes no file without Request.Fix.
func Run(ctx context.Context, request Request) (Report, error) {
	report := Report{Version: reportVersion, Findings: []Finding{}, Notes: []string{}, NotChecked: []string{}}
	r := &run{Request: request, roots: []string{request.Dir}}
	r.shared = func(dir string) bool {
		inside, err := filepath.Rel(config.RealPath(r.Dir), config.RealPath(dir))
		return err != nil || !filepath.IsLocal(inside)
	}
	if err := host.CheckPath(r.Dir); err != nil {
		return Report{}, err
	}
	if r.Recursive {
		tree, err := config.FindRoots(r.Dir)
		if err != nil {
			return Report{}, err
		}
		r.roots, r.shared, r.Machine.UsesTerragrunt = tree.Roots, tree.Shared, tree.HasUnits
	}
	if r.Fix {
		var err error
		if report.Fixed, err = r.repair(ctx); err != nil {
			return Report{}, err
		}
	}
	if err := r.describe(&report); err != nil {
		return Report{}, err
	}
	report.State = readState(ctx)
	return report, nil
}

// examination is what is wrong with one root module.
type examination struct {
	cfg      *config.Config
	findings []Finding
	fixes    []*fix.Fix
}

func (r *run) examine(dir string) (examination, error) {
	reader := &config.Reader{}
	cfg, err := reader.Load(dir, r.Machine.Getenv)
	if err != nil {
		return examination{}, err
	}
	e := examination{cfg: cfg}
	for _, broken := range cfg.Broken {
		message := broken.Summary + "."
		if broken.At.Start.Column > 1 {
			message = fmt.Sprintf("%s, at column %d.", broken.Summary, broken.At.Start.Column)
		}
		e.add(check.Fault{Kind: check.Syntax, At: broken.At, Message: message}, nil)
	}
	e.fixes = fix.Plan(cfg, check.Run(cfg, r.Machine),
		fix.Options{Machine: r.Machine, Method: r.Method, Reader: reader, Shared: r.shared})
	for _, f := range e.fixes {
		for _, fault := range f.Faults {
			e.add(fault, f)
		}
	}
	e.sort()
	return e, nil
}

func (e *examination) add(fault check.Fault, f *fix.Fix) {
	e.findings = append(e.findings, Finding{
		Kind: fault.Kind, File: fault.At.Filename, Line: fault.At.Start.Line, Column: fault.At.Start.Column,
		Message: redact.String(fault.Message), Fix: f,
	})
}

// sort orders the findings by place, and keeps together those that share a fix.
func (e *examination) sort() {
	slices.SortStableFunc(e.findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	first := map[*fix.Fix]int{}
	for i, finding := range slices.Backward(e.findings) {
		first[finding.Fix] = i
	}
	slices.SortStableFunc(e.findings, func(a, b Finding) int { return cmp.Compare(first[a.Fix], first[b.Fix]) })
}

// describe examines each root as it is on disk. A fault of a module that is called twice is listed once.
func (r *run) describe(report *Report) error {
	listed, noted, fixes := map[Finding]bool{}, map[string]bool{}, 0
	for _, dir := range r.roots {
		e, err := r.examine(dir)
		if r.Recursive {
			report.Roots = append(report.Roots,
				Root{Dir: dir, Faults: len(e.findings), Fixed: report.Fixed.countIn(dir), Error: describe(err)})
		} else if err != nil {
			return err
		}
		if err != nil {
			continue
		}
		for _, finding := range e.findings {
			key := finding
			if key.Fix = nil; listed[key] {
				continue
			}
			if finding.Fix != nil && finding.Fix.ID == 0 {
				fixes++
				finding.Fix.ID = fixes
			}
			listed[key], report.Findings = true, append(report.Findings, finding)
		}
		report.files, report.unreadable = report.files+e.cfg.Files, cmp.Or(report.unreadable, e.cfg.Unreadable)
		switch isEmpty := len(e.cfg.Root.Files) == 0 && !e.cfg.Incomplete; {
		case isEmpty && e.cfg.Unit != nil:
			e.cfg.Skip(
				"the Terragrunt unit ("+filepath.Join(dir, "terragrunt.hcl")+")",
				"it has no working copy in .terragrunt-cache. Run "+
					"`terragrunt init` in it first, or use --recursive if the units lie beneath it",
			)
		case isEmpty:
			e.cfg.Note("%s has no .tf, .tofu or .tf.json file. For root modules beneath it, use --recursive.", dir)
		}
		if r.Recursive {
			report.Roots[len(report.Roots)-1].checkedInPart = len(e.cfg.Skipped) > 0
		}
		for _, what := range e.cfg.Skipped {
			if what = redact.String(what); !noted[what] {
				noted[what], report.NotChecked = true, append(report.NotChecked, what)
			}
		}
		for _, note := range e.cfg.Notes {
			if r.Recursive {
				note = dir + ": " + note
			}
			if !noted[note] {
				noted[note], report.Notes = true, append(report.Notes, redact.String(note))
			}
		}
	}
	return nil
}
