// Package edit edits users' kubeconfig files without losing anything in them.
package edit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const mostLinks = 40

// Read returns the file's bytes as they are. A missing file is fs.ErrNotExist.
func Read(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		// ReadFile would take a new file with an odd name for misplaced content.
		return nil, err
	case err == nil && !info.Mode().IsRegular():
		// Opening a FIFO would block.
		return nil, credential.Errorf(credential.Malformed, "%s is not a regular file", path)
	}
	return host.ReadFile(path, kubeconfig.MaxSize)
}

// Update replaces the file with what change makes of it, in one step and under
// a lock that kubectl honours too. It keeps the file's mode and owner and the
// links to it. A missing file reaches change as nil and is created as 0600.
// Nothing is saved that client-go cannot load.
// After an error, or when change returns the same bytes, the file is untouched.
func Update(ctx context.Context, path string, change func(old []byte) ([]byte, error)) error {
	if _, err := Read(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	target, err := followLinks(path)
	if err != nil {
		return err
	}
	// A lock file that stayed would stop kubectl.
	ctx, releaseSignals := host.HoldSignals(ctx)
	defer releaseSignals()
	unlock, err := lock(ctx, path, target)
	if err != nil {
		return err
	}
	defer unlock()

	old, err := Read(target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	updated, err := change(bytes.Clone(old))
	if err != nil {
		return err
	}
	if bytes.Equal(old, updated) {
		return nil
	}
	if err := checkResult(path, old, updated); err != nil {
		return err
	}
	return Replace(target, updated)
}

// UpdateWithBackup is Update, but saves the old content first if change asks for that. It returns the backup's path,
// or "". After an error there is no backup.
func UpdateWithBackup(
	ctx context.Context, path string, change func(old []byte) (updated []byte, backUp bool, err error),
) (backup string, err error) {
	err = Update(ctx, path, func(old []byte) ([]byte, error) {
		updated, backUp, err := change(old)
		if err != nil || !backUp {
			return updated, err
		}
		saved, err := saveBackup(path, old)
		if err != nil {
			return nil, fmt.Errorf("cannot keep a backup: %w", err)
		}
		backup = saved
		return updated, nil
	})
	if err != nil && backup != "" {
		_ = os.Remove(backup)
		backup = ""
	}
	return backup, err
}

// saveBackup writes data beside path, for its owner only, under a name that no file has yet.
func saveBackup(path string, data []byte) (string, error) {
	original, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	for n := 1; ; n++ {
		name := path + ".kubetoken-backup"
		if n > 1 {
			name += "." + strconv.Itoa(n)
		}
		if err := create(name, data, 0o600, original); !errors.Is(err, fs.ErrExist) {
			return name, err
		}
	}
}

// followLinks returns the file that path leads to, which may not exist yet, and creates its folder.
func followLinks(path string) (string, error) {
	for range mostLinks {
		// Split does not clean the path, which would be wrong for ".." after a link.
		dir, name := filepath.Split(path)
		if err := os.MkdirAll(dir+".", 0o700); err != nil {
			return "", err
		}
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, nil //nolint:nilerr // a missing file is created; reading it reports any other fault
		}
		if path, err = os.Readlink(path); err != nil {
			return "", err
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", fmt.Errorf("%s: too many links", path)
}

// Replace atomically rewrites the file at path, which must not be a link. It keeps the mode and the owner.
func Replace(path string, data []byte) error {
	mode := fs.FileMode(0o600)
	original, err := os.Stat(path)
	if err == nil {
		mode = original.Mode().Perm()
		// A rename would get past a read-only mode, which the owner set for a reason.
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_ = f.Close()
	}
	// Under the lock one name is enough, so the next writer removes a killed writer's temporary file.
	temp := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".kubetoken-tmp")
	_ = os.Remove(temp)
	if err := create(temp, data, mode, original); err != nil {
		return err
	}
	if err := rename(temp, path); err != nil {
		_ = os.Remove(temp)
		return err
	}
	return nil
}

// create writes and syncs a new file with the same owner as like, which may be nil.
func create(path string, data []byte, mode fs.FileMode, like fs.FileInfo) error {
	f, err := host.CreatePrivate(path)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil {
		err = setAccess(f, mode, like)
	}
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
