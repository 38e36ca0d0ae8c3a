//go:build unix

package edit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/kubetoken/kubetoken/internal/callctx"
)

// lockFolder locks the folder itself, which leaves no file behind and ends with
// the process. Where a file system has no such locks, only FILE.lock is used.
func lockFolder(ctx context.Context, dir string) (end func(), exclusive bool) {
	f, err := os.Open(dir)
	if err != nil {
		return func() {}, false
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) || !callctx.Sleep(ctx, lockPoll) {
			return func() { _ = f.Close() }, err == nil
		}
	}
}

func setAccess(f *os.File, mode fs.FileMode, like fs.FileInfo) error {
	created, err := f.Stat()
	if err != nil {
		return err
	}
	if like != nil {
		have, want := created.Sys().(*syscall.Stat_t), like.Sys().(*syscall.Stat_t)
		if have.Uid != want.Uid || have.Gid != want.Gid {
			// A group that has no access may change: its owner need not belong to it.
			if err := f.Chown(int(want.Uid), int(want.Gid)); err != nil && (have.Uid != want.Uid || mode&0o070 != 0) {
				return fmt.Errorf("cannot keep its owner: %w", err)
			}
		}
	}
	if created.Mode().Perm() == mode {
		return nil
	}
	return f.Chmod(mode)
}

func rename(from, to string) error {
	if err := os.Rename(from, to); errors.Is(err, syscall.EBUSY) {
		return fmt.Errorf(
			"a file that is mounted by itself cannot be replaced in one step; mount its folder instead: %w", err)
	} else if err != nil {
		return err
	}
	// Not every file system can sync a folder, and the file is already in place.
	if dir, err := os.Open(filepath.Dir(to)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}
