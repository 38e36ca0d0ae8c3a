package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// listed is what `list -o json` prints.
type listed struct {
	Clusters []struct {
		Name, Account, Location, State, Version string
		Flags                                   map[string]string
	}
	Failures []struct {
		Scope, Message string
		Code           int
	}
}

func decode[T any](t testing.TB, result testkit.Result) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &value); err != nil {
		t.Fatalf("%v\nstdout: %s\nstderr: %s", err, result.Stdout, result.Stderr)
	}
	return value
}

// forAll runs a command with the scene's flags, less those that name its one cluster.
func (s *scene) forAll(name string, flags ...string) testkit.Result {
	s.t.Helper()
	args := slices.Clone(s.args)
	if i := slices.IndexFunc(args, func(arg string) bool {
		return arg == "--cluster" || arg == "--shoot" || arg == "--name"
	}); i > 0 {
		args = slices.Delete(args, i, i+2)
	}
	return s.Kubetoken(slices.Concat([]string{name}, args, flags)...)
}

func (s *scene) contexts(path string) []string {
	s.t.Helper()
	return strings.Fields(s.view(path, "{.contexts[*].name}"))
}

// eachListing is eachSource for those that can list, which a single file cannot.
func eachListing(t *testing.T, test func(*testing.T, *scene)) {
	eachSource(t, func(t *testing.T, s *scene) {
		if s.source == "file" {
			s.Kubetoken("list", "file").Exit(2, "expected one of")
			return
		}
		test(t, s)
	})
}

func TestListShowsEverySourcesClusters(t *testing.T) {
	eachListing(t, func(t *testing.T, s *scene) {
		s.cloud.Publish("dev", nowhere, testkit.NewCA())
		table := s.forAll("list").OK().Hides(s.cloud.Secrets()...)
		rows := strings.Split(strings.TrimSpace(table.Stdout), "\n")
		if len(rows) != 3 || table.Stderr != "" || !strings.HasPrefix(rows[1], "dev ") ||
			strings.Join(strings.Fields(rows[0]), " ") != "NAME ACCOUNT LOCATION STATE VERSION" {
			t.Fatalf("stdout:\n%s\nstderr: %s", table.Stdout, table.Stderr)
		}
		got := decode[listed](t, s.forAll("list", "-o", "json").OK())
		if len(got.Clusters) != 2 || len(got.Failures) != 0 {
			t.Fatalf("got %+v", got)
		}
		prod := got.Clusters[1]
		if prod.Name != clusterName || prod.Account == "" || prod.Location == "" {
			t.Errorf("got %+v", prod)
		}
		var flags []string
		for name, value := range prod.Flags {
			flags = append(flags, "--"+name, value)
		}
		s.forAll("kubeconfig", flags...).Exit(0, nowhere)

		s.tool("list").Exit(2, "is for one cluster")
		s.cloud.Refuse(s.user)
		s.forAll("list", "--no-cache").Exit(12).Hides("NAME")
	})
}

func TestKubeconfigFollowsEverySourcesFleet(t *testing.T) {
	eachListing(t, func(t *testing.T, s *scene) {
		s.cloud.Publish("dev", nowhere, testkit.NewCA())
		const mine = "# mine\napiVersion: v1\nkind: Config\ncurrent-context: mine\n" +
			"contexts:\n- name: mine\n  context: {cluster: mine}\n"
		path := s.Write("merged", mine)
		merge := func(flags ...string) testkit.Result {
			t.Helper()
			return s.forAll("kubeconfig", append(flags, "--all", "--merge", path)...)
		}
		if merge("--dry-run").Exit(0, "would add", "2 added"); s.Read("merged") != mine {
			t.Fatal("a dry run changed the file")
		}
		merge().Exit(0, "2 added")
		names := slices.DeleteFunc(s.contexts(path), func(name string) bool { return name == "mine" })
		if len(names) != 2 || s.view(path, "{.current-context}") != "mine" {
			t.Fatalf("the file is now:\n%s", s.Read("merged"))
		}
		for _, secret := range s.cloud.Secrets() {
			if strings.Contains(s.Read("merged"), secret) {
				t.Fatal("the file holds a secret")
			}
		}

		s.Run("kubectl", "--kubeconfig", path, "config", "set-context", names[1], "--namespace", "shop").OK()
		before := s.Read("merged")
		if merge("--prune", "--timeout", "9m").Exit(0, "2 unchanged"); s.Read("merged") != before {
			t.Fatalf("a rerun made this of the file:\n%s\nIt was:\n%s", s.Read("merged"), before)
		}

		s.cloud.SetState("dev", testkit.Absent)
		s.cloud.Publish(clusterName, nowhere+"0", testkit.NewCA())
		merge().Exit(0, "1 updated, 0 removed")
		merge("--prune").Exit(0, "removed \""+names[0])
		got := s.view(path,
			"{.contexts[*].name} {.contexts[*].context.namespace} {.users[*].name} {.clusters[*]..server}")
		want := []string{"mine", names[1], "shop", names[1], nowhere + "0"}
		if !slices.Equal(slices.Sorted(slices.Values(strings.Fields(got))), slices.Sorted(slices.Values(want))) {
			t.Errorf("the file has %s, want %s", got, want)
		}

		before = s.Read("merged")
		s.cloud.Refuse(s.user)
		if merge("--prune", "--no-cache").Exit(12); s.Read("merged") != before {
			t.Errorf("a failed listing made this of the file:\n%s", s.Read("merged"))
		}
	})
}

func TestAReplacedClusterUpdatesItsOwnEntry(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		path := s.useKubeconfig("merged", "--context-namespace", "shop")
		s.cloud.Publish(clusterName, nowhere+"0", testkit.NewCA())
		s.useKubeconfig("merged")
		const facts = "{.contexts[*].context.namespace} {.clusters[*].cluster.server}"
		if got := s.view(path, facts); got != "shop "+nowhere+"0" {
			t.Errorf("the file is now:\n%s", s.Read("merged"))
		}
		s.useKubeconfig("merged", "--broker")
		if names := s.contexts(path); len(names) != 1 || !strings.Contains(s.view(path, facts), s.brokerURL()) {
			t.Errorf("through the broker, the file is:\n%s", s.Read("merged"))
		}
	})
}

func TestKubeconfigRefusesFlagsThatDoNotGoTogether(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	for flags, text := range map[string]string{
		"--prune --merge f":                    "--prune needs --all",
		"--all --prune":                        "need --merge",
		"--dry-run":                            "need --merge",
		"--keep-current":                       "need --merge",
		"--all -o terraform":                   "not -o terraform",
		"-n shop -o provider":                  "not -o provider",
		"--profiles all":                       "--profiles needs --all",
		"--all --cluster prod":                 "--cluster is for one cluster",
		"--all --alias prod":                   "is a template",
		"--all --alias {shop}":                 "is a template",
		"--all --alias {name":                  "is a template",
		"--all --alias {name}}":                "is a template",
		"--all --regions all":                  "--region and --regions exclude each other",
		"--all --profile a --profiles b":       "exclude each other",
		"--namespace Shop":                     "not a Kubernetes name",
		"--all --cluster-proxy http://a:b@c:1": "holds a login",
	} {
		if s.requestsDuring(func() { s.forAll("kubeconfig", strings.Fields(flags)...).Exit(2, text) }) > 0 {
			t.Errorf("%s was refused only after a request", flags)
		}
	}
}

func TestOwnNamespaceFlagsKeepTheirMeaning(t *testing.T) {
	eachSource(t, func(t *testing.T, s *scene) {
		if i := slices.Index(s.args, "--project"); s.source == "gardener" {
			s.args = slices.Delete(s.args, i, i+2)
		}
		path := s.useKubeconfig("merged", "--broker", "--namespace", "shop")
		got := s.view(path, "{.contexts[0].context.namespace}|{.users[0].user.exec.args[*]}")
		if own := s.source == "gardener" || s.source == "secret"; strings.HasPrefix(got, "shop|") == own ||
			strings.Contains(got, "--namespace shop") != own {
			t.Errorf("got %s", got)
		}
	})
}

func TestKubectlShowsTheInstallHint(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	s.cloud.Publish(clusterName, nowhere, testkit.NewCA())
	path := s.useKubeconfig("merged")
	s.with("PATH", s.Path("bin")).Run("kubectl", "--kubeconfig", path, "get", "--raw", "/api").
		Exit(1, "kubetoken generated this entry")
}

func TestToolsDescribeSourcesAsClusters(t *testing.T) {
	t.Parallel()
	s := testkit.NewSandbox(t)
	for _, tool := range []string{"kubeconfig", "wait", "list", "whoami", "run"} {
		s.Kubetoken(tool, "--help").Exit(0, "Amazon EKS").Hides("A token for", "A credential for")
	}
	s.Kubetoken("--help").Exit(0, "A token for Amazon EKS")
}

func TestShellsCompleteProfilesContextsAndLogins(t *testing.T) {
	t.Parallel()
	s := testkit.NewSandbox(t)
	s.Write(".aws/config", "[profile dev]\n[profile live]\n[sso-session work]\n")
	s.Write(".aws/credentials", "[legacy]\n[dev]\n")
	s.Write(".kube/config", "contexts: [{name: blue, context: {}}, {name: green, context: {}}]\n")
	s.Write("other", "contexts: [{name: red, context: {}}]\n")
	for typed, want := range map[string]string{
		"eks --profile ":                       "dev legacy live",
		"whoami eks --profile l":               "legacy live",
		"list eks --profiles dev,li":           "dev,live",
		"kubeconfig eks --all --profiles a":    "all",
		"whoami --context ":                    "blue green",
		"whoami --kubeconfig other --context ": "red",
		"run secret --context g":               "green",
		"wait gardener --context ":             "blue green",
		"file --path other --context ":         "red",
		"gke --login g":                        "gcloud",
		"aks --login dev":                      "devicecode",
	} {
		offers, _, _ := strings.Cut(s.Kubetoken(strings.Split("__complete "+typed, " ")...).OK().Stdout, "\n:")
		if got := strings.Join(strings.Fields(offers), " "); got != want {
			t.Errorf("%q is completed with %q, want %q", typed, got, want)
		}
	}
}
