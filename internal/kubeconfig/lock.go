package kubeconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/kubetoken/kubetoken/internal/deadline"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	lockPoll    = 10 * time.Millisecond
	longestWait = 2 * time.Minute
	// kubectl holds its lock for milliseconds, so one this old has lost its holder.
	abandonedAfter = 10 * time.Second
)

// lock takes kubectl's lock, a file named FILE.lock, for target and for the link
// that leads to it. Such a file outlives a killed holder, so an old one is
// removed; waitForTurn keeps two callers from doing that at once.
func lock(ctx context.Context, path, target string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	endTurn, ok := waitForTurn(ctx, filepath.Dir(target))
	if !ok {
		return nil, busy(target)
	}
	release, err := lockAsKubectl(ctx, target)
	if err != nil {
		endTurn()
		return nil, err
	}
	unlock = func() { release(); endTurn() }
	if info, statErr := os.Lstat(path); statErr != nil || info.Mode()&fs.ModeSymlink == 0 {
		return unlock, nil //nolint:nilerr // a missing file is no link
	}
	releaseLink, err := lockAsKubectl(ctx, path)
	switch {
	case err == nil:
		return func() { releaseLink(); release(); endTurn() }, nil
	case ctx.Err() != nil:
		unlock()
		return nil, err
	}
	// Where the link's folder cannot be written, kubectl cannot edit through it either.
	return unlock, nil
}

func lockAsKubectl(ctx context.Context, path string) (release func(), err error) {
	name := path + ".lock"
	var holder fs.FileInfo
	var firstSeen time.Time
	for {
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			return func() { _ = f.Close(); _ = os.Remove(name) }, nil
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("cannot lock %s: %w", path, err)
		}
		if info, err := os.Lstat(name); err == nil {
			// Its age is also measured here, because a file server's clock may run ahead.
			if holder == nil || !holder.ModTime().Equal(info.ModTime()) {
				holder, firstSeen = info, time.Now()
			}
			if max(time.Since(info.ModTime()), time.Since(firstSeen)) > abandonedAfter && os.Remove(name) == nil {
				continue
			}
		}
		if !deadline.Sleep(ctx, lockPoll) {
			return nil, busy(path)
		}
	}
}

func busy(path string) error {
	return credential.Errorf(credential.Unavailable, "%s is locked by another program", path).
		WithHint("let that program finish; if none is running, remove %s.lock", path)
}
