// Package config reads a Terraform or OpenTofu configuration without running anything: its
// files and modules, the values that the files determine, and where the others come from.
//
// A value that the files do not determine is unknown, and is never guessed. Config.Skipped lists what was left out.
package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

const mostModules = 10000

// Config is a root module with every module that it calls. It is not safe for concurrent use.
type Config struct {
	Root *Module
	// Modules starts with Root. A folder that is called twice is there twice.
	Modules []*Module
	// Files counts the configuration files.
	Files int
	// Broken lists the files that do not parse, and Unreadable is the error of the first that cannot be read.
	Broken     []SyntaxError
	Unreadable error
	// Incomplete is true if such a file is a configuration file. A block that seems to be missing may be in it.
	Incomplete bool
	// Unit is nil unless Terragrunt runs this configuration.
	Unit *Unit
	// Skipped names what could not be read or followed. Notes give the reasons, and other advice.
	// Evaluating and tracing values can add to both.
	Skipped, Notes []string

	reader  *Reader
	getenv  func(string) string
	folders map[string]*folder
	// installed maps a module's key in .terraform/modules to its folder.
	installed map[string]string
	noted     map[string]bool
	locks     []*Node
	// omitsModules is true if a module was not read because it has no instance.
	omitsModules bool
	// depth counts the definitions that are being evaluated, one inside the other.
	depth     int
	unknowns  *search
	deferrals map[Term]Deferral
	graph     *graph
	clusters  []Term
}

// Load reads the configuration in dir, as a Terraform with this environment would.
// For a Terragrunt unit, it reads the working copy if there is one.
func (r *Reader) Load(dir string, getenv func(string) string) (*Config, error) {
	dir = filepath.Clean(dir)
	if err := requireFolder(dir); err != nil {
		return nil, err
	}
	c := &Config{
		reader: r, getenv: getenv,
		folders: map[string]*folder{}, noted: map[string]bool{}, deferrals: map[Term]Deferral{},
	}
	if !r.ForRun {
		c.Unit, dir = r.findUnit(dir)
	}
	root, err := c.readFolder(dir)
	if err != nil {
		return nil, err
	}
	c.Root = &Module{folder: root, config: c}
	c.readInstalled()
	// An unreadable lock file is ignored, because Terraform reports it.
	if lock, _ := r.read(c.Path(".terraform.lock.hcl")); lock != nil {
		c.locks = lock.Nodes
	}
	c.readInputs()
	return c, c.loadCalls(c.Root)
}

// ForRun returns the configuration with all its modules, as the kubetoken provider reads it in a run.
func (c *Config) ForRun() (*Config, error) {
	if !c.omitsModules {
		return c, nil
	}
	reader := *c.reader
	reader.ForRun = true
	return reader.Load(c.Root.Dir, c.getenv)
}

func requireFolder(dir string) error {
	if info, err := os.Stat(dir); err != nil {
		return credential.Errorf(credential.Usage, "cannot examine the folder: %w", err)
	} else if !info.IsDir() {
		return credential.Errorf(credential.Usage, "%s is not a folder", dir).
			WithHint("name the folder in which Terraform runs")
	}
	return nil
}

// Note adds to Notes, unless the text is there already.
func (c *Config) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !c.noted[note] {
		c.noted[note] = true
		c.Notes = append(c.Notes, note)
	}
}

// Skip records something that is not checked. reason completes the word "because".
func (c *Config) Skip(what, reason string) {
	count := len(c.Notes)
	if c.Note("Did not check %s, because %s.", what, reason); len(c.Notes) > count {
		c.Skipped = append(c.Skipped, what)
	}
}

// Place writes a position as FILE:LINE.
func Place(at hcl.Range) string { return fmt.Sprintf("%s:%d", at.Filename, at.Start.Line) }

// Path resolves a path as a Terraform that runs in the root folder would.
func (c *Config) Path(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(c.Root.Dir, filepath.FromSlash(path))
}

// DataDir is where `init` puts modules and providers.
func (c *Config) DataDir() string {
	if dir := c.getenv("TF_DATA_DIR"); dir != "" {
		return c.Path(dir)
	}
	return c.Path(".terraform")
}

// RunsRemotely reports whether plans and applies happen on another machine.
func (c *Config) RunsRemotely() bool {
	for _, settings := range c.Root.Blocks("terraform") {
		backend := settings.Field("backend")
		if settings.Field("cloud") != nil || backend.Field("remote") != nil ||
			(backend != nil && len(backend.Labels) == 1 && backend.Labels[0] == "remote") {
			return true
		}
	}
	return false
}

// readInstalled ignores a manifest that it cannot read. The modules then count as not installed.
func (c *Config) readInstalled() {
	var manifest struct{ Modules []struct{ Key, Dir string } }
	content, _ := ReadRegular(filepath.Join(c.DataDir(), "modules", "modules.json"))
	_ = json.Unmarshal(content, &manifest)
	c.installed = map[string]string{}
	for _, entry := range manifest.Modules {
		c.installed[entry.Key] = c.Path(entry.Dir)
	}
}

func (c *Config) loadCalls(m *Module) error {
	if c.Modules = append(c.Modules, m); len(c.Modules) > mostModules {
		return credential.Errorf(credential.Malformed, "the configuration calls more modules than the limit of %d",
			mostModules)
	}
	m.calls++
	m.children = map[string]*Module{}
	for _, call := range m.Blocks(ModuleCall) {
		if call.Disabled() && !c.reader.ForRun {
			c.omitsModules = true
			continue
		}
		child := &Module{
			config: c, Parent: m, call: call.Node, key: strings.TrimPrefix(m.key+"."+call.Labels[0], "."),
			Downloaded: m.Downloaded,
		}
		source, _ := call.Get("source").KnownText()
		dir, local := localSource(m.Dir, source)
		// OpenTofu allows variables in a source, and only `init` knows their values.
		if !local || (call.Get("source").Literal() == "" && c.installed[child.key] != "") {
			dir, child.Downloaded = c.installed[child.key], true
		}
		info, err := os.Stat(dir)
		switch what := call.Title() + " (" + Place(call.Whole) + ")"; {
		case (err != nil || !info.IsDir()) && child.Downloaded:
			c.Skip(what, "it is not installed. Run `terraform init` or `tofu init` first")
		case err != nil || !info.IsDir():
			c.Skip(what, "its folder does not exist")
		case m.isWithin(info):
			c.Skip(what, "it calls itself")
		default:
			if child.folder, err = c.readFolder(dir); err != nil {
				return err
			}
			m.children[call.Labels[0]] = child
			if err := c.loadCalls(child); err != nil {
				return err
			}
		}
	}
	return nil
}

// localSource resolves ".." as the OS does. Beneath a symbolic link, that differs from cleaning the path.
func localSource(from, source string) (dir string, local bool) {
	source = strings.ReplaceAll(source, `\`, "/")
	if !strings.HasPrefix(source, "./") && !strings.HasPrefix(source, "../") {
		return "", false
	}
	plain := filepath.Join(from, filepath.FromSlash(source))
	actual, err := filepath.EvalSymlinks(from + string(filepath.Separator) + filepath.FromSlash(source))
	if same, _ := filepath.EvalSymlinks(plain); err != nil || same == actual {
		return plain, true
	}
	return actual, true
}

func (m *Module) isWithin(dir os.FileInfo) bool {
	for ; m != nil; m = m.Parent {
		if info, err := os.Stat(m.Dir); err == nil && os.SameFile(info, dir) {
			return true
		}
	}
	return false
}
