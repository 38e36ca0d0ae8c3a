package host

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// TempSuffix ends the names of the files that WritePrivate renames into place.
const TempSuffix = ".tmp"

// Home returns the folder that holds all of kubetoken's files. It may not exist yet.
func Home() (string, error) { return ProcessEnvironment().Home() }

// Home is the function Home, with this environment's KUBETOKEN_HOME.
func (e Environment) Home() (string, error) {
	if dir := e.Get("KUBETOKEN_HOME"); dir != "" {
		if err := CheckPath(dir); err != nil {
			return "", err
		}
		return filepath.Abs(dir)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("KUBETOKEN_HOME is not set and %w", err)
	}
	return filepath.Abs(filepath.Join(home, ".kube", "kubetoken"))
}

// MakePrivateDir creates dir and its parents as needed, then checks it as CheckPrivateDir does.
func MakePrivateDir(dir string) error {
	err := CheckPrivateDir(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	if err := mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return CheckPrivateDir(dir)
}

// OpenPrivate opens a private regular file, with flags as for os.OpenFile.
func OpenPrivate(path string, flag int) (*os.File, error) {
	f, err := open(path, flag)
	if err != nil {
		return nil, err
	}
	if err := checkFile(f); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// CreatePrivate makes a private file that did not exist.
func CreatePrivate(path string) (*os.File, error) {
	return open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
}

// ReadPrivate reads a private file of at most limit bytes.
func ReadPrivate(path string, limit int64) ([]byte, error) {
	f, err := OpenPrivate(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, limit)
	}
	return data, err
}

// WritePrivate replaces the file atomically. It does not sync, so the file may be empty after a power failure, and
// readers must detect that.
func WritePrivate(path string, data []byte) error {
	f, err := CreatePrivate(path + "." + rand.Text() + TempSuffix)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err == nil {
		err = Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}
