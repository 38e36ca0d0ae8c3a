package config

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const largestFile = 16 << 20

// File is one parsed file.
type File struct {
	Path string
	// Data is as on disk, with any byte order mark and CRs, since positions count them.
	Data []byte
	// Nodes are the top-level blocks and attributes, in order.
	Nodes []*Node
	CRLF  bool

	broken *SyntaxError
}

// IsJSON reports whether the file is in Terraform's JSON syntax.
func (f *File) IsJSON() bool { return strings.HasSuffix(f.Path, ".json") }

// IsOverride reports whether the file's blocks are merged into those of the others.
func (f *File) IsOverride() bool { return isOverride(filepath.Base(f.Path)) }

// BlockAt returns the top-level block that holds the byte at offset, or nil.
func (f *File) BlockAt(offset int) *Node {
	i, _ := slices.BinarySearchFunc(f.Nodes, offset, func(n *Node, at int) int { return n.Whole.End.Byte - 1 - at })
	if i < len(f.Nodes) && f.Nodes[i].Whole.Start.Byte <= offset {
		return f.Nodes[i]
	}
	return nil
}

// Reader reads files from disk, and parses each once. Its zero value is ready for use.
type Reader struct {
	// ForRun reads a folder in which Terraform runs. It reads that very folder, even if it is a Terragrunt unit with a
	// working copy. It also reads the modules that have no instance, because the run's variables may differ.
	ForRun bool
	// IgnoresTofuFiles, if set, is asked whether a folder with .tofu files is to be read as Terraform reads it.
	IgnoresTofuFiles func() bool

	// changed holds, by RealPath, what to read in place of the disk.
	changed map[string][]byte
	parsed  map[string]*File
}

// With returns a Reader that sees the files, by path, with this content.
func (r *Reader) With(contents map[string][]byte) *Reader {
	if r.parsed == nil {
		r.parsed = map[string]*File{}
	}
	with := &Reader{changed: map[string][]byte{}, parsed: r.parsed}
	maps.Copy(with.changed, r.changed)
	for path, content := range contents {
		with.changed[RealPath(path)] = content
	}
	return with
}

// RealPath is the same for all paths to one file or folder. The file need not exist.
func RealPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	} else if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(dir, filepath.Base(path))
	}
	if filepath.IsAbs(path) {
		return path
	}
	here, _ := os.Getwd()
	here, _ = filepath.EvalSymlinks(here)
	return filepath.Join(here, path)
}

// read returns nil if there is no file at path.
func (r *Reader) read(path string) (*File, error) {
	content, err := ReadRegular(path)
	if len(r.changed) > 0 {
		if changed, ok := r.changed[RealPath(path)]; ok {
			content, err = changed, nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, unreadable(err)
	}
	if known := r.parsed[path]; known != nil && bytes.Equal(known.Data, content) {
		return known, nil
	}
	file, err := Parse(path, content)
	if r.parsed == nil {
		r.parsed = map[string]*File{}
	}
	r.parsed[path] = file
	return file, err
}

// ReadRegular treats anything but a regular file as missing, because opening a FIFO would hang.
func ReadRegular(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	return host.ReadFile(path, largestFile)
}

func unreadable(err error) error {
	return credential.Errorf(credential.Malformed, "cannot read the configuration: %w", err)
}

// list names a folder's configuration files, with overrides last. As in OpenTofu, x.tofu hides x.tf.
func (r *Reader) list(dir string) (names []string, mixesTofuFiles bool, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, false, unreadable(err)
	}
	present := map[string]bool{}
	for _, entry := range entries {
		isTofu := filepath.Ext(strings.TrimSuffix(entry.Name(), ".json")) == ".tofu"
		present[entry.Name()] = !entry.IsDir() && (!isTofu || r.IgnoresTofuFiles == nil || !r.IgnoresTofuFiles())
	}
	var overrides []string
	extensions := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(present)) {
		plain := strings.TrimSuffix(name, ".json")
		extension := filepath.Ext(plain)
		hidden := extension == ".tf" && present[strings.TrimSuffix(plain, extension)+".tofu"+name[len(plain):]]
		isVisibleFile := present[name] && !strings.HasPrefix(name, ".")
		switch extensions[extension] = extensions[extension] || isVisibleFile; {
		case !isVisibleFile, hidden, extension != ".tf" && extension != ".tofu":
		case isOverride(name):
			overrides = append(overrides, name)
		default:
			names = append(names, name)
		}
	}
	return append(names, overrides...), extensions[".tf"] && extensions[".tofu"], nil
}

func isOverride(name string) bool {
	plain := strings.TrimSuffix(name, ".json")
	stem := strings.TrimSuffix(plain, filepath.Ext(plain))
	return stem == "override" || strings.HasSuffix(stem, "_override")
}
