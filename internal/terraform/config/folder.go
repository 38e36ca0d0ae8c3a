package config

import (
	"cmp"
	"path/filepath"
	"strings"
)

// The kinds of block. Each local, and each required provider, is a block here that holds it as "value".
const (
	Managed    = "resource"
	Data       = "data"
	Ephemeral  = "ephemeral"
	ModuleCall = "module"
	Local      = "local"
	Required   = "required"
)

// folder is a module's files, with overrides merged.
type folder struct {
	Dir   string
	Files []*File
	// MixesTofuFiles is true if there are .tofu files beside .tf files. Only OpenTofu reads the .tofu files.
	MixesTofuFiles bool
	// kinds holds the blocks of each kind, in the files' order.
	kinds map[string][]*Node
	index map[string]int
	// calls counts the modules that are made of this folder.
	calls int
}

func labelCount(blockType string) (count int, isBlock bool) {
	switch blockType {
	case "terraform", "locals":
		return 0, true
	case "provider", ModuleCall, "variable", "output":
		return 1, true
	case Managed, Data, Ephemeral:
		return 2, true
	}
	return 0, false
}

func (c *Config) readFolder(dir string) (*folder, error) {
	if known := c.folders[dir]; known != nil {
		return known, nil
	}
	names, mixed, err := c.reader.list(dir)
	if err != nil {
		return nil, err
	}
	f := &folder{Dir: dir, MixesTofuFiles: mixed, kinds: map[string][]*Node{}, index: map[string]int{}}
	for _, name := range names {
		file, ok := c.readFile(filepath.Join(dir, name))
		if c.Incomplete = c.Incomplete || !ok; file == nil {
			continue
		}
		f.Files = append(f.Files, file)
		for _, n := range file.Nodes {
			f.add(n)
		}
	}
	c.Files += len(f.Files)
	c.folders[dir] = f
	return f, nil
}

// readFile records why a file cannot be read or parsed, and then reports false. The file is nil if it was not read.
func (c *Config) readFile(path string) (file *File, ok bool) {
	file, err := c.reader.read(path)
	switch {
	case err != nil:
		c.Unreadable = cmp.Or(c.Unreadable, err)
		c.Skip(path, "it cannot be read")
	case file != nil && file.broken != nil:
		c.Broken = append(c.Broken, *file.broken)
		c.Skip(path, "it cannot be parsed")
	default:
		return file, true
	}
	return file, false
}

func (f *folder) add(n *Node) {
	if count, isBlock := labelCount(n.Name); !isBlock || n.Expr != nil || len(n.Labels) != count {
		return
	}
	switch n.Name {
	case "locals":
		f.addEach(Local, n)
	case "terraform":
		for _, setting := range n.Fields {
			if setting.Name == "required_providers" {
				f.addEach(Required, setting)
			}
		}
		// A module may have several, and they add up.
		f.kinds[n.Name] = append(f.kinds[n.Name], n)
	case "provider":
		f.put(n, n.Labels[0], n.Field("alias").Literal())
	default:
		f.put(n, n.Labels...)
	}
}

func (f *folder) addEach(kind string, parent *Node) {
	for _, item := range parent.Items {
		f.addEach(kind, item)
	}
	for _, field := range parent.Fields {
		value := *field
		value.Name = "value"
		f.put(&Node{
			File: field.File, Name: kind, Labels: []string{field.Name}, Whole: field.Whole, Fields: []*Node{&value},
		}, field.Name)
	}
}

func (f *folder) put(n *Node, labels ...string) {
	key := blockKey(n.Name, labels)
	if i, ok := f.index[key]; ok {
		f.kinds[n.Name][i] = n.override(f.kinds[n.Name][i])
		return
	}
	f.index[key] = len(f.kinds[n.Name])
	f.kinds[n.Name] = append(f.kinds[n.Name], n)
}

func (f *folder) block(kind string, labels ...string) *Node {
	if i, ok := f.index[blockKey(kind, labels)]; ok {
		return f.kinds[kind][i]
	}
	return nil
}

func blockKey(kind string, labels []string) string { return kind + " " + strings.Join(labels, " ") }
