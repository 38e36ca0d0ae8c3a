package source

import "slices"

// Ranked returns the Overrides for groups of variables of which a source uses the first that is set.
// A provider block that sets a variable of one group hides the shell's variables of all earlier groups.
func Ranked(groups ...[]string) (overrides []Override) {
	for i := 1; i < len(groups); i++ {
		overrides = append(overrides, Override{Set: groups[i], Hides: slices.Concat(groups[:i]...)})
	}
	return overrides
}

// RankedNames is Ranked for groups of one variable each.
func RankedNames(names ...string) []Override {
	return Ranked(slices.Collect(slices.Chunk(names, 1))...)
}
