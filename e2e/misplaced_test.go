package e2e

import (
	"encoding/base64"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"hash/fnv"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/cli"
	"github.com/kubetoken/kubetoken/internal/source"
	_ "github.com/kubetoken/kubetoken/internal/sourcetable"
	"github.com/kubetoken/kubetoken/internal/testkit"
)

var everyForm = flag.Bool("every-form", false, "plant each form of a misplaced secret in each input, not a sample")

// marker stands for a secret. No variable that is named like one holds it, so only leaving it out hides it.
const marker = "hunter2x9q"

// password could be a name or a path, and so is shown where one is missing, but never where it is refused.
const password = marker + "^"

const pastedKubeconfig = "apiVersion: v1\nkind: Config\nusers:\n- name: me\n  user:\n    token: " + marker + "\n"

// spacedContents can be no name or path. Nor can they be a host, so nothing is dialled for them.
var spacedContents = []string{
	pastedKubeconfig,
	strings.ReplaceAll(pastedKubeconfig, "\n", "\r\n"),
	strings.Join(strings.Fields(pastedKubeconfig), " "),
	`{"type": "service_account", "url": "https://127.0.0.1/a", "key": "` + marker + `"}`,
	"-----BEGIN CERTIFICATE-----\n" + marker + "\n-----END CERTIFICATE-----\n",
	"token: " + marker,
	"prod --client-secret " + marker,
	"prod AWS_SECRET_ACCESS_KEY=" + marker,
}

var contents = append([]string{
	"--client-secret=" + marker,
	"AWS_SECRET_ACCESS_KEY=" + marker,
	base64.StdEncoding.EncodeToString([]byte(pastedKubeconfig + "###"))[:96] + marker + "AAQ=",
	"Xy78Q~aB3dE" + marker + "Fg5HiJ.kL6mN_oP7qRs",
	"eyJhbGciOiJSUzI1NiJ9." + marker + ".c2ln",
	"ftp://me:" + marker + "@127.0.0.1:1",
}, spacedContents...)

var (
	namesAHost = regexp.MustCompile(`(?i)host|proxy|endpoint|url|uri|domain|server$|region`)
	// These name the missing thing, which is what a password would be taken for.
	saysWhatIsMissing = regexp.MustCompile(`no (context|key|kubeconfig at) |no such file`)
)

// sample picks n of all, the same for one input on every run.
func sample[T any](input string, all []T, n int) []T {
	if *everyForm {
		return all
	}
	seed := fnv.New64()
	seed.Write([]byte(input))
	picked := slices.Clone(all)
	rand.New(rand.NewPCG(seed.Sum64(), 0)).Shuffle(len(picked), func(i, j int) {
		picked[i], picked[j] = picked[j], picked[i]
	})
	return picked[:n]
}

// valuesFor returns what is planted as the value of a flag or variable.
func valuesFor(input string) []string {
	switch {
	case input == "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI":
		// Any value leads to a fixed metadata address.
		return nil
	case namesAHost.MatchString(input):
		return append(sample(input, spacedContents, 1), password)
	}
	return append(sample(input, contents, 1), password)
}

// garbled returns the ways to get a flag and its value wrong. The first is always tried.
func garbled(name string) [][]string {
	return append([][]string{{"--" + name + " " + marker}}, sample(name, [][]string{
		{"--" + name + marker}, {"--" + name + ":" + marker}, {"--" + name + "\t" + marker},
		{" --" + name + "=" + marker}, {"---" + name + "=" + marker}, {"--" + strings.ToUpper(name) + "=" + marker},
		{"--" + name + "x", marker}, {"--" + name, "--client-secret=" + marker}, {"—" + name + "=" + marker},
		{name + "=" + marker}, {"--" + name, "", marker}, {"--" + name, "", "-" + password},
	}, 1)...)
}

// probe runs commands that hold the marker, and looks for it wherever they write.
type probe struct {
	*testkit.Sandbox
	t *testing.T
}

func newProbe(t *testing.T, s *scene) probe {
	metadata := testkit.NewPlainServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
	}))
	return probe{s.With("KUBETOKEN_DEBUG", "true", "KUBETOKEN_NO_CACHE", "true", "ARM_MSI_ENDPOINT", metadata.URL), t}
}

func (p probe) with(pairs ...string) probe { return probe{p.With(pairs...), p.t} }

// plant runs a command that holds value.
func (p probe) plant(what, value string, args ...string) testkit.Result {
	p.t.Helper()
	result := p.Kubetoken(args...)
	log := p.Path(".kube/kubetoken/failures.log")
	logged, _ := os.ReadFile(log)
	_ = os.Remove(log)
	mayBeAName := value == password && (result.Code != 2 || saysWhatIsMissing.MatchString(result.Stderr))
	for place, text := range map[string]string{
		"stdout": result.Stdout, "stderr": result.Stderr, "log": string(logged),
	} {
		if strings.Contains(strings.ToLower(text), marker) && !mayBeAName {
			p.t.Errorf("%s holding %q: exit %d, and %s shows it:\n%s", what, value, result.Code, place, text)
			break
		}
	}
	return result
}

func (p probe) flag(base []string, name string, takesValue bool) {
	p.t.Helper()
	what := fmt.Sprint(base[:min(2, len(base))], " --", name)
	for _, value := range valuesFor(name) {
		p.plant(what, value, append(slices.Clone(base), "--"+name+"="+value)...)
	}
	for _, args := range garbled(name) {
		if takesValue || len(args) == 1 {
			p.plant(what, strings.Join(args, "|"), slices.Concat(base, args)...)
		}
	}
}

func (p probe) variables(names []string, args ...string) {
	p.t.Helper()
	for _, name := range names {
		for _, value := range valuesFor(name) {
			p.with(name, value).plant(fmt.Sprint(args[:min(2, len(args))], " ", name), value, args...)
		}
	}
}

// literals returns the strings in the product's code at the paths, which are files or folders.
func literals(t *testing.T, paths ...string) (found []string) {
	collect := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, _ := strconv.Unquote(literal.Value)
				found = append(found, text)
			}
		}
		return err
	}
	for _, path := range paths {
		testkit.Must(t, filepath.WalkDir(filepath.Join(testkit.Root(), path), collect))
	}
	return found
}

// variablesIn finds the variables that code spells out, and that docs name: a source builds some names from parts.
func variablesIn(t *testing.T, page string, paths ...string) []string {
	text, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", page+".md"))
	testkit.Must(t, err)
	names := regexp.MustCompile(`\b(KUBECONFIG|KUBECACHEDIR|[A-Z][A-Z0-9]+(_[A-Z0-9]+)+)\b`).
		FindAllString(strings.Join(append(literals(t, paths...), string(text)), " "), -1)
	slices.Sort(names)
	if len(names) == 0 {
		t.Fatalf("found no variable in %s", paths)
	}
	return slices.Compact(names)
}

var codeOf = map[string][]string{
	"eks": {"pkg/providers/aws"}, "aks": {"pkg/providers/azure"}, "gke": {"pkg/providers/gcp"},
	"gardener": {"pkg/providers/gardener", "internal/kube", "internal/kubeconfig"},
	"secret":   {"pkg/providers/kubeconfigsecret", "internal/kube", "internal/kubeconfig"},
}

func subcommand(t *testing.T, path ...string) *cobra.Command {
	cmd, _, err := cli.NewRoot().Find(path)
	testkit.Must(t, err)
	return cmd
}

func TestNoSourceShowsAMisplacedSecret(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		p := newProbe(t, s)
		subcommand(t, s.source).Flags().VisitAll(func(flag *pflag.Flag) {
			p.flag(s.args, flag.Name, flag.NoOptDefVal == "")
		})
		// A kubeconfig takes a credential, a lookup and the pins, and so reads the most.
		p.variables(variablesIn(t, s.source, codeOf[s.source]...), append([]string{"kubeconfig"}, s.args...)...)
	})
}

func TestNoCommandShowsAMisplacedSecret(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	s.cloud.Publish(clusterName, nowhere, testkit.NewCA())
	p := newProbe(t, s)
	plugin := subcommand(t, s.source)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		path := strings.Fields(cmd.CommandPath())[1:]
		base := path
		if definition, isSource := source.Lookup(cmd.Name()); isSource && clouds[definition.Name] != nil {
			if cmd.Name() != s.source {
				return
			}
			base = slices.Concat(path, s.args[1:])
		} else if isSource && len(path) > 1 {
			return
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if cmd.Name() != s.source || plugin.Flags().Lookup(flag.Name) == nil {
				p.flag(base, flag.Name, flag.NoOptDefVal == "")
			}
		})
		for _, stray := range sample(cmd.CommandPath(), contents, 1) {
			p.plant(cmd.CommandPath(), stray, append(slices.Clone(base), stray)...)
		}
		for _, stray := range []string{password, "-" + password, "--help=" + marker} {
			p.plant(cmd.CommandPath(), stray, append(slices.Clone(base), stray)...)
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(cli.NewRoot())
	for _, line := range [][]string{
		{"help", marker}, {"eks --cluster " + marker}, {cobra.ShellCompRequestCmd, "eks", "--timeout", marker, ""},
		slices.Concat([]string{"run"}, s.args, []string{"--", "TOKEN=" + marker, "true"}),
	} {
		p.plant("the line", strings.Join(line, "|"), line...)
	}
	p.variables(
		variablesIn(
			t,
			"cli",
			"internal/cli",
			"internal/auth",
			"internal/request",
			"internal/failure",
			"internal/host",
			"internal/source",
		),
		s.args...)
	p.variables(variablesIn(t, "doctor", "internal/terraform/doctor"), "doctor", filepath.Dir(s.Write("tf/main.tf",
		`provider "kubernetes" {}`+"\n"+`resource "kubernetes_namespace" "a" {}`)))
	p.variables([]string{"KUBECONFIG"}, "convert")
}

func TestNoPeersArgumentsShowAMisplacedSecret(t *testing.T) {
	t.Parallel()
	peers := map[string]struct {
		source string
		args   []string
	}{
		"awscli":        {"eks", []string{"eks", "get-token", "--cluster-name", clusterName}},
		"authenticator": {"eks", []string{"token", "-i", clusterName}},
		"kubelogin":     {"aks", []string{"get-token", "--login", "azurecli", "--server-id", "6dae42f8"}},
		"gke":           {"gke", []string{"--use_application_default_credentials"}},
		"gardenlogin":   {"gardener", []string{"get-client-certificate", "--name", clusterName, "--namespace", "a"}},
	}
	for _, name := range slices.Sorted(maps.Keys(peers)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProbe(t, newScene(t, peers[name].source))
			file := filepath.Join("internal", "compat", name+".go")
			for _, flag := range flagsIn(t, file) {
				p.flag(peers[name].args, flag, true)
			}
			variables := regexp.MustCompile(`^[A-Z][A-Z0-9_]+[A-Z]$`)
			p.variables(slices.DeleteFunc(literals(t, file), func(text string) bool {
				return !variables.MatchString(text)
			}), peers[name].args...)
		})
	}
}

// flagsIn finds a peer's lists of flags: plain words, of which one in five or more has a dash or an underscore.
func flagsIn(t *testing.T, file string) (flags []string) {
	list, joined := regexp.MustCompile(`^[a-z][a-z_ -]+$`), regexp.MustCompile(`[a-z][-_][a-z]\S*`)
	for _, text := range literals(t, file) {
		words := strings.Fields(text)
		if list.MatchString(text) && len(words) > 1 && len(joined.FindAllString(text, -1))*5 >= len(words) {
			flags = append(flags, words...)
		}
	}
	if len(flags) == 0 {
		t.Fatalf("found no flag in %s", file)
	}
	return slices.Compact(slices.Sorted(slices.Values(flags)))
}

func TestMisplacedSecretsGetUsefulErrors(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	s.cloud.Publish(clusterName, nowhere, testkit.NewCA())
	s.Kubetoken("aks", "--client-secret "+marker).Exit(2, "--client-secret", "split the argument").Hides(marker)
	s.Kubetoken("secret", "--name", "a", "--kubeconfig", pastedKubeconfig).
		Exit(2, "--kubeconfig", "is content", "not a path").Hides(marker)
	s.With("KUBECONFIG", pastedKubeconfig).Kubetoken("secret", "--name", "a").
		Exit(2, "KUBECONFIG is content", "not a path").Hides(marker)
	s.Kubetoken("secret", "--name", "a", "--kubeconfig", "missing.yaml").Exit(10, "missing.yaml")
	s.as("alice", "absent").tool("kubeconfig").Exit(13, "absent")

	s.Write("tf/main.tf", `provider "kubernetes" {
  host = "https://127.0.0.1:1"
  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "AWS_SECRET_ACCESS_KEY=`+marker+` aws eks get-token"
  }
}`)
	s.Kubetoken("doctor", "tf").Exit(1, "split the argument", "KUBECONFIG is content", "main.tf:5: command-not-found").
		Hides(marker)
	s.Kubetoken("doctor", "tf", "-o", "json").Exit(1).Hides(marker)
	s.Kubetoken("convert", "--kubeconfig", s.Write("config",
		"users:\n- name: me\n  user:\n    exec:\n      command: TOKEN="+marker+" aws\n")).Exit(0, "me").Hides(marker)

	s.Write("plugin.yaml",
		`{"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
		"clusters": [{"name": "a", "cluster": {"server": "`+nowhere+`"}}], "users": [{"name": "a", "user": {"exec":
		{"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "TOKEN=`+marker+` aws"}}}]}`)
	s.Kubetoken("secret", "--name", "a", "--kubeconfig", "plugin.yaml", "--debug").Exit(10, "TOKEN=").Hides(marker)
	s.Write("process.ini", "[default]\ncredential_process = TOKEN="+marker+" helper\n")
	s.with("AWS_SHARED_CREDENTIALS_FILE", s.Path("process.ini")).plugin("--debug").Exit(10).Hides(marker)

	s.as("alice", "TOKEN="+marker).plugin("--broker").Hides(marker)
	s.plugin("--broker").OK()
	s.Kubetoken("broker", "status").Exit(0, clusterName).Hides(marker)
	s.Kubetoken("broker", "status", "-o", "json").OK().Hides(marker)
}
