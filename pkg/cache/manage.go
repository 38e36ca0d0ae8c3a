package cache

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/kubetoken/kubetoken/internal/host"
)

// Info describes an entry without its value.
type Info struct {
	Source string
	Label  string
	Expiry time.Time
}

// List describes the entries that are whole and have not expired, by source and label.
func (c *Cache) List() ([]Info, error) {
	files, err := c.files()
	var infos []Info
	for _, f := range files {
		if f.suffix != "" {
			continue
		}
		if r := c.read(f.Name()); r.Expiry.After(time.Now()) {
			infos = append(infos, Info{Source: r.Source, Label: r.Label, Expiry: r.Expiry})
		}
	}
	slices.SortFunc(infos, func(a, b Info) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Label, b.Label), a.Expiry.Compare(b.Expiry))
	})
	return infos, err
}

// Clear removes every entry, and leaves alone files that the cache did not name.
func (c *Cache) Clear() error {
	files, err := c.files()
	for _, f := range files {
		err = errors.Join(err, c.discard(f))
	}
	return err
}

// A lock or temporary file younger than this may belong to a live process.
const abandonedAfter = 15 * time.Minute

// prune runs after a write, so a hit never pays for the size of the cache.
func (c *Cache) prune() {
	files, _ := c.files()
	for _, f := range files {
		info, err := f.Info()
		if err != nil {
			continue
		}
		age := time.Since(info.ModTime())
		// Copying a folder resets times, so the expiry inside the entry decides.
		expired := f.suffix == "" && age > 0 && c.read(f.Name()).Expiry.Before(time.Now())
		if expired || (f.suffix != "" && age > abandonedAfter) {
			_ = c.discard(f)
		}
	}
}

func (c *Cache) discard(f file) error {
	if f.suffix == lockSuffix {
		lock := flock.New(c.path(f.Name()))
		if free, _ := lock.TryLock(); !free {
			return nil
		}
		// Windows cannot remove an open file. At worst the gap costs one extra fetch.
		_ = lock.Unlock()
	}
	if err := os.Remove(c.path(f.Name())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

type file struct {
	fs.DirEntry
	suffix string
}

// files returns only the names that the cache itself gives.
func (c *Cache) files() ([]file, error) {
	if c == nil {
		return nil, nil
	}
	if err := host.CheckPrivateDir(c.dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(c.dir)
	var files []file
	for _, entry := range entries {
		suffix := strings.TrimLeft(entry.Name(), "0123456789abcdef")
		known := suffix == "" || suffix == lockSuffix || suffix == loginSuffix ||
			strings.HasSuffix(suffix, host.TempSuffix)
		if known && len(entry.Name())-len(suffix) == 2*sha256.Size {
			files = append(files, file{entry, suffix})
		}
	}
	return files, err
}
