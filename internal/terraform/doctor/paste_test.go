package doctor_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// pastePrintedFixes does what a person would do with the fixes that doctor prints for main.tf, one fix at a time.
func (l *liveCase) pastePrintedFixes() {
	const path = folder + "/main.tf"
	place := regexp.MustCompile(`(?m)^# (?:Replace .*:(\d+)-(\d+) with|Add this to .*):\n`)
	for range decode(l.t, l.doctor("-o", "json")).Findings {
		findings := decode(l.t, l.doctor("-o", "json")).Findings
		if len(findings) == 0 {
			return
		}
		printed, lines := "# "+findings[0].Fix.Summary+"\n"+findings[0].Fix.Block, strings.SplitAfter(
			l.Read(path),
			"\n",
		)
		texts := place.Split(printed, -1)[1:]
		for i, at := range slices.Backward(place.FindAllStringSubmatch(printed, -1)) {
			first, last := len(lines)+1, len(lines)
			if at[1] != "" {
				first, _ = strconv.Atoi(at[1])
				last, _ = strconv.Atoi(at[2])
			}
			lines = slices.Replace(lines, first-1, last, texts[i])
		}
		l.Write(path, strings.Join(lines, ""))
	}
}
