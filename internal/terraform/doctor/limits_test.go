package doctor_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	_ "github.com/kubetoken/kubetoken/internal/sourcetable"
	"github.com/kubetoken/kubetoken/internal/terraform/config"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/check"
	"github.com/kubetoken/kubetoken/internal/terraform/doctor/fix"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

var mutations = flag.Int("mutations", 3, "how many half-written forms of each archive to examine")

// numbered repeats a text, with 1, 2 and so on for $N, and the number before for $M.
func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.NewReplacer("$N", fmt.Sprint(i+1), "$M", fmt.Sprint(i)).Replace(format))
	}
	return text.String()
}

func withHost(locals, host string) string {
	return "resource \"aws_eks_cluster\" \"this\" {}\nresource \"kubernetes_namespace_v1\" \"app\" {}\nlocals {\n" +
		locals + "}\nprovider \"kubernetes\" {\nhost = " + host + "\n}\n"
}

func TestBadInput(t *testing.T) {
	const first, notFollowed = "l0 = aws_eks_cluster.this.endpoint\n", "too large or too complex"
	for name, c := range map[string]struct {
		file, content, argument string
		code                    int
		text                    string
	}{
		"no folder":     {"main.tf", "", "nowhere", 2, "nowhere"},
		"a file":        {"main.tf", "", "main.tf", 2, "not a folder"},
		"too large":     {"main.tf", strings.Repeat("#", 16<<20+1), ".", 16, "larger than the limit"},
		"long list":     {"main.tf", "a = [" + strings.Repeat("1,", 7<<20) + "]", ".", 16, "more than 2000000 tokens"},
		"long choice":   {"main.tf", "a = " + strings.Repeat("true?1:", 1e6) + "1", ".", 16, "2000000 tokens"},
		"choices":       {"main.tf", "a = (" + strings.Repeat("true ?\n1 :\n", 2000) + "1)", ".", 1, "1000 operators"},
		"sum":           {"main.tf", "a = " + strings.Repeat("1+", 2000) + "1", ".", 1, "1000 operators"},
		"indexes":       {"main.tf", "a = b" + strings.Repeat("[c]", 2000), ".", 1, "1000 operators"},
		"directives":    {"main.tf", `a = "` + strings.Repeat("%{if a}", 20000) + `"`, ".", 1, "1000 operators"},
		"many sums":     {"main.tf", "locals {\n" + numbered(2000, "l$N = [1 + 1]\n") + "}", ".", 0, "No fault"},
		"UTF-16":        {"main.tf", "\xff\xfea\x00", ".", 1, "UTF-16"},
		"CR alone":      {"main.tf", "locals {\r}\r", ".", 1, "CR alone"},
		"CR in tfvars":  {"terraform.tfvars", "# prod\ra = 1\r", ".", 1, "CR alone"},
		"Latin-1":       {"main.tf", "locals {\n a = \"caf\xe9\"\n}", ".", 1, "main.tf:2: syntax"},
		"JSON with BOM": {"main.tf.json", "\ufeff{}", ".", 1, "byte order mark"},
		"broken tfvars": {"terraform.tfvars", "a = \n", ".", 1, "terraform.tfvars:1: syntax"},
		"deep":          {"main.tf", "a = " + strings.Repeat("(", 300000), ".", 1, "limit of 200"},
		"deep JSON": {
			"main.tf.json", `{"locals": {"a": ` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + "}}", ".", 1,
			"limit of 200",
		},
		"huge number":   {"main.tf", withHost("", `"x${"1e10000000" * 1}"`), ".", 1, "limit of 4 digits"},
		"huge literal":  {"main.tf", withHost("", `"x${1E-10000000}"`), ".", 1, "limit of 4 digits"},
		"commit's name": {"main.tf", withHost("", `"https://${"12e4567890"}.test"`), ".", 0, "No fault"},
		"huge by a local": {
			"main.tf", withHost("n = \"1e100000000\"\n", `"x${local.n * 1}${-local.n}"`), ".", 0, notFollowed,
		},
		"doubling text": {
			"main.tf", withHost("l0 = \"x\"\n"+numbered(60, "l$N = \"${local.l$M}${local.l$M}\"\n"),
				"local.l60"), ".", 0,
			notFollowed,
		},
		"doubling list": {
			"main.tf", withHost(first+numbered(60, "l$N = [local.l$M, local.l$M]\n"), "local.l60"), ".", 1,
			"unknown-during-plan",
		},
		"nested loops": {
			"main.tf", withHost("l = [1, 2, 3, 4]\n",
				strings.Repeat("[for a in local.l : ", 40)+"a"+strings.Repeat("]", 40)),
			".", 0, notFollowed,
		},
		"long chain": {
			"main.tf", withHost(first+numbered(10000, "l$N = local.l$M\n"), "local.l10000"), ".", 0, notFollowed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testkit.NewSandbox(t)
			s.Write(c.file, c.content)
			s.Kubetoken("doctor", c.argument).Exit(c.code, c.text)
		})
	}
}

// plan examines a folder in this process, on a machine that has nothing.
func plan(t testing.TB, dir, method string) []*fix.Fix {
	machine := check.Machine{
		Getenv:    func(name string) string { return map[string]string{"HOME": dir}[name] },
		Finds:     func(command string) bool { return command == "kubetoken" },
		Kubetoken: "kubetoken", BrokerAddr: "127.0.0.1:20000", BrokerCA: filepath.Join(dir, "ca.crt"),
		Flags: func(command string) []source.Option {
			if definition, ok := source.Lookup(command); ok {
				return append(definition.Options(), request.SharedOptions()...)
			}
			return nil
		},
	}
	reader := &config.Reader{}
	cfg, err := reader.Load(dir, machine.Getenv)
	testkit.Must(t, err)
	return fix.Plan(cfg, check.Run(cfg, machine), fix.Options{
		Machine: machine, Method: method, Reader: reader, Shared: func(string) bool { return false },
	})
}

// largeFolders are configurations with this many resources, each kind of which gets its own treatment.
func largeFolders(t testing.TB, resources int) map[string]string {
	const cluster = "resource \"aws_eks_cluster\" \"this\" { name = \"prod\" }\n"
	users := numbered(resources, "resource \"kubernetes_namespace_v1\" \"n$N\" {\n  metadata { name = \"n$N\" }\n}\n")
	dirs := map[string]string{}
	for name, text := range map[string]string{
		"no provider": "provider \"aws\" {}\n",
		"alias":       "provider \"kubernetes\" {\nalias = \"a\"\nhost = \"a\"\n}\n",
		"connection":  cluster + "provider \"kubernetes\" { host = aws_eks_cluster.this.endpoint }\n",
	} {
		dirs[name] = t.TempDir()
		testkit.Must(t, os.WriteFile(filepath.Join(dirs[name], "main.tf"), []byte(text+users), 0o600))
	}
	return dirs
}

func TestMemoryGrowsInProportion(t *testing.T) {
	allocated := func(dir string) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if len(plan(t, dir, fix.Provider)) == 0 {
			t.Fatal("no fault")
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	small, large := largeFolders(t, 100), largeFolders(t, 1000)
	for name := range small {
		if few, many := allocated(small[name]), allocated(large[name]); many > 15*few {
			t.Errorf("%s: %d bytes for 100 resources, and %d for 1000", name, few, many)
		}
	}
}

func BenchmarkResources(b *testing.B) {
	for _, resources := range []int{2000, 20000} {
		for name, dir := range largeFolders(b, resources) {
			b.Run(fmt.Sprint(name, "/", resources), func(b *testing.B) {
				for b.Loop() {
					plan(b, dir, fix.Provider)
				}
			})
		}
	}
}

// Half-written configurations leave out what the checks and fixes expect to find.
func TestNoMissingLineUpsetsDoctor(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	paths, _ := filepath.Glob("testdata/[fs]*/*.txtar")
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		testkit.Must(t, err)
		dir, files := t.TempDir(), slices.DeleteFunc(archive.Files, isExpectation)
		for range *mutations {
			for _, f := range files {
				var kept []byte
				for line := range strings.Lines(string(f.Data)) {
					if strings.Count(line, "{") != strings.Count(line, "}") || random.IntN(5) > 0 {
						kept = append(kept, line...)
					}
				}
				testkit.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, f.Name)), 0o700))
				testkit.Must(t, os.WriteFile(filepath.Join(dir, f.Name), kept, 0o600))
			}
			for _, f := range plan(t, dir, []string{fix.Provider, fix.Broker}[random.IntN(2)]) {
				if text := testkit.JSON(f); strings.Contains(text, secretMark) ||
					strings.Contains(text, "no longer parse") {
					t.Fatalf("%s: %s\n%q", path, text, snapshot(t, dir))
				}
			}
		}
	}
}

func FuzzFixesParse(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*/*.txtar")
	for i, path := range paths {
		archive, err := txtar.ParseFile(path)
		testkit.Must(f, err)
		for _, file := range archive.Files {
			if strings.HasPrefix(file.Name, "main.tf") {
				f.Add(file.Data, strings.HasSuffix(file.Name, ".json"), i%2 == 0)
			}
		}
	}
	f.Fuzz(func(t *testing.T, content []byte, isJSON, useBroker bool) {
		// These would read files outside the test's folder.
		if text := string(content); strings.Contains(text, "../") || strings.Contains(text, "--config") ||
			strings.Contains(text, `"/`) {
			return
		}
		path := filepath.Join(t.TempDir(), map[bool]string{false: "main.tf", true: "main.tf.json"}[isJSON])
		testkit.Must(t, os.WriteFile(path, content, 0o600))
		method := map[bool]string{false: fix.Provider, true: fix.Broker}[useBroker]
		for path, content := range fix.Apply(plan(t, filepath.Dir(path), method)) {
			if file, err := config.Parse(path, content); err != nil || len(file.Nodes) == 0 {
				t.Fatalf("the fixed file does not parse:\n%s", content)
			}
		}
	})
}
