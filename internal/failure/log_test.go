package failure

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func TestVersion1StillOpensAfterATornWrite(t *testing.T) {
	home := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(home, "failures.log"), []byte(`
{"version":1,"time":"2030-01-01T00:00:00Z","command":"kubetoken eks","code":12,"message":"m","hint":"h"}
{"version":1,"ti`), 0o600))
	Log(home, "kubetoken aks", credential.Errorf(credential.NotFound, "no k8s-aws-v1.abc"))
	got := Recent(home)
	want := Entry{1, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), "kubetoken eks", 12, "m", "h"}
	if len(got) != 2 || got[0] != want || got[1].Code != 13 || got[1].Message != "no [redacted]" {
		t.Errorf("got %+v", got)
	}
}

func TestLogIsBounded(t *testing.T) {
	home := t.TempDir()
	for range 150 {
		Log(home, "kubetoken eks", errors.New(strings.Repeat("x", 3000)))
	}
	Log(home, "kubetoken eks", errors.New("last"))
	entries := Recent(home)
	if size := len(testkit.JSON(entries)); size > 140<<10 || len(entries) < 30 ||
		entries[len(entries)-1].Message != "last" {
		t.Errorf("%d entries in %d bytes", len(entries), size)
	}
}

// Whatever the log held, and whatever the message, the next failure can be read back.
func FuzzAppend(f *testing.F) {
	f.Add([]byte(`{"version":1,"ti`), "two\nlines")
	f.Add([]byte("null\n[]\r\n{\"version\":2}\x00"), "a"+strings.Repeat("ü", longestText))
	f.Add([]byte{}, "\xff\"}\n{\"version\":1}")
	f.Fuzz(func(t *testing.T, old []byte, message string) {
		home := t.TempDir()
		testkit.Must(t, os.WriteFile(filepath.Join(home, currentName), old, 0o600))
		before := len(Recent(home))
		Log(home, "kubetoken eks", credential.Errorf(credential.Denied, "%s", message))
		entries := Recent(home)
		if len(entries) != before+1 {
			t.Fatalf("%d entries became %d", before, len(entries))
		}
		if last := entries[before]; last.Code != 12 || !utf8.ValidString(last.Message) ||
			len(last.Message) > longestText+len("…") {
			t.Errorf("got %+v", last)
		}
	})
}
