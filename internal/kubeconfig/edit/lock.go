package edit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	lockPoll    = 10 * time.Millisecond
	longestWait = 2 * time.Minute
	// kubectl holds its lock for milliseconds, and never waits for it.
	longestWaitForOthers = 10 * time.Second
)

// lock takes kubectl's lock, a file named FILE.lock, for target and for the link that leads to it.
//
// A killed process leaves that file behind, and its age proves nothing. So a lock file is removed only if a kubetoken
// on this machine wrote it. That process must be dead, because it would otherwise still hold the folder's lock.
func lock(ctx context.Context, path, target string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	unlockFolder, exclusive := lockFolder(ctx, filepath.Dir(target))
	if ctx.Err() != nil {
		unlockFolder()
		return nil, busy(target)
	}
	// Without the folder's lock, nothing could show that this holder has died.
	var signature []byte
	if host, err := os.Hostname(); err == nil && exclusive {
		signature = []byte("kubetoken on " + host + "\n")
	}
	release, err := lockAsKubectl(ctx, target, signature)
	if err != nil {
		unlockFolder()
		return nil, err
	}
	unlock = func() { release(); unlockFolder() }
	if info, statErr := os.Lstat(path); statErr != nil || info.Mode()&fs.ModeSymlink == 0 {
		return unlock, nil //nolint:nilerr // a missing file is no link
	}
	releaseLink, err := lockAsKubectl(ctx, path, signature)
	switch {
	case err == nil:
		return func() { releaseLink(); release(); unlockFolder() }, nil
	case credential.KindOf(err) == credential.Unavailable:
		unlock()
		return nil, err
	}
	// Where the link's folder cannot be written, kubectl cannot edit through it either.
	return unlock, nil
}

func lockAsKubectl(ctx context.Context, path string, signature []byte) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, longestWaitForOthers)
	defer cancel()
	name := path + ".lock"
	for began := time.Now(); ; {
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			_, _ = f.Write(signature)
			return func() { _ = f.Close(); _ = os.Remove(name) }, nil
		}
		// Windows denies access to a file for the moment that its removal takes.
		beingRemoved := runtime.GOOS == "windows" && errors.Is(err, fs.ErrPermission) &&
			time.Since(began) < longestWaitForOthers/2
		if !errors.Is(err, fs.ErrExist) && !beingRemoved {
			return nil, fmt.Errorf("cannot lock %s: %w", path, err)
		}
		if holder, _ := Read(name); signature != nil && bytes.Equal(holder, signature) && os.Remove(name) == nil {
			continue
		}
		if !callctx.Sleep(ctx, lockPoll) {
			return nil, busy(path)
		}
	}
}

func busy(path string) error {
	return credential.Errorf(credential.Unavailable, "%s is locked by another program", path).
		WithHint("let that program finish; if none is running, remove %s.lock", path)
}
