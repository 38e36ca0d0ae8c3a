package redact

import (
	"strings"
	"testing"
)

func TestExcerpt(t *testing.T) {
	const secret = "a-secret-across-the-cut"
	Add(secret)
	padding := strings.Repeat("x", 390)
	for text, want := range map[string]string{
		"one \r\n\ttwo \x1b":    "one two",
		padding + secret:        padding + "[redacted]",
		padding + "123456789é!": padding + "123456789...",
	} {
		if got := Excerpt(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
