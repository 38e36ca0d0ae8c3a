package auth

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// A slot holds a call's digest, the time of its answer and the answer's expiry. The times are in Unix nanoseconds.
const (
	callersFile = "callers.v1"
	slots       = 1024
	digestSize  = 16
	slotSize    = digestSize + 8 + 8
)

// CredentialForClient is Credential for the process that ran this one. If that process is a Kubernetes client and
// asks again early, the cluster may have rejected its last credential.
func (c *Call) CredentialForClient(ctx context.Context) (credential.Credential, error) {
	home, err := c.Env().Home()
	// Only a Kubernetes client reruns a plugin after a 401. A script may ask twice for any reason.
	if err != nil || c.NoCache || c.Client.APIVersion == "" {
		return c.Credential(ctx, time.Time{})
	}
	caller, q := currentCaller(home, os.Args), question{Kind: askCredential}
	if answered, ok := caller.repeats(); ok {
		q.Rejected = answered
	}
	a, err := c.ask(ctx, q)
	if err == nil {
		caller.answered(a.Credential.Expiry)
	}
	return a.Credential, err
}

// caller is this process's call, as its parent made it.
//
// After a 401, client-go runs the plugin again and gives no reason. kubetoken detects this when the same parent process
// makes the same call before the reported expiry. Calls are recorded in a fixed table of slots, with no lock. A
// collision or a partial write only makes kubetoken miss one rerun.
type caller struct {
	home   string
	digest []byte
}

// currentCaller identifies the call by its parent, arguments and environment.
func currentCaller(home string, args []string) caller {
	parent := parentID()
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %q %q", parent, startTime(parent), args,
		slices.Sorted(slices.Values(os.Environ()))))
	return caller{home: home, digest: sum[:digestSize]}
}

func (c caller) offset() int64 { return int64(binary.BigEndian.Uint32(c.digest)%slots) * slotSize }

// repeats reports whether this call was answered before with a credential that
// should still be in use, and when.
func (c caller) repeats() (answered time.Time, ok bool) {
	f, err := host.OpenPrivate(filepath.Join(c.home, callersFile), os.O_RDONLY)
	if err != nil {
		return time.Time{}, false
	}
	defer f.Close()
	slot := make([]byte, slotSize)
	if _, err := f.ReadAt(slot, c.offset()); err != nil || !bytes.HasPrefix(slot, c.digest) {
		return time.Time{}, false
	}
	timeAt := func(i int) time.Time { return time.Unix(0, int64(binary.BigEndian.Uint64(slot[i:]))) }
	return timeAt(digestSize), time.Now().Before(timeAt(digestSize + 8))
}

// answered notes that the parent now holds a credential good until expiry.
func (c caller) answered(expiry time.Time) {
	// The folder exists once anything is cached, and until then there is nothing to replace.
	f, err := host.OpenPrivate(filepath.Join(c.home, callersFile), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return
	}
	defer f.Close()
	slot := binary.BigEndian.AppendUint64(slices.Clone(c.digest), uint64(time.Now().UnixNano()))
	_, _ = f.WriteAt(binary.BigEndian.AppendUint64(slot, uint64(expiry.UnixNano())), c.offset())
}
