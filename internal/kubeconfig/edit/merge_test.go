package edit

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const addition = `apiVersion: v1
kind: Config
clusters:
- name: prod
  cluster:
    server: https://new
contexts:
- name: prod
  context:
    cluster: prod
    user: prod
users:
- name: prod
  user:
    exec:
      command: kubetoken
      args:
      - eks
      - --cluster
      - "no"
`

// merge puts the addition into a file, and keeps every existing field but one.
func merge(existing string) ([]byte, error) {
	document, err := Parse([]byte(existing))
	if err != nil {
		return nil, err
	}
	added, err := Parse([]byte(addition))
	if err != nil {
		return nil, err
	}
	document.Put(added, func(path string) bool { return path != "cluster.insecure-skip-tls-verify" })
	document.SetCurrentContext("prod")
	return document.Bytes()
}

const commented = `# my clusters
apiVersion:   v1
clusters:
    - name: dev   # keep me
      cluster: {server: "https://dev"}

    - name: prod
      cluster:
          server: https://old # moved in May
          insecure-skip-tls-verify: true # for now
contexts:
- context:
    cluster: old
    namespace: shop
    user: prod
  name: prod
current-context: dev
x-unknown: [1, yes]
users: null
# the end
`

const commentedMerged = `# my clusters
apiVersion: v1
clusters:
- name: dev # keep me
  cluster: {server: "https://dev"}
- name: prod
  cluster:
    # for now
    server: https://new # moved in May
contexts:
- context:
    cluster: prod
    namespace: shop
    user: prod
  name: prod
current-context: prod
x-unknown: [1, yes]
users:
- name: prod
  user:
    exec:
      command: kubetoken
      args:
      - eks
      - --cluster
      - "no"
# the end
kind: Config
`

func merged(t *testing.T, existing string) string {
	t.Helper()
	out, err := merge(existing)
	if err != nil {
		t.Fatal(err)
	}
	if again, err := merge(string(out)); err != nil || string(again) != string(out) {
		t.Fatalf("a second merge gave %v:\n%s", err, again)
	}
	return string(out)
}

func TestMergeKeepsValuesCommentsAndEncoding(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string { return string(encoding{unicode.UTF16(order, unicode.UseBOM)}.encode(s)) }
	}
	for name, save := range map[string]func(string) string{
		"plain":           func(s string) string { return s },
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"BOM":             func(s string) string { return "\ufeff" + s },
		"UTF-16":          utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
		"second document": func(s string) string { return s + "--- # old\nusers: [{name: prod}]\n" },
		"end marker":      func(s string) string { return s + "...\n" },
	} {
		t.Run(name, func(t *testing.T) {
			if got, want := merged(t, save(commented)), save(commentedMerged); got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

func TestAFileThatNeedsNoChangeKeepsItsBytes(t *testing.T) {
	text := "---\n" + strings.NewReplacer(": ", ":   ", "\nusers:", "\n\n\nusers: &all").Replace(commentedMerged)
	if got := merged(t, text); got != text {
		t.Errorf("got:\n%s", got)
	}
}

// layouts have each style of YAML, in entries that the merge changes and in entries that it does not.
var layouts = []string{commented, `---
x-base: &base
  command: aws
  args: [
    eks, get-token,
    "--cluster-name", prod
  ]
clusters: [
  {name: prod, cluster: {server: old,
    insecure-skip-tls-verify: true}},
  {name: dev, cluster: {server: dev, extensions: }}
]
contexts: []
current-context: first
current-context: second
users:
-
  name: prod
  user:
    exec:
      <<: *base
      env:
        - name: A
          value: "a #secret"
- name: dev
  user:
    exec: *base
    token:
      'quoted'
`, `{users: [{name: prod, user: {exec: {command: a,
  args: [b, "c #secret"], env: null}}}],
  x-empty: {}}
`}

func TestNoCommentIsLostOrRepeated(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 600 {
		var text strings.Builder
		var comments []string
		comment := func(before string) {
			comments = append(comments, fmt.Sprintf("# note %d.", len(comments)))
			text.WriteString(before + comments[len(comments)-1])
		}
		for line := range strings.Lines(layouts[round%len(layouts)]) {
			if random.IntN(4) == 0 {
				comment(strings.Repeat("\n", random.IntN(2)) + strings.Repeat(" ", random.IntN(8)))
				text.WriteString(strings.Repeat("\n", 1+random.IntN(2)))
			}
			text.WriteString(strings.TrimSuffix(line, "\n"))
			if random.IntN(4) == 0 {
				comment(" ")
			}
			text.WriteString("\n")
		}
		got, err := merge(text.String())
		if err != nil {
			t.Fatalf("%v: from\n%s", err, text.String())
		}
		for _, comment := range comments {
			if strings.Count(string(got), comment) != 1 || strings.Contains(string(got), "\n#secret") {
				t.Fatalf("%q: from\n%s\ngot\n%s", comment, text.String(), got)
			}
		}
		config, err := kubeconfig.Parse(got)
		if err != nil || !slices.Equal(config.AuthInfos["prod"].Exec.Args, []string{"eks", "--cluster", "no"}) {
			t.Fatalf("%v: wrong arguments in\n%s", err, got)
		}
	}
}

func TestOtherEntriesKeepMultilineValues(t *testing.T) {
	for _, hint := range []string{
		"|2\n\n        kubelogin is not installed.\n          az aks install-cli\n", "|+\n        a\n\n",
		">\n        a\n        b\n\n          c\n        # d\n", "a\n        b\n\n        c\n", "' a\n\n        b '\n",
	} {
		// Bytes fails if client-go reads the user differently.
		got := merged(t, "users:\n- name: other\n  user:\n    exec:\n      installHint: "+hint)
		if strings.Contains(got, "\n# d") {
			t.Errorf("a value was taken for a comment:\n%s", got)
		}
	}
}

func TestMergeKeepsJSON(t *testing.T) {
	const dev = "\t\t{\n\t\t\t\"name\": \"dev\",\n\t\t\t\"cluster\": {\"server\":\"https://dev\"}\n\t\t}"
	for _, existing := range []string{
		"{}", `{"users":[],"clusters":null}`,
		"{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"Config\",\n\t\"current-context\": \"\",\n\t\"users\": [],\n" +
			"\t\"contexts\": null,\n\t\"clusters\": [\n" + dev + "\n\t]\n}\n",
	} {
		got := merged(t, existing)
		if !json.Valid([]byte(got)) || !strings.Contains(got, `"https://new"`) ||
			strings.Contains(existing, dev) != strings.Contains(got, `"https://dev"`) {
			t.Errorf("from %s\ngot %s", existing, got)
		}
	}
}

func TestMergeIntoNothing(t *testing.T) {
	for _, existing := range []string{"", "\n", "# mine", "---\n"} {
		if got := merged(t, existing); !strings.Contains(got, strings.Trim(existing, "-\n")) ||
			!strings.Contains(got, "\nkind: Config\n") {
			t.Errorf("from %q got:\n%s", existing, got)
		}
	}
}

func TestMergeDoesNotReachOtherEntriesThroughAnchors(t *testing.T) {
	got := merged(t, `clusters:
- name: prod
  cluster: &shared
    server: https://old
- name: alias
  cluster: *shared
- name: inherits
  cluster:
    <<: *shared
    proxy-url: http://proxy
`)
	document, err := Parse([]byte(got))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"https://new", "https://old", "https://old"} {
		if server := textOf(get(document.entries("clusters")[i], "cluster", "server")); server != want {
			t.Errorf("cluster %d has %s, want %s:\n%s", i, server, want, got)
		}
	}
}

func TestRemoveAndAddKeepTheRest(t *testing.T) {
	const before = `apiVersion: v1
kind: Config
current-context: gone
clusters:
- name: gone
  cluster: {server: "https://gone"}
- name: kept # mine
  cluster: {server: "https://kept"}
contexts:
- {name: gone, context: {cluster: gone, user: shared}}
- {name: kept, context: {cluster: kept, user: shared}}
users:
- name: shared
`
	const after = `apiVersion: v1
kind: Config
current-context: ""
clusters:
- name: kept # mine
  cluster: {server: "https://kept"}
- name: new
contexts:
- {name: kept, context: {cluster: kept, user: shared}}
users:
- name: shared
`
	document, err := Parse([]byte(before))
	testkit.Must(t, err)
	added, err := Parse([]byte("current-context: new\nclusters:\n- name: new"))
	testkit.Must(t, err)
	document.Remove("gone")
	document.Remove("absent")
	document.Put(added, nil)
	if got, err := document.Bytes(); err != nil || string(got) != after {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func TestMalformedFilesAreRefusedWithoutBeingQuoted(t *testing.T) {
	for existing, want := range map[string]string{
		"users:\n- name: a\n token: hunter2\n": "line 2",
		"token: *hunter2":                      "names no anchor",
		"hunter2":                              "expected keys",
		"kind: hunter2":                        "kind is not Config",
		"users: hunter2":                       "users is of the wrong type",
		"users: [hunter2]":                     "users is of the wrong type",
		"users: [{name: a, user: {token: hunter2}}, {name: a}]": "same name",
		"users: [{name: a, user: {client-key-data: hunter2}}]":  "client-key-data is not base64 near line 1",
		"a: &a [*a, hunter2]":                      "more than 64 levels",
		"a: [" + strings.Repeat("a,", 2<<20) + "]": "more than 500000 values",
		"a:\n" + strings.Repeat("-\n", 600_000):    "more than 500000 values",
		strings.Repeat("#\n", 600_000):             "more than 500000 values and comments",
		strings.Repeat("\r\n", 1<<20):              "more than 1000000 lines",
		"\xff\xfeh":                                "UTF-16",
	} {
		_, err := merge(existing)
		if credential.KindOf(err) != credential.Malformed || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80q: got %v, want %q", existing, err, want)
		}
	}
}

func FuzzMerge(f *testing.F) {
	for _, seed := range []string{
		commented, commentedMerged, addition, "", "users:\n-\n  name: prod\n  user: &u {token: a}\n" +
			"- {name: b, user: *u}\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, existing string) {
		out, err := merge(existing)
		if err != nil {
			return
		}
		before, _ := Parse([]byte(existing))
		after, err := Parse(out)
		if err != nil || textOf(get(after.root, "current-context")) != "prod" {
			t.Fatalf("%v:\n%s", err, out)
		}
		for _, section := range []string{"clusters", "contexts", "users"} {
			for i, entry := range before.entries(section) {
				if textOf(get(entry, "name")) != "prod" && !equal(entry, after.entries(section)[i]) {
					t.Fatalf("%s[%d] changed:\n%s", section, i, out)
				}
			}
		}
	})
}

// BenchmarkMerge shows that time and memory grow in proportion to the file, whatever it is filled with.
func BenchmarkMerge(b *testing.B) {
	for name, line := range map[string]string{
		"blank lines": "\n", "comments": "#\n", "spaced comments": "# a\n\n", "one long comment": " #", "spaces": " ",
	} {
		for _, size := range []int{128 << 10, 512 << 10} {
			text := addition + strings.Repeat(line, size/len(line))
			b.Run(fmt.Sprint(name, "/", size>>10, "KiB"), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					_, err := merge(text)
					testkit.Must(b, err)
				}
			})
		}
	}
}
