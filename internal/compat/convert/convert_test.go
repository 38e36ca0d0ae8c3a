package convert

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

func converter(env map[string]string) Converter {
	return Converter{Command: "kubetoken", Getenv: func(name string) string {
		return env[name]
	}, Check: func([]string, bool) error { return nil }}
}

// converted also checks that a second conversion finds nothing to do.
func converted(t *testing.T, c Converter, text string) Result {
	t.Helper()
	result, err := c.Convert([]byte(text))
	testkit.Must(t, err)
	again, err := c.Convert(result.Data)
	testkit.Must(t, err)
	if len(again.Moved) > 0 || string(again.Data) != string(result.Data) {
		t.Fatalf("a second conversion changed\n%s\ninto\n%s", result.Data, again.Data)
	}
	return result
}

// sides splits a listing whose lines start with -, + or a space into the file before and after.
func sides(listing string) (before, after string) {
	for line := range strings.Lines(strings.TrimPrefix(listing, "\n")) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	return before, after
}

var layouts = map[string]string{
	"as kubectl writes it": `
 apiVersion: v1
 kind: Config # mine
 users:
 - name: prod
   user:
     exec:
       apiVersion: client.authentication.k8s.io/v1beta1
       args:
+      # scripts want JSON
+      - eks
+      - --cluster
+      - "007" # the shop
       - --region
       - eu-west-1 # Ireland
-      - eks
-      - get-token
-      - --cluster-name
-      - "007" # the shop
-      # scripts want JSON
-      - --output
-      - json
-      command: aws # v2
+      command: kubetoken # v2
       env:
       - {name: AWS_PROFILE, value: work}
 - name: static
   user: {token: 'abc'}
`,
	"a list on one line": `
 users:
 - name: prod
   user:
     exec:
-      apiVersion: "client.authentication.k8s.io/v1alpha1"
-      command: 'aws-iam-authenticator.EXE'
-      args: [token, -i, "no"]
+      apiVersion: client.authentication.k8s.io/v1beta1
+      command: kubetoken
+      args: [eks, --cluster, "no", --credential-chain, sdk]
`,
	"no arguments and a long hint": `
 users:
 - name: gke
   user:
     exec:
-      command: gke-gcloud-auth-plugin
-      env: null
-      installHint: Install gke-gcloud-auth-plugin for use with kubectl by following
-        the guide
+      command: kubetoken
+      env:
+      - name: GOOGLE_IMPERSONATE_SERVICE_ACCOUNT
+        value: ""
+      installHint: Install kubetoken, and put it on PATH.
       provideClusterInfo: true
+      args:
+      - gke
+      - --login
+      - gcloud
+
 # the end
`,
	"a literal hint": `
 users:
 - name: é
   user:
     exec:
-      installHint: |2
-
-        kubelogin is not installed.
-          az aks install-cli
-      command: kubelogin
+      installHint: Install kubetoken, and put it on PATH.
+      command: kubetoken
       args: [get-token, -l, spn]
`,
	"a merge key": `
 users:
 - name: a
   user:
-    exec: &base
-      command: aws
-      args: [eks, get-token, --cluster-name, a]
+    exec:
+      command: kubetoken
+      args: [eks, --cluster, a]
 - name: cannot-move
   user:
     exec:
-      <<: *base
+      command: aws
       args: [eks, get-token, --cluster-name, b, --no-verify-ssl]
`,
	"a repeated key and a second document": `
 users:
 - name: a
   user:
     exec:
-      command: ignored
-      args: [ignored, too]
-      command: aws
-      args: [eks, get-token, --cluster-name, a]
+      command: kubetoken
+      args: [eks, --cluster, a]
 ---
 users: [{name: a, user: {exec: {command: aws, args: [eks, get-token, --cluster-name, b]}}}]
`,
	"a merge key that overrides": `
-x-base: &base {args: [eks, get-token, --cluster-name, bob]}
+x-base: {args: [eks, get-token, --cluster-name, bob]}
 users:
 - name: a
   user:
     exec:
-      command: aws
-      args: [eks, get-token, --cluster-name, alice]
-      <<: *base
+      command: kubetoken
+      args: [eks, --cluster, bob]
`,
	"JSON": `
 {
   "users": [
     {
       "name": "prod",
       "user": {
         "exec": {
-          "command": "aws",
+          "command": "kubetoken",
           "args": [
             "eks",
-            "get-token",
-            "--cluster-name=a<b"
+            "--cluster",
+            "a<b"
           ],
           "env": null
         }
       }
     }
   ]
 }
`,
}

func TestOnlyTheConvertedFieldsChange(t *testing.T) {
	for name, listing := range layouts {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			before, want := sides(strings.ReplaceAll(listing[1:], "\n", lineEnd))
			if got := string(converted(t, converter(nil), before).Data); got != want {
				t.Errorf("%s, with %q: got\n%s\nwant\n%s", name, lineEnd, got, want)
			}
		}
	}
}

type execSection struct {
	Command string              `json:"command"`
	Args    []string            `json:"args"`
	Env     []map[string]string `json:"env"`
}

// oneUser is a JSON kubeconfig on one line. env holds NAME=VALUE entries.
func oneUser(line string, env ...string) string {
	words := strings.Fields(line)
	e := execSection{Command: words[0], Args: words[1:]}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		e.Env = append(e.Env, map[string]string{"name": name, "value": value})
	}
	return `{"users": [{"name": "u", "user": {"exec": ` + testkit.JSON(e) +
		`}}, {"name": "static", "user": {"token": "hunter2"}}]}`
}

func withCommand(command string) string {
	return `users: [{name: u, user: {exec: {command: ` + testkit.JSON(command) +
		`, args: [eks, get-token, --cluster-name, a]}}}]`
}

func TestVariablesOfTheShellNeverReachTheFile(t *testing.T) {
	for _, test := range []struct {
		line  string
		env   []string
		shell map[string]string
		want  string
	}{
		{line: "aws-iam-authenticator token -i a", shell: map[string]string{
			"DEFAULT_ROLE": "shell",
		}, want: "token -i a"},
		{line: "aws-iam-authenticator token", shell: map[string]string{
			"KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID": "shell",
		}, want: "token"},
		{
			line: "aws-iam-authenticator token -i a", env: []string{"DEFAULT_ROLE=first", "DEFAULT_ROLE=own"},
			shell: map[string]string{
				"DEFAULT_ROLE": "shell",
			}, want: "eks --cluster a --role-arn own --credential-chain sdk",
		},
		{line: "kubelogin get-token -l azurecli", shell: map[string]string{
			"AAD_LOGIN_METHOD": "msi",
		}, want: "get-token -l azurecli"},
		{line: "kubelogin get-token -l spn", shell: map[string]string{
			"AZURE_CLIENT_SECRET": "shell",
		}, want: "get-token -l spn"},
		{line: "kubelogin get-token", shell: map[string]string{"KUBECACHEDIR": "alice"}, want: "get-token"},
		{line: "kubelogin get-token -l spn", env: []string{"AZURE_CLIENT_SECRET=own"}, want: "get-token -l spn"},
	} {
		result := converted(t, converter(test.shell), oneUser(test.line, test.env...))
		if len(result.Moved) != 1 || strings.Join(result.Moved[0].To.Args, " ") != test.want ||
			strings.Contains(string(result.Data), "shell") || !json.Valid(result.Data) {
			t.Errorf("%s: want %q, got %s%s", test.line, test.want, result.Data, result.Notes("config"))
		}
	}
}

func TestWhatCannotMoveIsLeftWithAReason(t *testing.T) {
	for text, want := range map[string]string{
		oneUser("kubelogin get-token --pop-enabled"):                          "--pop-enabled is not supported",
		oneUser("kubelogin get-token --oidc-issuer-url=x --oidc-client-id=y"): "OpenID Connect",
		oneUser("kubelogin get-token -l ropc --password hunter2"):             "ropc",
		oneUser("kubelogin get-token --client-secrte=hunter2"):                `"--client-secrte"`,
		oneUser("kubelogin get-token hunter2"):                                "unexpected argument",
		oneUser("aws-vault exec work -- aws eks get-token --cluster-name a"):  `"aws-vault"`,
		oneUser("aws sts get-caller-identity"):                                `"aws"`,
		withCommand("tool --key a/hunter2"):                                   "no shell runs it",
		withCommand("TOKEN=hunter2 aws"):                                      "no shell runs it",
		withCommand("TOKEN=hunter2 /usr/bin/aws"):                             "no shell runs it",
		withCommand("/usr/bin/login\thunter2"):                                "no shell runs it",
		withCommand("/bin/unlock hunter2 /usr/bin/aws"):                       "no shell runs it",
		withCommand("/usr/bin/login hunter2"):                                 "with its command is not a plugin",
		withCommand("hunter2"):                                                "with its command is not a plugin",
		withCommand(""):                                                       "needs a command",
		`users: [{name: u, user: {auth-provider: {name: azure}}}]`:            "kubetoken kubeconfig aks",
	} {
		result := converted(t, converter(nil), text)
		if notes := result.Notes("config"); string(result.Data) != text || !strings.Contains(notes, want) ||
			strings.Contains(notes, "hunter2") {
			t.Errorf("%s: want %q, got %s", text, want, notes)
		}
	}
	picky := converter(nil)
	picky.Check = func([]string, bool) error { return errors.New("no such region") }
	if result := converted(t, picky, oneUser("aws eks get-token --cluster-name a")); len(result.Left) != 1 {
		t.Errorf("arguments that kubetoken refuses were written: %s", result.Data)
	}
}

func TestFoldersWithSpacesAreNoShellLine(t *testing.T) {
	for _, command := range []string{
		`C:\Users\ada\OneDrive - Contoso\bin\aws.exe`, `C:\Program Files (x86)\Amazon\aws.exe`,
		"/Users/ada/Google Drive - Work/aws",
	} {
		if result := converted(t, converter(nil), withCommand(command)); len(result.Moved) != 1 {
			t.Errorf("%s: %s", command, result.Notes("config"))
		}
	}
}

// A desktop client has a short PATH, which is why its users write a command's whole path.
func TestACommandWithAPathGetsKubetokensPath(t *testing.T) {
	installed := filepath.Join(t.TempDir(), "kubetoken.exe")
	testkit.Must(t, os.WriteFile(installed, nil, 0o700))
	t.Setenv("PATH", filepath.Dir(installed))
	c := converter(nil)
	c.Command = filepath.Base(installed)
	for command, want := range map[string]string{
		"aws": c.Command, "/usr/local/bin/aws": installed, "./bin/aws": installed, `C:\tools\aws.exe`: installed,
	} {
		if got := converted(t, c, withCommand(command)).Moved[0].To.Command; got != want {
			t.Errorf("%s became %s, want %s", command, got, want)
		}
	}
}

func TestTheDiffMasksSecrets(t *testing.T) {
	result := converted(t, converter(nil), oneUser(
		"kubelogin get-token -l spn --client-secret hunter2 --client-certificate-password=hunter2 --password --hunter2",
		"AWS_PROFILE=work", "MY_KEY=hunter2"))
	const want = `--- config
+++ config
@@ user u, line 1 @@
-command: kubelogin
+command: kubetoken
 args: [get-token, -l, spn, --client-secret, [redacted], ` +
		`--client-certificate-password=[redacted], --password, [redacted]]
 env: [AWS_PROFILE=work, MY_KEY=[redacted]]
`
	if got := result.Diff("config"); got != want {
		t.Errorf("got\n%s", got)
	}
}

// FuzzConvert has kubectl's own loader judge that nothing but the plugins changed.
func FuzzConvert(f *testing.F) {
	for _, listing := range layouts {
		before, _ := sides(listing)
		f.Add(before)
	}
	f.Fuzz(func(t *testing.T, text string) {
		result, err := converter(nil).Convert([]byte(text))
		want, loadErr := clientcmd.Load([]byte(text))
		if err != nil || loadErr != nil {
			return
		}
		got, err := clientcmd.Load(result.Data)
		if err != nil {
			t.Fatalf("%v:\n%s", err, result.Data)
		}
		for _, moved := range result.Moved {
			if want.AuthInfos[moved.Name] == nil {
				return // kubectl reads a name such as 0x1 another way
			}
			from, to := want.AuthInfos[moved.Name].Exec, got.AuthInfos[moved.Name].Exec
			if to.Command != moved.To.Command || !slices.Equal(to.Args, moved.To.Args) ||
				!slices.Equal(to.Env[:len(from.Env)], from.Env) {
				t.Fatalf("kubectl reads %v from\n%s", to, result.Data)
			}
			from.Command, from.Args, from.Env, from.InstallHint = to.Command, to.Args, to.Env, to.InstallHint
			if from.APIVersion == retiredVersion {
				from.APIVersion, from.InteractiveMode = to.APIVersion, to.InteractiveMode
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("other entries changed:\n%s", result.Data)
		}
	})
}

func BenchmarkOneLongLine(b *testing.B) {
	var users []string
	for i := range 3000 {
		users = append(users, fmt.Sprintf(`{"name": "é%d", "user": {"exec": {"command": "aws", `+
			`"args": ["eks", "get-token", "--cluster-name", "c"]}}}`, i))
	}
	data := []byte(`{"users": [` + strings.Join(users, ", ") + `]}`)
	for b.Loop() {
		_, err := converter(nil).Convert(data)
		testkit.Must(b, err)
	}
}
