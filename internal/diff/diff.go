// Package diff shows what a command changes in a file.
//
// A caller builds the lines from fields that it understands. It never passes the file's own lines, in which a key, a
// comment or the rest of a JSON line may hold a secret.
package diff

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
)

// Line is one line before and after. An empty side means that it is added or removed.
type Line struct{ Old, New string }

// Hunk is one thing that changes, with the line of the file on which it starts.
type Hunk struct {
	Title string
	Line  int
	Lines []Line
}

// Format writes hunks in the manner of a unified diff. It returns "" for none.
func Format(path string, hunks []Hunk) string {
	if len(hunks) == 0 {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "--- %s\n+++ %[1]s\n", path)
	for _, hunk := range hunks {
		fmt.Fprintf(&out, "@@ %s, line %d @@\n", hunk.Title, hunk.Line)
		for _, line := range hunk.Lines {
			if line.Old == line.New {
				out.WriteString(" " + line.New + "\n")
				continue
			}
			if line.Old != "" {
				out.WriteString("-" + line.Old + "\n")
			}
			if line.New != "" {
				out.WriteString("+" + line.New + "\n")
			}
		}
	}
	return redact.String(out.String())
}

// Above this many pairs of lines, Compare shows the whole range as replaced.
const mostPairs = 1 << 20

// Compare matches the lines that are equal or differ only in alignment.
func Compare(old, updated []string) []Line {
	a, b := unaligned(old), unaligned(updated)
	head, tail := 0, 0
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	for head+tail < min(len(a), len(b)) && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	common := commonLengths(a[head:len(a)-tail], b[head:len(b)-tail])
	var lines []Line
	for i, j := 0, 0; i < len(a) || j < len(b); {
		switch {
		case i < len(a) && j < len(b) && a[i] == b[j] && (i < len(a)-tail) == (j < len(b)-tail):
			lines = append(lines, Line{updated[j], updated[j]})
			i, j = i+1, j+1
		case j == len(b)-tail || (i < len(a)-tail && common(i+1-head, j-head) >= common(i-head, j+1-head)):
			lines = append(lines, Line{Old: old[i]})
			i++
		default:
			lines = append(lines, Line{New: updated[j]})
			j++
		}
	}
	return lines
}

// unaligned keeps each line's indentation, and reduces every other run of spaces to one.
func unaligned(lines []string) []string {
	lines = slices.Clone(lines)
	for i, line := range lines {
		lines[i] = line[:len(line)-len(strings.TrimLeft(line, " "))] + strings.Join(strings.Fields(line), " ")
	}
	return lines
}

// commonLengths returns the length of the longest common subsequence of a[i:] and b[j:].
func commonLengths(a, b []string) func(i, j int) int32 {
	width := len(b) + 1
	if len(a)*len(b) > mostPairs {
		return func(int, int) int32 { return 0 }
	}
	table := make([]int32, (len(a)+1)*width)
	for i := range slices.Backward(a) {
		for j := range slices.Backward(b) {
			if table[i*width+j] = max(table[(i+1)*width+j], table[i*width+j+1]); a[i] == b[j] {
				table[i*width+j] = table[(i+1)*width+j+1] + 1
			}
		}
	}
	return func(i, j int) int32 { return table[i*width+j] }
}
