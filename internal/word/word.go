// Package word recognises names that stay text in a URL or a program's arguments.
package word

import "strings"

// Is reports whether text is an ASCII letter or digit followed by more of them and of punctuation. "" passes.
func Is(text, punctuation string) bool {
	for i, r := range text {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if !alphanumeric && (i == 0 || !strings.ContainsRune(punctuation, r)) {
			return false
		}
	}
	return true
}
