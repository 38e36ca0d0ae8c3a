package auth

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

func TestOnlyTheSameCallBeforeExpiryRepeats(t *testing.T) {
	home := t.TempDir()
	repeats := func(args ...string) bool {
		_, ok := currentCaller(home, args).repeats()
		return ok
	}
	currentCaller(home, []string{"expired"}).answered(time.Now().Add(-time.Second))
	if repeats("expired") {
		t.Error("a call after the expiry counts as a rejection")
	}
	currentCaller(home, []string{"live"}).answered(time.Now().Add(time.Hour))
	if !repeats("live") || repeats("other") {
		t.Errorf("same arguments: %t, others: %t", repeats("live"), repeats("other"))
	}
	t.Setenv("AWS_PROFILE", "another")
	if repeats("live") {
		t.Error("a call with other variables counts as a rejection")
	}
}

func TestVersion1StillOpens(t *testing.T) {
	home := t.TempDir()
	slot, err := hex.DecodeString("00000400ffffffffffffffffffffffff" + "000000003b9aca00" + "7000000000000000")
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(filepath.Join(home, "callers.v1"), slot, 0o600))
	if answered, ok := (caller{home, slot[:16]}).repeats(); !ok || answered.Unix() != 1 {
		t.Errorf("got %s, %t", answered, ok)
	}
}
