package redact

import "strings"

// Line redacts text and joins its lines, for a table cell or a report.
func Line(text string) string { return strings.Join(strings.Fields(String(text)), " ") }

// Excerpt is Line for a message from a server or another program, cut to 400 bytes.
// It redacts first, because a secret that is cut in two would not be recognised.
func Excerpt(text string) string {
	const longest = 400
	line := Line(text)
	if len(line) > longest {
		return strings.ToValidUTF8(line[:longest], "") + "..."
	}
	return line
}
