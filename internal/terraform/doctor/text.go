package doctor

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/fix"
)

const pageWidth = 100

// Text is the report for a person.
func (r Report) Text() string {
	var b strings.Builder
	if r.Fixed != nil {
		r.Fixed.writeText(&b)
	}
	for i, finding := range r.Findings {
		fmt.Fprintf(&b, "%s:%d: %s\n%s\n", redact.String(finding.File), finding.Line, finding.Kind,
			wrap(finding.Message, "  ", "  "))
		if f := finding.Fix; f != nil && (i+1 == len(r.Findings) || r.Findings[i+1].Fix != f) {
			writeFix(&b, f)
		}
	}
	for _, note := range r.Notes {
		b.WriteString(wrap(note, "Note: ", "  ") + "\n")
	}
	r.writeFailures(&b)
	r.writeState(&b)
	r.writeRoots(&b)
	b.WriteString("\n" + r.verdict() + "\n" + r.notChecked())
	return b.String()
}

// writeFix leaves the block as it will stand in the file, so that it can be pasted.
func writeFix(b *strings.Builder, f *fix.Fix) {
	if f.Block != "" {
		fmt.Fprintf(b, "  %s\n\n%s\n", f.Summary, f.Block)
	}
	writeSteps(b, f.Steps)
}

func writeSteps(b *strings.Builder, steps []string) {
	for _, step := range steps {
		b.WriteString(wrap(step, "  - ", "    "))
	}
	if len(steps) > 0 {
		b.WriteString("\n")
	}
}

func (r *Repair) writeText(b *strings.Builder) {
	if r.Diff != "" {
		b.WriteString(r.Diff + "\n")
	}
	if r.BrokerCA != "" {
		fmt.Fprintf(b, "Wrote the broker's CA file, %s.\n\n", r.BrokerCA)
	}
	if len(r.Steps) > 0 {
		b.WriteString("Left for you:\n")
		writeSteps(b, r.Steps)
	}
}

func (r Report) writeRoots(b *strings.Builder) {
	if len(r.Roots) == 0 {
		return
	}
	b.WriteString("\n")
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	for _, root := range r.Roots {
		outcome := counted(root.Faults, "fault", "faults")
		if root.Error != "" {
			outcome = "not examined: " + root.Error
		} else if root.Faults == 0 {
			outcome = "no fault"
		}
		if root.Fixed > 0 {
			outcome = fmt.Sprintf("%d fixed, %s left", root.Fixed, outcome)
		}
		if root.checkedInPart {
			outcome += " (not everything was checked)"
		}
		fmt.Fprintf(table, "%s\t%s\n", redact.String(root.Dir), outcome)
	}
	_ = table.Flush()
}

// notChecked follows the verdict. The notes above it have the full list, with reasons.
func (r Report) notChecked() string {
	const mostNamed = 5
	named := slices.Clone(r.NotChecked[:min(len(r.NotChecked), mostNamed)])
	if len(named) == 0 {
		return ""
	} else if more := len(r.NotChecked) - mostNamed; more > 0 {
		named = append(named, fmt.Sprintf("and %d more", more))
	}
	return wrap(strings.Join(named, "; ")+".", "Not checked: ", "  ")
}

// verdict is the summary line.
func (r Report) verdict() string {
	where := counted(r.files, "file", "files")
	if len(r.Roots) > 0 {
		where = counted(len(r.Roots), "root module", "root modules")
	}
	faults, ready := counted(len(r.Findings), "fault", "faults"), 0
	for _, finding := range r.Findings {
		if finding.Fix != nil && finding.Fix.Ready {
			ready++
		}
	}
	switch {
	case r.files == 0 && len(r.Roots)+len(r.Findings)+len(r.NotChecked) == 0:
		return "No configuration found."
	case r.Fixed != nil && r.Fixed.Faults > 0:
		left := "No fault is left."
		if len(r.Findings) > 0 {
			left = faults + " left for you."
		} else if len(r.NotChecked) > 0 {
			left = "No fault is left in what was checked."
		}
		return fmt.Sprintf("Fixed %s, and changed %s. %s", counted(r.Fixed.Faults, "fault", "faults"),
			counted(len(r.Fixed.Files), "file", "files"), left)
	case len(r.Findings) == 0 && len(r.NotChecked) > 0:
		return "Checked " + where + " in part, and found no fault there."
	case len(r.Findings) == 0:
		return "No fault found in " + where + "."
	case r.Fixed != nil:
		return faults + " in " + where + ". Each fix needs a manual step, so nothing was changed."
	case ready > 0:
		return fmt.Sprintf("%s in %s. --fix can fix %d.", faults, where, ready)
	}
	return faults + " in " + where + "."
}

func (r Report) writeFailures(b *strings.Builder) {
	if len(r.Failures) == 0 {
		b.WriteString("Recent failures: none\n")
		return
	}
	b.WriteString("Recent failures, the newest last:\n")
	for _, f := range r.Failures {
		fmt.Fprintf(b, "  %s %s: exit %d, %s", f.Time.Format(time.RFC3339), f.Command, f.Code, f.Meaning)
		if f.Count > 1 {
			fmt.Fprintf(b, " (%d times)", f.Count)
		}
		b.WriteString("\n" + indented(f.Message, "    ") + "\n")
		if f.Hint != "" {
			b.WriteString(indented("hint: "+f.Hint, "    ") + "\n")
		}
	}
}

func (r Report) writeState(b *strings.Builder) {
	if r.Cache.Error != "" {
		fmt.Fprintf(b, "Cache: not in use: %s\n", r.Cache.Error)
	} else {
		fmt.Fprintf(b, "Cache: %s in %s\n", counted(r.Cache.Entries, "entry", "entries"), r.Cache.Dir)
	}
	for _, instance := range r.Broker.Running {
		fmt.Fprintf(b, "Broker: running at %s (pid %d) for: %s\n", instance.Addr, instance.PID,
			strings.Join(instance.Clusters, ", "))
	}
	switch {
	case r.Broker.Error != "":
		fmt.Fprintf(b, "Broker: %s\n", r.Broker.Error)
	case len(r.Broker.Running) > 0:
	case r.Broker.CA == "":
		b.WriteString("Broker: not in use\n")
	default:
		b.WriteString("Broker: not running; a call with --broker starts it\n")
	}
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// wrap breaks text into lines that begin with first, then with rest. A command in backticks stays on one line.
func wrap(text, first, rest string) string {
	var words []string
	for _, word := range strings.Fields(text) {
		if last := len(words) - 1; last >= 0 && strings.Count(words[last], "`") == 1 {
			words[last] += " " + word
		} else {
			words = append(words, word)
		}
	}
	var lines strings.Builder
	line := first
	for i, word := range words {
		if i > 0 && len(line)+len(word) >= pageWidth {
			lines.WriteString(line + "\n")
			line = rest
		} else if i > 0 {
			line += " "
		}
		line += word
	}
	return lines.String() + line + "\n"
}

func indented(text, indent string) string {
	return indent + strings.ReplaceAll(text, "\n", "\n"+indent)
}
