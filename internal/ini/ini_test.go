package ini

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	sections, err := Parse("; top\n[DEFAULT]\nlent = 1\nown = 1\n[a] note\nOwn: x=y # kept\ns3 =\n  k = v\n\n" +
		"  # gone\n  l = w\n")
	want := Settings{"lent": "1", "own": "x=y # kept", "s3": "\nk = v\nl = w"}
	if err != nil || len(sections) != 1 || sections[0].Name != "a" || !maps.Equal(sections[0].Settings, want) {
		t.Errorf("got %q, %v", sections, err)
	}
	for text, want := range map[string]string{
		"k = MARKER":           "line 1 comes before any [section]",
		"[a]\nMARKER":          "line 2 is neither a [section] nor a key = value",
		"[a]\nk=1\n\nK=MARKER": "line 4 repeats a key of its section",
		"[MARKER]\n[MARKER]":   "line 2 repeats an earlier [section]",
	} {
		if _, err := Parse(text); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[default]\nregion = eu-west-1\ns3 =\n  a = b\n[DEFAULT]\nx: y\n")
	f.Fuzz(func(t *testing.T, text string) {
		plain, err := Parse(text)
		commented, commentedErr := Parse("# note\n" + strings.ReplaceAll(text, "\n", " \n; note\n"))
		same := func(a, b Section) bool { return a.Name == b.Name && maps.Equal(a.Settings, b.Settings) }
		if (err == nil) != (commentedErr == nil) || !slices.EqualFunc(plain, commented, same) {
			t.Errorf("comments changed %q, %v to %q, %v", plain, err, commented, commentedErr)
		}
	})
}

func TestPairsKeepsCaseAndSkipsOtherLines(t *testing.T) {
	if got := Pairs("note\n Key = a=b \n"); !maps.Equal(got, Settings{"Key": "a=b"}) {
		t.Errorf("got %q", got)
	}
}
