package convert_test

import (
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

const oddKubeconfig = `apiVersion: v1
kind: Config
x-base: &base {token: bob}
current-context: mine
clusters:
- name: mine
  cluster: {server: "https://mine.example"}
contexts:
- name: mine
  context: {cluster: mine, user: mine}
CONTEXT
users:
- name: eks
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: aws
      args: [eks, get-token, --cluster-name, prod]
- name: mine
  user:
    token: alice
`

// Each file is one that kubectl accepts. Reading, merging and converting must all keep the user that it finds there.
func TestOddFilesMeanWhatTheyMeanToKubectl(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ context, end, user string }{
		"a merge key below a key": {end: "    <<: *base\n", user: "bob"},
		"a repeated key":          {end: "    token: carol\n", user: "carol"},
		"a second document":       {end: "---\nusers: [{name: mine, user: {token: dave}}]\n", user: "alice"},
		"a stray key": {
			context: "- name: unused\n  context:\n  cluster: mine\n  user: mine", user: "alice",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testkit.NewSandbox(t)
			path := s.Write(".kube/config", strings.Replace(oddKubeconfig, "CONTEXT", c.context, 1)+c.end)
			view := func(context, field string) string {
				return s.Run("kubectl", "config", "view", "--raw", "--minify", "--context", context,
					"-o", "jsonpath={"+field+"}").OK().Stdout
			}
			requireUser := func(when string) {
				t.Helper()
				read := s.Kubetoken("file", "--path", path, "--context", "mine").Credential().Token
				if judged := view("mine", ".users[0].user.token"); read != c.user || judged != c.user {
					t.Errorf("%s: kubetoken reads %q and kubectl %q, want %q", when, read, judged, c.user)
				}
			}
			requireUser("at first")
			s.Kubetoken("kubeconfig", "file", "--path", path, "--alias", "added", "--merge", path).OK()
			requireUser("after the merge")
			s.Kubetoken("convert", "--write").Exit(0, "Converted 1 user(s)")
			requireUser("after the conversion")
			if server := view("added", ".clusters[0].cluster.server"); server != "https://mine.example" ||
				strings.Contains(s.Read(".kube/config"), "dave") != strings.Contains(c.end, "dave") {
				t.Errorf("the new entry leads to %q:\n%s", server, s.Read(".kube/config"))
			}
		})
	}
}
