package aws_test

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

const (
	noRegion   = "AWS_REGION=|"
	roleA      = "[default]\nrole_arn = <role a>\n"
	ssoSession = "[default]\nsso_session = corp\nsso_account_id = " + standin.Account + "\nsso_role_name = Admin\n" +
		"<corp sso>"
)

// sdkSetUps are those that the SDK reads in its own way. Their args are the authenticator's.
var sdkSetUps = []setUp{
	{name: "the other variable names", env: "AWS_ACCESS_KEY=<id env>|AWS_SECRET_KEY=<secret env>",
		credentials: twoUsers, signs: "env"},
	{name: "half a pair of variables", env: "AWS_ACCESS_KEY_ID=<id env>", credentials: twoUsers, signs: "default"},
	{name: "AWS_SECURITY_TOKEN is not read", env: envKeys + "AWS_SECURITY_TOKEN=stale-token", signs: "env"},
	{name: "web identity beats a profile's role", env: envWeb, config: fromWork, credentials: workKeys,
		signs: "irsa/pod"},
	{name: "keys beat a process", config: "[default]\n<keys config>credential_process = <process helper>\n",
		signs: "config"},
	{name: "keys beat SSO", config: "[default]\n<sso sso>", credentials: twoUsers, signs: "default"},
	{name: "an sso-session", config: ssoSession, signs: "sso/Admin"},
	{name: "a process gets a shell", config: "[default]\ncredential_process = ~/bin/$HELPER 2>&1 | cat\n",
		env: "HELPER=helper|UNUSED=<process helper>", signs: "helper"},
	{name: "a process in lower case, with a past expiry", config: "[default]\ncredential_process = cat out\n",
		files: map[string]string{"out": `{"version": 1, "accesskeyid": "<id a>", "secretaccesskey": "<secret a>", ` +
			`"expiration": "2020-01-01T00:00:00Z"}`}, signs: "a"},
	{name: "a role from a process", config: roleA + "credential_process = <process helper>\n", signs: "helper/a"},
	{name: "a role from SSO", config: roleA + "<sso sso>", signs: "sso/Admin/a"},
	{name: "a role from a login", config: roleA + "<login console>", signs: "console/a"},
	{name: "a role from its own keys", config: roleA, credentials: twoUsers, signs: "default/a"},
	{name: "a role from a container", env: envPod, config: roleA, signs: "pod/a"},
	{name: "a role from the instance", config: roleA, signs: "node/a"},
	{name: "a source's keys and role", config: fromWork + "[profile work]\nrole_arn = <role b>\n",
		credentials: workKeys, signs: "work/b/a"},
	{name: "comments and quotes", env: noRegion, config: "[default] # mine\nregion = eu-north-1 # Stockholm\n",
		credentials: "[default]\naws_access_key_id = \"<id a>\"\naws_secret_access_key = <secret a> ; mine\n",
		signs:       "a"},
	{name: "a repeated section and a stray line", credentials: twoUsers + "stray\n[default]\n<keys other>",
		signs: "other"},
	{name: "AWS_DEFAULT_PROFILE names nothing", env: envPod + "AWS_DEFAULT_PROFILE=gone", credentials: twoUsers,
		signs: "pod"},
	{name: "legacy files are not read", files: map[string]string{".boto": "[Credentials]\n<keys boto>"},
		signs: "node"},
	{name: "REQUESTS_CA_BUNDLE is not read", env: envKeys + "REQUESTS_CA_BUNDLE=/dev/null", args: "-r <role a>",
		signs: "env/a"},
	{name: "a services section", env: envKeys + "AWS_ENDPOINT_URL_STS=", args: "-r <role a>",
		config: "[default]\nservices = local\n[services local]\nsts =\n  endpoint_url = <sts>\n", signs: "env/a"},
	{name: "the instance's region", env: noRegion + envKeys, signs: "env"},
	{name: "a role's session", env: envKeys, args: "-r <role a> -e x1 -s me --region us-west-2", signs: "env/a"},
	{name: "a forwarded session", env: "AWS_ROLE_SESSION_NAME=job|" + envWeb,
		args: "-r <role a> --forward-session-name", signs: "irsa/pod/a"},
	{name: "an empty role beats DEFAULT_ROLE", env: envKeys + "DEFAULT_ROLE=<role a>", args: "--role=", signs: "env"},
	{name: "words after a switch", env: envKeys, args: "-r <role a> --forward-session-name true", signs: "env/a"},
	{name: "no session to forward", env: envKeys, args: "-r <role a> --forward-session-name", signs: "env/a"},

	{name: "a source beside a process", config: fromWork + "credential_process = MARKER\n", credentials: workKeys,
		code: 16, says: "only one credential type"},
	{name: "a missing source", config: fromWork, code: 10, says: `source_profile "work"`},
	{name: "half a pair in a file", credentials: "[default]\naws_access_key_id = MARKER\n", code: 16,
		says: "partial credentials"},
	{name: "a setting that is not understood", config: "[default]\nretry_mode = MARKER\n", code: 16,
		says: "retry_mode"},
	{name: "a variable that is not understood", env: "AWS_USE_FIPS_ENDPOINT=MARKER", code: 2,
		says: "AWS_USE_FIPS_ENDPOINT"},
	{name: "a retry mode that is not understood", env: "AWS_RETRY_MODE=MARKER", code: 2, says: "AWS_RETRY_MODE"},
	{name: "a process's broken output", config: "[default]\ncredential_process = echo '{\"Secret\": MARKER'\n",
		code: 10, says: "one JSON object"},
}

// signed is what a cluster would learn from a token, and the region whose STS it would ask.
type signed struct {
	standin.Identity
	region string
}

// signer checks the signature alone, since the authenticator signs for the overridden endpoint.
func (w *world) signer(cluster string, result testkit.Result) signed {
	if result.Code == 0 {
		u := presignedURL(w.t, result.Credential().Token)
		if identity, err := w.cloud.Signer(cluster, u.String()); err == nil {
			return signed{identity, strings.Split(u.Query().Get("X-Amz-Credential"), "/")[2]}
		}
	}
	return signed{Identity: standin.Identity{Path: fails}}
}

// equal leaves out the sessions' length: the SDK asks for 15 minutes, which would leave little to cache.
func (s signed) equal(other signed) bool {
	return s.Path == other.Path && s.region == other.region &&
		slices.EqualFunc(s.Sessions, other.Sessions, func(a, b standin.Session) bool {
			a.DurationSeconds, b.DurationSeconds = "", ""
			return sameSession(a, b)
		})
}

// converted returns the arguments that `convert` gives to a user who runs the authenticator.
func (w *world) converted(args []string) []string {
	path := w.Write("kubeconfig", `{"users": [{"name": "u", "user": {"exec": {"apiVersion": `+
		`"client.authentication.k8s.io/v1beta1", "command": "aws-iam-authenticator", "args": `+
		testkit.JSON(args)+`}}}]}`)
	w.Kubetoken("convert", "--kubeconfig", path, "--write").OK()
	var config struct {
		Users []struct {
			User struct{ Exec struct{ Args []string } }
		}
	}
	testkit.Must(w.t, json.Unmarshal([]byte(w.Read("kubeconfig")), &config))
	native := config.Users[0].User.Exec.Args
	if native[0] != "eks" {
		w.t.Fatalf("converted to %q", native)
	}
	return native
}

func TestSignsAsTheAuthenticatorUnderItsArgumentsAndAfterConvert(t *testing.T) {
	t.Parallel()
	authenticator := testkit.Authenticator(t)
	all := slices.Clone(sdkSetUps)
	// The AWS CLI's set-ups serve too, with the authenticator alone as their judge. It has no --profile.
	for _, c := range setUps {
		if !strings.Contains(c.args, "--profile") && !c.beyondSDK {
			c.name, c.args = "the CLI's: "+c.name, strings.ReplaceAll(c.args, "--role-arn", "--role")
			c.signs, c.code = "", 0
			all = append(all, c)
		}
	}
	for _, c := range all {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w, args := c.build(t)
			w.onInstance(standin.Instance{User: "node", Region: "ap-south-1"})
			args = append([]string{"token", "-i", "prod"}, args...)

			want := w.signer("prod", w.Run(authenticator, args...))
			if known := cmp.Or(c.signs, fails); (c.signs != "" || c.code != 0) && want.Path != known {
				t.Fatalf("the authenticator signs as %s, want %s", want.Path, known)
			}
			for _, args := range [][]string{args, w.converted(args)} {
				result := w.Kubetoken(args...)
				if c.code != 0 {
					result.Exit(c.code, c.says).Hides("MARKER")
				}
				if got := w.signer("prod", result); !got.equal(want) {
					t.Errorf("%q is %+v, and the authenticator %+v\n%s", args, got, want, result.Stderr)
				}
			}
		})
	}
}

// The authenticator loses the first section to a byte order mark, and would sign as the keys' owner or the instance.
func TestTheSDKChainReadsEverySavedFormAlike(t *testing.T) {
	t.Parallel()
	for name, save := range map[string]func(string) string{
		"a byte order mark": func(text string) string { return "\ufeff" + text },
		"CRLF":              strings.NewReplacer("\n", "\r\n").Replace,
		"CR":                strings.NewReplacer("\n", "\r").Replace,
		"UTF-16":            func(text string) string { return "\xff\xfe" + strings.ReplaceAll(text, "", "\x00")[1:] },
		"more than a pipe holds": func(text string) string {
			return "\ufeff" + text + strings.Repeat("# note\n", 100_000)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.onInstance(standin.Instance{User: "node"})
			w.set("TMPDIR", w.Path("missing"))
			w.Write(".aws/config", save(w.expand("[default] # mine\nrole_arn = \"<role a>\"\n")))
			w.Write(".aws/credentials", save(w.expand(twoUsers)))
			w.signsAs("default/a", w.Kubetoken("token", "-i", "prod"))
		})
	}
}

func TestAnyClusterIDThatTheAuthenticatorSignsIsSigned(t *testing.T) {
	w := asAlice(t)
	for _, id := range []string{"my cluster", "https://k8s.example.com", "bob's", "köln", standin.ClusterARN("prod")} {
		theirs := w.signer(id, w.Run(testkit.Authenticator(t), "token", "-i", id))
		ours, err := w.cloud.Identify(id, w.Kubetoken("token", "-i", id).Credential())
		if err != nil || ours != "alice" || theirs.Path != "alice" {
			t.Errorf("%s: kubetoken is %q and the authenticator %q; %v", id, ours, theirs.Path, err)
		}
	}
}

func TestEachChainCachesTheSessionsThatItNames(t *testing.T) {
	t.Parallel()
	for _, c := range []setUp{{config: fromWork, credentials: workKeys}, {env: envWeb}} {
		w, _ := c.build(t)
		for range 2 {
			for chain, byCLI := range map[string]bool{"cli": true, "SDK": false} {
				name := w.signer("prod", w.eks("--credential-chain", chain).OK()).Sessions[0].Name
				if strings.HasPrefix(name, "botocore-") != byCLI {
					t.Errorf("under %s the session is %s", chain, name)
				}
			}
		}
		if requests := w.cloud.STS.Requests(); len(requests) != 2 {
			t.Errorf("STS saw %v", requests)
		}
	}
}

func TestTheSDKChainKeepsKubetokensOwnRules(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cloud.SetInstance(standin.Instance{User: "node"})
	token := func(args ...string) testkit.Result {
		return w.Kubetoken(append([]string{"token", "-i", "prod"}, args...)...)
	}
	token().Exit(10, "turned off", "choose a profile with AWS_PROFILE").Hides("--profile")
	token("-r", "admin").Exit(2, "--role must have the form")

	w.Write(".aws/credentials", w.expand(twoUsers))
	w.asUser("env")
	w.signsAs("work", w.eks("--credential-chain", "sdk", "--profile", "work"))
	w.eks("--credential-chain", "go").Exit(2, "cli or sdk")

	w.Write(".aws/config", strings.Repeat("#", 17<<20))
	token().Exit(16, "limit")
	w.set("AWS_CONFIG_FILE", "/dev/zero")
	token().Exit(16, "device")
}
