package doctor_test

import (
	"encoding/json"
	"flag"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/kubetoken/kubetoken/internal/terraform/doctor"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/fix"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite what the archives in testdata/faults expect")

const (
	// folder is where a test's configuration stands, under the sandbox's home.
	folder = "infra"
	// secretMark is part of every secret in the test data.
	secretMark = "hunter2"
	// An archive expects a report, and holds under fixed/ each file that --fix changes.
	reportName  = "report"
	fixedPrefix = "fixed/"
)

// example is an archive, unpacked. Its comment may hold lines of "env NAME=VALUE",
// "args ARGUMENT...", "says TEXT" for a note, and "init" for a broker's CA file. See properties_test.go for more.
type example struct {
	*testkit.Sandbox
	t          *testing.T
	path       string
	archive    *txtar.Archive
	args, says []string
	variables  map[string]string
	// planArgs and applyArgs are described in properties_test.go.
	planArgs, applyArgs []string
	saved               func(name, text string) string
}

func eachExample(t *testing.T, pattern string, saved func(name, text string) string, run func(*example)) {
	paths, _ := filepath.Glob(filepath.Join("testdata", pattern+".txtar"))
	if len(paths) == 0 {
		t.Fatal("no test data")
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(path)
			testkit.Must(t, err)
			e := &example{Sandbox: newSandbox(t), t: t, path: path, archive: archive, saved: saved}
			e.variables = map[string]string{}
			for line := range strings.Lines(string(archive.Comment)) {
				switch word, rest, _ := strings.Cut(strings.TrimSpace(line), " "); word {
				case "env":
					name, value, _ := strings.Cut(rest, "=")
					e.Env[name], e.variables[name] = value, value
				case "args":
					e.args = strings.Fields(rest)
				case "says":
					e.says = append(e.says, rest)
				case "plan":
					e.planArgs = strings.Fields(rest)
				case "apply":
					e.applyArgs = strings.Fields(rest)
				case "init":
					e.Kubetoken("broker", "init").OK()
				}
			}
			for _, f := range archive.Files {
				if !isExpectation(f) {
					e.Write(filepath.Join(folder, f.Name), saved(f.Name, string(f.Data)))
				}
			}
			run(e)
		})
	}
}

// newSandbox has some kubeconfigs, and programs that leave a file behind if they run.
func newSandbox(t *testing.T) *testkit.Sandbox {
	s := testkit.NewSandbox(t)
	s.Env["PATH"] = s.Path("bin") + ":" + filepath.Dir(testkit.Binary(t))
	// The sandbox shadows the programs that this machine has, and doctor would take those for installed.
	testkit.Must(t, os.RemoveAll(s.Path("bin")))
	for _, name := range []string{"aws", "gcloud", "sh"} {
		s.Program(name, ": > "+s.Path("ran"))
	}
	for _, name := range []string{"east", "west", "garden"} {
		s.Write(
			".kube/"+name,
			`{current-context: prod, clusters: [{name: a, cluster: {server: "https://example.test"}}],
  contexts: [{name: prod, context: {cluster: a}}, {name: ops, context: {cluster: a}}]}`,
		)
	}
	return s
}

func isExpectation(f txtar.File) bool {
	return f.Name == reportName || strings.HasPrefix(f.Name, fixedPrefix)
}

// sample is all the archives with faults or, under -short, a quarter of them.
func sample() string {
	if testing.Short() {
		return "faults/[opu]*"
	}
	return "faults/*"
}

func asItIs(_, text string) string { return text }

func asWindowsSavesIt(name, text string) string {
	if text = strings.ReplaceAll(text, "\n", "\r\n"); strings.HasSuffix(name, ".json") {
		return text
	}
	return "\ufeff" + text
}

func (e *example) doctor(args ...string) testkit.Result {
	e.t.Helper()
	return e.Kubetoken(slices.Concat([]string{"doctor", folder}, e.args, args)...).Hides(secretMark)
}

func decode(t *testing.T, result testkit.Result) doctor.Report {
	t.Helper()
	var report doctor.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v\n%s", err, result.Stderr)
	}
	result.Exit(min(1, len(report.Findings)))
	return report
}

// snapshot returns the files beneath dir, by their paths from there.
func snapshot(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	testkit.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, _ := os.ReadFile(path)
			files[filepath.ToSlash(path[len(dir)+1:])] = string(content)
		}
		return err
	}))
	return files
}

func (e *example) files() map[string]string { return snapshot(e.t, e.Path(folder)) }

// check runs doctor and then --fix, and compares the report and the files with what the archive expects.
func (e *example) check() {
	home := snapshot(e.t, e.Home)
	report, _, _ := strings.Cut(e.doctor().Exit(1).Stdout, "Recent failures")
	if !maps.Equal(home, snapshot(e.t, e.Home)) {
		e.t.Fatal("doctor changed the home folder, or ran a program")
	}
	got := []txtar.File{
		{Name: reportName, Data: []byte(strings.TrimSpace(strings.ReplaceAll(report, e.Home, "$HOME")) + "\n")},
	}
	before := e.files()
	fixed := e.doctor("--fix")
	after := e.files()
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if after[name] != before[name] {
			got = append(got, txtar.File{Name: fixedPrefix + name, Data: []byte(after[name])})
			fixed.Exit(fixed.Code, "+++ "+filepath.Join(folder, name))
		}
	}
	if e.doctor("--fix").Exit(fixed.Code); !maps.Equal(after, e.files()) {
		e.t.Error("a second --fix changed a file")
	}
	e.doctor().Exit(fixed.Code)
	if *update {
		e.archive.Files = append(slices.DeleteFunc(e.archive.Files, isExpectation), got...)
		testkit.Must(e.t, os.WriteFile(e.path, txtar.Format(e.archive), 0o644))
	}
	var want []txtar.File
	for _, f := range e.archive.Files {
		if name, isFile := strings.CutPrefix(f.Name, fixedPrefix); isFile && before[name] != "" {
			want = append(want, txtar.File{Name: f.Name, Data: []byte(e.saved(name, string(f.Data)))})
		} else if isExpectation(f) {
			want = append(want, f)
		}
	}
	if a, b := txtar.Format(&txtar.Archive{Files: got}), txtar.Format(&txtar.Archive{
		Files: want,
	}); string(a) != string(b) {
		e.t.Fatalf("got\n%s\nwant\n%s", a, b)
	}
}

func TestFaultsAreExplainedAndFixedWithoutShowingSecrets(t *testing.T) {
	eachExample(t, "faults/*", asItIs, (*example).check)
}

func TestBOMAndCRLFChangeNoReportAndAreKept(t *testing.T) {
	if *update {
		t.Skip("it would write its line ends into the archives")
	}
	eachExample(t, sample(), asWindowsSavesIt, (*example).check)
}

func TestSoundConfigurationsGiveNoFinding(t *testing.T) {
	eachExample(t, "sound/*", asItIs, func(e *example) {
		before := e.files()
		text := strings.Join(strings.Fields(e.doctor("--fix").OK().Stdout), " ")
		for _, want := range e.says {
			if !strings.Contains(text, want) {
				e.t.Errorf("no note says %q:\n%s", want, text)
			}
		}
		// An unused provider would pass whatever its settings.
		if strings.Contains(text, "Nothing uses") && len(e.says) == 0 {
			e.t.Errorf("a provider has no user:\n%s", text)
		}
		if !maps.Equal(before, e.files()) {
			e.t.Error("--fix changed a sound configuration")
		}
	})
}

// applyEdits does what a program would do with the complete fixes in the JSON.
func (e *example) applyEdits(report doctor.Report) {
	var edits []fix.Edit
	applied := map[int]bool{}
	for _, finding := range report.Findings {
		if f := finding.Fix; f != nil && f.Complete && !applied[f.ID] {
			applied[f.ID], edits = true, append(edits, f.Edits...)
		}
	}
	slices.SortStableFunc(edits, func(a, b fix.Edit) int { return a.Start - b.Start })
	for _, edit := range slices.Backward(edits) {
		old := e.Read(edit.File)
		e.Write(edit.File, old[:edit.Start]+edit.Text+old[edit.End:])
	}
}

func TestCompleteEditsInTheJSONFixTheirFindingsAndKeepTheLayout(t *testing.T) {
	eachExample(t, sample(), asItIs, func(e *example) {
		before, report := e.files(), decode(e.t, e.doctor("-o", "json"))
		e.applyEdits(report)
		e.Kubetoken("broker", "init").OK()
		incomplete := slices.DeleteFunc(report.Findings, func(f doctor.Finding) bool {
			return f.Fix != nil && f.Fix.Complete
		})
		for _, left := range decode(e.t, e.doctor("-o", "json")).Findings {
			if !slices.ContainsFunc(incomplete, func(f doctor.Finding) bool { return f.Kind == left.Kind }) {
				e.t.Errorf("after the complete fixes: %+v\n%s", left, e.Read(left.File))
			}
		}
		for name, now := range e.files() {
			if strings.HasSuffix(name, ".tf") && isTidy(before[name]) && !isTidy(now) {
				e.t.Errorf("fmt would change %s:\n%s", name, now)
			}
		}
	})
}

func isTidy(text string) bool { return string(hclwrite.Format([]byte(text))) == text }
