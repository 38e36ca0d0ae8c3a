package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Tree is what lies beneath the top of a repository.
type Tree struct {
	// Roots are the Terragrunt units, and the folders with a configuration that no other folder calls.
	Roots []string
	// HasUnits is true if there is a Terragrunt unit. Any other root may then be a module for units to use.
	HasUnits bool

	// callers counts, by RealPath, the roots that call a folder, directly or not.
	callers map[string]int
}

// Shared reports whether several roots call the module in dir, or another folder links to one of its files.
func (t Tree) Shared(dir string) bool { return t.callers[RealPath(dir)] > 1 }

// FindRoots leaves out hidden folders, such as .terraform, and follows no link to a folder.
func FindRoots(top string) (Tree, error) {
	top = filepath.Clean(top)
	if err := requireFolder(top); err != nil {
		return Tree{}, err
	}
	tree := Tree{callers: map[string]int{}}
	calls, called, withoutFiles := map[string][]string{}, map[string]bool{}, map[string]bool{}
	// The separator makes the walk enter a top that is itself a link.
	err := filepath.WalkDir(top+string(filepath.Separator), func(dir string, entry fs.DirEntry, err error) error {
		dir = filepath.Clean(dir)
		switch {
		case err != nil:
			return fs.SkipDir
		case !entry.IsDir():
			return nil
		case dir != top && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules"):
			return fs.SkipDir
		}
		sources, configured := localCalls(dir)
		// A folder whose file another folder links to counts as having two callers.
		links, _ := fs.Glob(os.DirFS(dir), "*.t[fo]*")
		for _, name := range links {
			if home := filepath.Dir(RealPath(filepath.Join(dir, name))); home != RealPath(dir) {
				tree.callers[home] += 2
			}
		}
		if isUnit(dir) {
			// A terragrunt.hcl with units beneath it, and no .tf file beside it, is only there to be included.
			tree.Roots = slices.DeleteFunc(tree.Roots, func(root string) bool {
				inside, err := filepath.Rel(root, dir)
				return withoutFiles[root] && err == nil && filepath.IsLocal(inside)
			})
			tree.HasUnits, withoutFiles[dir] = true, !configured
		}
		if configured || isUnit(dir) {
			tree.Roots = append(tree.Roots, dir)
		}
		self := RealPath(dir)
		for _, source := range sources {
			calls[self], called[source] = append(calls[self], source), called[source] || source != self
		}
		return nil
	})
	tree.Roots = slices.DeleteFunc(tree.Roots, func(dir string) bool { return called[RealPath(dir)] })
	for _, root := range tree.Roots {
		seen := map[string]bool{}
		for pending := []string{RealPath(root)}; len(pending) > 0; pending = pending[1:] {
			if dir := pending[0]; !seen[dir] {
				seen[dir], pending = true, append(pending, calls[dir]...)
				tree.callers[dir]++
			}
		}
	}
	return tree, err
}

// localCalls reports an unreadable folder as configured, so that examining it shows the error.
func localCalls(dir string) (sources []string, configured bool) {
	c := &Config{reader: &Reader{}, folders: map[string]*folder{}, noted: map[string]bool{}}
	f, err := c.readFolder(dir)
	if err != nil {
		return nil, true
	}
	for _, call := range f.kinds[ModuleCall] {
		if source, local := localSource(dir, call.Field("source").Literal()); local {
			sources = append(sources, RealPath(source))
		}
	}
	return sources, len(f.Files) > 0 || c.Incomplete
}

// LooksLikeRoot reports whether the folder has what only a root module has: a backend, a state or a .tfvars file.
func (c *Config) LooksLikeRoot() bool {
	_, err := os.Stat(c.Path("terraform.tfstate"))
	return err == nil || len(c.InputFiles()) > 0 || slices.ContainsFunc(c.Root.Blocks("terraform"), func(t Term) bool {
		return t.Field("backend") != nil || t.Field("cloud") != nil
	})
}

// IsLaidOutAsModule reports whether the folder lies in modules/ or has examples/, and does not look like a root.
func (c *Config) IsLaidOutAsModule() bool {
	dir, _ := filepath.Abs(c.Root.Dir)
	return !c.LooksLikeRoot() &&
		(filepath.Base(filepath.Dir(dir)) == "modules" || requireFolder(c.Path("examples")) == nil)
}
