package e2e

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

// view asks the real kubectl what a kubeconfig says.
func (s *scene) view(path, jsonPath string) string {
	s.t.Helper()
	return s.Run("kubectl", "--kubeconfig", path, "config", "view", "--raw", "-o", "jsonpath="+jsonPath).OK().Stdout
}

func TestKubeconfigSaysWhyThereIsNoCluster(t *testing.T) {
	eachSource(t, func(_ *testing.T, s *scene) {
		const old = "# untouched\napiVersion: v1\nkind: Config\n"
		codes := map[testkit.State]int{testkit.Absent: 13, testkit.Creating: 14, testkit.Forbidden: 12}
		if s.source == "file" {
			// No one is asked, and a missing file does not say that the cluster is gone.
			codes = map[testkit.State]int{testkit.Absent: 14, testkit.Creating: 14}
		}
		for state, code := range codes {
			s.cloud.SetState(clusterName, state)
			s.tool("kubeconfig", "--no-cache", "--merge", s.Write("config", old)).Exit(code, clusterName)
			if got := s.Read("config"); got != old {
				s.t.Errorf("the file became %q", got)
			}
		}
	})
}

func TestKubeconfigGolden(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	s.Write(".aws/config", "[profile ops]\nregion = eu-north-1\n")
	s.Env["AWS_PROFILE"] = "ops"
	delete(s.Env, "KUBETOKEN_BROKER_ADDR")
	delete(s.Env, "AWS_SHARED_CREDENTIALS_FILE")
	for output, golden := range map[string]string{"kubeconfig": "kubeconfig.yaml", "terraform": "providers.tf"} {
		want, err := os.ReadFile("testdata/golden/" + golden)
		testkit.Must(t, err)
		got := s.Kubetoken("kubeconfig", "eks", "--cluster", "prod", "--account", aws.Account, "--broker",
			"-o", output).OK().Stdout
		if got = strings.ReplaceAll(got, s.Home, "/home/user"); got != string(want) {
			t.Errorf("%s:\n%s", golden, got)
		}
	}
}

func TestKubeconfigKeepsTextAsText(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	for _, text := range []string{
		"yes", "no", "0123", "1e3", "null", "- a: b #c", "\"${file(\"x\")}\" %{if}", "a\ttab", "ünï",
	} {
		args := []string{
			"kubeconfig", "eks", "--cluster", "prod", "--account", aws.Account, "--region", aws.Region,
			"--profile", text, "--broker",
		}
		path := s.Write("config", s.Kubetoken(append(args, "--alias", text)...).OK().Stdout)
		if got := s.view(path, "{.current-context}|{.users[0].user.exec.args[*]}"); !strings.HasPrefix(got, text+"|") ||
			!strings.Contains(got, "--profile "+text+" ") {
			t.Errorf("%q came back as %q", text, got)
		}
		s.Write("tf/main.tf", s.Kubetoken(append(args, "-o", "terraform")...).OK().Hides(`"${file`).Stdout)
		s.Terraform("tofu", "tf", "fmt", "-check").OK()
	}
}

func TestKubeconfigPinsPathsAndRefusesSecrets(t *testing.T) {
	t.Parallel()
	s := newScene(t, "aks")
	s.Env["KUBETOKEN_HOME"] = "elsewhere"
	s.Write("certs/client.pem", "")
	path := s.useKubeconfig("config", "--broker", "--client-certificate", "certs/client.pem")
	got := s.view(path,
		"{.users[0].user.exec.args[*]} {.users[0].user.exec.env[*].value} {.clusters[0].cluster.certificate-authority}")
	for _, want := range []string{
		s.Path("certs/client.pem"), s.Path("elsewhere"), s.Path("elsewhere/ca.crt"), s.Env["KUBETOKEN_BROKER_ADDR"],
	} {
		if !slices.Contains(strings.Fields(got), want) {
			t.Errorf("%s is missing from %s", want, got)
		}
	}
	s.tool("kubeconfig", "--broker", "--client-secret", "marker-secret").Exit(2, "--client-secret").
		Hides("marker-secret")
	s.tool("kubeconfig", "--broker", "--cluster-proxy", "http://me:marker-secret@127.0.0.1:1").Exit(2, "HTTPS_PROXY").
		Hides("marker-secret")
	s.Kubetoken("kubeconfig", "aks", "--broker").Exit(2, "--cluster")
	s.Kubetoken("aks", "--broker").Exit(2, "--cluster")
}

func TestKubeconfigMergeKeepsTheRest(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	const mine = "# my own\napiVersion: v1\nkind: Config\nusers:\n- name: mine\n  user:\n    token: kept\n"
	target := s.Write("dotfiles/config", mine)
	testkit.Must(t, os.Chmod(target, 0o640))
	testkit.Must(t, os.Symlink(target, s.Path("config")))
	aliases := make(chan string, 8)
	for _, alias := range strings.Split("abcdefgh", "") {
		aliases <- alias
	}
	for _, result := range concurrently(8, func() testkit.Result {
		return s.tool("kubeconfig", "--broker", "--merge=~/config", "--alias", <-aliases)
	}) {
		result.OK()
	}
	info, err := os.Lstat(target)
	testkit.Must(t, err)
	if users := s.view(target, "{.users[*].name}"); users != "a b c d e f g h mine" || info.Mode() != 0o640 ||
		!strings.HasPrefix(s.Read("config"), mine) {
		t.Errorf("mode %s, users %q:\n%s", info.Mode(), users, s.Read("config"))
	}
	s.tool("kubeconfig", "--broker", "--merge", s.Write("broken", "users: [")).Exit(16, "unchanged")
}

func TestKubeconfigMergesIntoANewFileWithAnOddName(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	for _, name := range []string{"ENV=prod.yaml", "ENV=dev/config", "all/ENV=qa", "~/TEAM=shop", "token=ci.yaml"} {
		s.tool("kubeconfig", "--broker", "--merge", name, "--dry-run").Exit(0, "would add")
		s.tool("kubeconfig", "--broker", "--merge", name).OK()
		if text := s.Read(strings.TrimPrefix(name, "~/")); !strings.Contains(text, "current-context") {
			t.Errorf("%s holds %q", name, text)
		}
	}
	for _, content := range append([]string{"~/TOKEN=" + marker}, contents...) {
		s.tool("kubeconfig", "--broker", "--merge", content).Exit(2).Hides(marker)
	}
}

func TestWaitNamesTheStageItReached(t *testing.T) {
	s, cluster := lightScene(t)
	timesOut := func(code int, stage string) {
		t.Helper()
		s.tool("wait", "--timeout", "3s").Exit(code, "gave up after 3s waiting for "+stage)
	}
	s.cloud.SetState(clusterName, testkit.Absent)
	timesOut(13, "the cluster to be found")
	s.cloud.SetState(clusterName, testkit.Creating)
	timesOut(14, "the cluster to be ready")
	s.cloud.SetState(clusterName, testkit.Ready)
	cluster.Intercept(reset)
	timesOut(15, "the API server to answer")
	cluster.Intercept(answerWith(http.StatusUnauthorized, "text/plain", ""))
	timesOut(12, "the cluster to accept this identity")
	s.with("GOOGLE_APPLICATION_CREDENTIALS", s.Write("broken.json", "{")).tool("wait").Exit(16)
}

func TestWaitFollowsAClusterIntoBeing(t *testing.T) {
	t.Parallel()
	s := newScene(t, "eks")
	wait := s.Start("kubetoken", append([]string{"wait"}, s.args...)...)
	wait.Expect("waiting for the cluster to be found")
	s.cloud.Publish(clusterName, nowhere, testkit.NewCA())
	wait.Expect("waiting for the API server to answer")
	s.lightCluster(clusterName)
	if result := wait.Wait().Exit(0, "eks prod is ready"); result.Stdout != "" {
		t.Errorf("printed %q", result.Stdout)
	}
}
