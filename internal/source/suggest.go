package source

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agext/levenshtein"
)

// Suggest names the allowed flag, attribute or source that is closest to a misspelt one, or all of them if none is.
func Suggest(written string, allowed []string) string {
	const longest = 64
	// In other tools, `cluster` and `region` are called `cluster_name` and `region_name`.
	plain := func(name string) string {
		name = strings.ReplaceAll(strings.TrimLeft(name[:min(len(name), longest)], "-"), "-", "_")
		return strings.TrimSuffix(strings.ToLower(name), "_name")
	}
	written = plain(written)
	distance := func(name string) int { return levenshtein.Distance(written, plain(name), nil) }
	closest := slices.MinFunc(allowed, func(a, b string) int { return distance(a) - distance(b) })
	if distance(closest) > 2 {
		i := slices.IndexFunc(allowed, func(name string) bool {
			return strings.HasSuffix(written, "_"+plain(name)) || strings.HasPrefix(written, plain(name)+"_") ||
				strings.HasPrefix(plain(name), written+"_")
		})
		if i < 0 {
			return "use one of " + strings.Join(allowed, ", ")
		}
		closest = allowed[i]
	}
	return "did you mean " + strconv.Quote(closest) + "?"
}
