package host

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitting(t *testing.T) {
	for _, c := range []struct {
		line           string
		posix, windows []string
	}{
		{`a  "b c"d ""`, []string{"a", "b cd", ""}, []string{"a", "b cd", ""}},
		{`'a b' $HOME #c`, []string{"a b", "$HOME", "#c"}, []string{"'a", "b'", "$HOME", "#c"}},
		{`"C:\Program Files\x.exe" a\ b`, []string{`C:\Program Files\x.exe`, "a b"},
			[]string{`C:\Program Files\x.exe`, `a\`, "b"}},
		{`"a\\" \"b`, []string{`a\`, `"b`}, []string{`a\`, `"b`}},
		{`a\`, nil, []string{`a\`}},
		{`"a`, nil, nil},
	} {
		posix, _ := SplitPOSIX(c.line)
		windows, _ := splitWindows(c.line)
		if !slices.Equal(posix, c.posix) || !slices.Equal(windows, c.windows) {
			t.Errorf("%s: got %q and %q", c.line, posix, windows)
		}
	}
}

func FuzzSplitting(f *testing.F) {
	f.Add(`a "b\" c" 'd' \\`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = SplitPOSIX(text)
		_, _ = splitWindows(text)
		if got, err := SplitPOSIX("'" + strings.ReplaceAll(text, "'", `'\''`) + "'"); err != nil ||
			!slices.Equal(got, []string{text}) {
			t.Errorf("quoted %q came back as %q, %v", text, got, err)
		}
	})
}
