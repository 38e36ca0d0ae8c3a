package aws_test

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

// setUp is an environment and files, written with these short forms:
//
//	<keys NAME>     a user's keys, as a profile's lines
//	<id NAME>       a user's access key id, and <secret NAME> the secret
//	<role NAME>     a role's ARN
//	<web NAME>      the path of a web identity token
//	<process NAME>  a command that prints a user's keys
//	<sso NAME>      a profile's lines for a user who is logged in through SSO
//	<corp NAME>     the [sso-session corp] of such a user
//	<login NAME>    a profile's lines for a user of `aws login`
//	<pod NAME>      a container authorization token
//	<container>     the container agent's URL, and <sts> that of STS
type setUp struct {
	name                string
	env, args           string
	config, credentials string
	files               map[string]string
	// signs is the Path that kubetoken signs as. Without it, kubetoken exits with code and says so.
	signs string
	code  int
	says  string
	// cli is what the AWS CLI does, where that differs: a Path, or fails.
	cli string
	// beyondSDK marks a set-up that the authenticator misreads, and that kubetoken refuses under the SDK chain.
	beyondSDK bool
}

const (
	fails    = "(no usable token)"
	envKeys  = "AWS_ACCESS_KEY_ID=<id env>|AWS_SECRET_ACCESS_KEY=<secret env>|"
	envWeb   = "AWS_WEB_IDENTITY_TOKEN_FILE=<web irsa>|AWS_ROLE_ARN=<role pod>|"
	envPod   = "AWS_CONTAINER_CREDENTIALS_FULL_URI=<container>|AWS_CONTAINER_AUTHORIZATION_TOKEN=<pod pod>|"
	envEC2   = "AWS_EC2_METADATA_DISABLED=false|"
	twoUsers = "[default]\n<keys default>[work]\n<keys work>"
	fromWork = "[default]\nrole_arn = <role a>\nsource_profile = work\n"
	workKeys = "[work]\n<keys work>"
)

var setUps = []setUp{
	// Which profile, and whether the environment comes first.
	{name: "variables beat AWS_PROFILE", env: envKeys + "AWS_PROFILE=work", credentials: twoUsers, signs: "env"},
	{name: "--profile beats variables", env: envKeys, args: "--profile work", credentials: twoUsers, signs: "work"},
	{name: "AWS_PROFILE beats AWS_DEFAULT_PROFILE", env: "AWS_PROFILE=work|AWS_DEFAULT_PROFILE=default",
		credentials: twoUsers, signs: "work"},
	{name: "AWS_DEFAULT_PROFILE", env: "AWS_DEFAULT_PROFILE=work", credentials: twoUsers, signs: "work"},
	{name: "empty AWS_PROFILE", env: "AWS_PROFILE=", credentials: twoUsers, signs: "default", cli: fails},
	{name: "missing profile beside variables", env: envKeys + "AWS_PROFILE=gone", code: 10, says: `"gone"`},
	{name: "key id without its secret", env: "AWS_ACCESS_KEY_ID=<id env>", credentials: twoUsers, code: 10,
		says: "AWS_SECRET_ACCESS_KEY"},
	{name: "secret without its key id", env: "AWS_SECRET_ACCESS_KEY=<secret env>", credentials: twoUsers,
		signs: "default"},
	{name: "the Go SDK's other variable names", env: "AWS_ACCESS_KEY=<id env>|AWS_SECRET_KEY=<secret env>",
		credentials: twoUsers, signs: "default"},
	{name: "past AWS_CREDENTIAL_EXPIRATION", env: envKeys + "AWS_CREDENTIAL_EXPIRATION=2020-01-01T00:00:00Z",
		credentials: twoUsers, code: 10, says: "expired"},
	{name: "empty AWS_SHARED_CREDENTIALS_FILE hides keys", env: "AWS_SHARED_CREDENTIALS_FILE=", credentials: twoUsers,
		config: "[default]\n<keys config>", signs: "config"},
	{name: "empty AWS_CONFIG_FILE hides a role", env: "AWS_CONFIG_FILE=", config: fromWork, credentials: twoUsers,
		signs: "default"},
	{name: "empty AWS_CONFIG_FILE changes nothing", env: "AWS_CONFIG_FILE=", config: "[default]\noutput = json\n",
		credentials: twoUsers, signs: "default"},
	{name: "paths are expanded", env: "AWS_SHARED_CREDENTIALS_FILE=~/$TEAM/keys|TEAM=blue", files: map[string]string{
		"blue/keys": "[default]\n<keys blue>",
	}, credentials: twoUsers, signs: "blue"},
	{name: "/dev/null is no file", env: "AWS_CONFIG_FILE=/dev/null", config: fromWork, credentials: twoUsers,
		signs: "default"},

	// The order within a profile.
	{name: "SSO beats keys", config: "[default]\n<sso sso>", credentials: twoUsers, signs: "sso/Admin"},
	{name: "sso_session alone is not SSO", config: "[default]\nsso_session = x\n[sso-session x]\n" +
		"sso_region = eu-west-1\nsso_start_url = " + startURL, credentials: twoUsers, signs: "default"},
	{name: "half an SSO profile", config: "[default]\nsso_role_name = Admin\n", credentials: twoUsers, code: 16,
		says: "sso_start_url"},
	{name: "the credentials file beats a login", config: "[default]\n<login console>", credentials: twoUsers,
		signs: "default"},
	{name: "a login beats a process", config: "[default]\n<login console>credential_process = <process helper>\n",
		signs: "console"},
	{name: "a process beats keys in config", config: "[default]\n<keys config>credential_process = <process helper>\n",
		signs: "helper"},
	{name: "the credentials file beats a process", config: "[default]\ncredential_process = <process helper>\n",
		credentials: twoUsers, signs: "default"},
	{name: "a process gets no shell", config: "[default]\ncredential_process = <process first> || <process second>\n",
		signs: "first"},
	{name: "a process's expiry as HTTP writes it", config: "[default]\ncredential_process = cat out\n",
		files: map[string]string{"out": `{"Version": 1, "AccessKeyId": "<id a>", "SecretAccessKey": "<secret a>", ` +
			`"Expiration": "Fri, 25 Dec 2099 10:00:00 GMT"}`}, code: 10, says: "RFC 3339", cli: "a"},
	{name: "a failed process is final", env: envEC2, config: "[default]\n<keys config>credential_process = false\n",
		code: 10, says: "exit status 1"},
	{name: "keys split across the files", config: "[default]\naws_secret_access_key = <secret a>\n",
		credentials: "[default]\naws_access_key_id = <id a>\n", code: 10, says: "secret access key is missing"},
	{name: "a session token in the other file is ignored", config: "[default]\naws_session_token = stale-token\n",
		credentials: twoUsers, signs: "default"},
	{name: "blank keys", env: envEC2, credentials: "[default]\naws_access_key_id =\naws_secret_access_key =\n",
		code: 10, says: "missing"},

	// Roles.
	{name: "a role's settings", config: fromWork +
		"external_id = x1\nrole_session_name = me\nduration_seconds = 1800\n", credentials: workKeys, signs: "work/a"},
	{name: "a comment after the duration", config: fromWork + "duration_seconds = 3600 ; 1h\n", credentials: workKeys,
		signs: "work/a"},
	{name: "a duration with a unit", config: fromWork + "duration_seconds = 30m\n", credentials: workKeys,
		signs: "work/a"},
	{name: "a quoted duration", config: fromWork + "duration_seconds = \"1800\"\n", credentials: workKeys,
		signs: "work/a"},
	{name: "--role-arn after a profile's role", args: "--role-arn <role b>", config: fromWork, credentials: workKeys,
		signs: "work/a/b"},
	{name: "a chain of profiles", config: fromWork + "[profile work]\nrole_arn = <role b>\nsource_profile = base\n",
		credentials: "[base]\n<keys base>", signs: "base/b/a"},
	{name: "keys end a chain", config: fromWork + "[profile work]\nrole_arn = <role b>\nsource_profile = base\n",
		credentials: workKeys + "[base]\n<keys base>", signs: "work/a"},
	{name: "its own source", config: "[default]\nrole_arn = <role a>\nsource_profile = default\n",
		credentials: twoUsers, signs: "default/a"},
	{name: "a loop", config: fromWork + "[profile work]\nrole_arn = <role b>\nsource_profile = default\n",
		credentials: "[default]\n<keys default>", code: 16, says: "loop"},
	{name: "a role with keys and no source", config: "[default]\nrole_arn = <role a>\n", credentials: twoUsers,
		code: 10, says: "source_profile"},
	{name: "a role beats a process", config: fromWork + "credential_process = <process helper>\n",
		credentials: workKeys, signs: "work/a"},
	{name: "a role in the credentials file wins", config: fromWork,
		credentials: "[default]\nrole_arn = <role b>\n" + workKeys, signs: "work/b"},
	{name: "a source's SSO beats its keys", config: fromWork + "[profile work]\n<sso sso>", credentials: workKeys,
		signs: "sso/Admin/a"},
	{name: "an empty source does not fall back", env: envEC2 + envWeb,
		config: fromWork + "[profile work]\nregion = us-east-1\n", code: 10, says: "holds no credentials"},
	{name: "two sources", config: fromWork + "credential_source = Environment\n", credentials: workKeys, code: 16,
		says: "both"},
	{name: "credential_source Environment", env: envKeys, args: "--profile p",
		config: "[profile p]\nrole_arn = <role a>\ncredential_source = Environment\n", signs: "env/a"},
	{name: "credential_source Environment under AWS_PROFILE", env: envKeys + "AWS_PROFILE=p",
		config: "[profile p]\nrole_arn = <role a>\ncredential_source = Environment\n", signs: "env"},
	{name: "credential_source EcsContainer", env: envPod,
		config: "[default]\nrole_arn = <role a>\ncredential_source = EcsContainer\n", signs: "pod/a"},
	{name: "credential_source Ec2InstanceMetadata", env: envPod + envEC2,
		config: "[default]\nrole_arn = <role a>\ncredential_source = Ec2InstanceMetadata\n", signs: "node/a"},

	// Web identity.
	{name: "a profile's role beats web identity", env: envWeb, config: fromWork, credentials: workKeys,
		signs: "work/a"},
	{name: "web identity beats AWS_PROFILE's keys", env: envWeb + "AWS_PROFILE=work|AWS_ROLE_SESSION_NAME=job",
		credentials: twoUsers, signs: "irsa/pod"},
	{name: "--profile beats web identity", env: envWeb, args: "--profile work", credentials: twoUsers, signs: "work"},
	{name: "AWS_ROLE_ARN with a profile's token", env: "AWS_ROLE_ARN=<role b>",
		config: "[default]\nrole_arn = <role a>\nweb_identity_token_file = <web ci>\n", signs: "ci/b"},
	{name: "a token file beats source_profile", config: fromWork + "web_identity_token_file = <web ci>\n",
		credentials: workKeys, signs: "ci/a"},
	{name: "AWS_ROLE_ARN alone", env: "AWS_ROLE_ARN=<role b>", credentials: twoUsers, signs: "default"},
	{name: "a token without a role", env: "AWS_WEB_IDENTITY_TOKEN_FILE=<web ci>", credentials: twoUsers, code: 10,
		says: "AWS_ROLE_ARN"},
	{name: "an empty token variable hides a profile's", env: "AWS_WEB_IDENTITY_TOKEN_FILE=",
		config: "[default]\nrole_arn = <role a>\nweb_identity_token_file = <web ci>\n", credentials: twoUsers,
		signs: "default"},

	// The end of the chain.
	{name: "AWS_CREDENTIAL_FILE beats a container", env: envPod + "AWS_CREDENTIAL_FILE=~/old", files: map[string]string{
		"old": "AWSAccessKeyId=<id old>\nAWSSecretKey=<secret old>\n",
	}, signs: "old"},
	{name: "a boto file beats a container", env: envPod, files: map[string]string{
		".boto": "[Credentials]\n<keys boto>",
	}, signs: "boto"},
	{name: "a container beats the instance", env: envPod + envEC2, signs: "pod"},
	{name: "--profile without keys reaches the instance", env: envKeys + envEC2, args: "--profile p",
		config: "[profile p]\nregion = eu-west-1\n", signs: "node"},
	{name: "nothing", code: 10, says: "turned off"},

	// The files' syntax.
	{name: "[DEFAULT] lends its keys", env: "AWS_PROFILE=p",
		config: "[DEFAULT]\nrole_arn = <role a>\nsource_profile = work\n[profile p]\n", credentials: workKeys +
			"[p]\n<keys p>", signs: "work/a"},
	{name: "the later default replaces the earlier", config: "[profile default]\nrole_arn = <role a>\n" +
		"source_profile = work\n[default]\n<keys config>", credentials: workKeys, signs: "config"},
	{name: "config needs the word profile", env: "AWS_PROFILE=work",
		config: "[work]\nrole_arn = <role a>\nsource_profile = default\n", credentials: twoUsers, signs: "work"},
	{name: "credentials must not have it", env: "AWS_PROFILE=work", credentials: "[profile work]\n<keys work>",
		code: 10, says: "[work] in the second"},
	{name: "a quoted name", env: "AWS_PROFILE=my work",
		config: "[profile 'my work'] ; mine\n<keys quoted>[profile my work]\n<keys bare>", signs: "quoted"},
	{name: "spaces in brackets", env: envEC2, credentials: "[ default ]\n<keys default>", signs: "node"},
	{name: "capitals, colons and CRLF", credentials: "[default]\r\n  AWS_ACCESS_KEY_ID: <id a>\r\n  # note\r\n" +
		"  Aws_Secret_Access_Key=<secret a>\r\n", signs: "a"},
	{name: "a byte order mark", env: envEC2, credentials: "\ufeff" + twoUsers, signs: "default", cli: fails,
		beyondSDK: true},
	{name: "a repeated section", credentials: twoUsers + "[default]\n<keys other>", code: 16, says: "line 7"},
	{name: "a comment after a value", credentials: "[default]\naws_access_key_id = <id a> # mine\n" +
		"aws_secret_access_key = <secret a>\n", code: 10, says: "comment"},
	{name: "a stray indent hides a role", config: "[default]\ncli_pager = less\n  role_arn = <role a>\n" +
		"  source_profile = work\n", credentials: twoUsers, signs: "default"},
	{name: "a stray indent beside variables", env: envKeys, config: "[default]\ncli_pager = less\n" +
		"  role_arn = <role a>\n  source_profile = work\n", credentials: twoUsers, signs: "env"},
	{name: "a stray indent hides only a region", config: "[default]\noutput = json\n  region = us-west-2\n",
		credentials: twoUsers, signs: "default"},
	{name: "a stray indent hides what web identity outranks", env: envWeb,
		config: "[default]\nregion = eu-west-1\n  credential_process = <process helper>\n", signs: "irsa/pod"},
	{name: "a stray indent under the region", env: envKeys + "AWS_REGION=",
		config: "[default]\nregion = eu-west-1\n  output = json\n", signs: "env"},
	{name: "a stray indent hides a secret", credentials: "[default]\naws_access_key_id = <id a>\n" +
		"  aws_secret_access_key = <secret a>\n", code: 10, says: "secret access key is missing"},
	{name: "a stray indent hides a source's role", config: fromWork + "[profile work]\noutput = json\n" +
		"  role_arn = <role b>\n  source_profile = base\n", credentials: "[base]\n<keys base>", code: 10,
		says: "holds no credentials"},
	{name: "nested settings stay nested", config: "[default]\ns3 =\n  role_arn = <role a>\n  source_profile = work\n",
		credentials: twoUsers, signs: "default"},
}

var shortForms = regexp.MustCompile(`<(\w+) ?(\w*)>`)

func (w *world) expand(text string) string {
	return shortForms.ReplaceAllStringFunc(text, func(form string) string {
		parts := shortForms.FindStringSubmatch(form)
		switch name := parts[2]; parts[1] {
		case "keys":
			return w.cloud.User(name).INI()
		case "id":
			return w.cloud.User(name).ID
		case "secret":
			return w.cloud.User(name).Secret
		case "role":
			return role(name)
		case "web":
			return w.Write(name+".jwt", w.cloud.WebIdentity(name))
		case "process":
			return w.Program(name, "echo '"+processJSON(w.cloud.User(name))+"'")
		case "sso":
			w.cloud.SSOLogin(w.Sandbox, name, startURL, time.Hour, false)
			return "sso_start_url = " + startURL + "\nsso_region = eu-west-1\nsso_account_id = " + standin.Account +
				"\nsso_role_name = Admin\n"
		case "corp":
			w.cloud.SSOLogin(w.Sandbox, name, "corp", time.Hour, true)
			return "[sso-session corp]\nsso_region = eu-west-1\nsso_start_url = " + startURL + "\n"
		case "sts":
			return w.cloud.STS.URL
		case "login":
			w.cloud.ConsoleLogin(w.Sandbox, name, 15*time.Minute)
			return "login_session = " + standin.LoginSession + "\n"
		case "pod":
			return w.cloud.ContainerToken(name)
		case "container":
			return w.cloud.Container.URL + "/v1/credentials"
		}
		w.t.Fatalf("unknown short form %s", form)
		return ""
	})
}

func (c setUp) build(t *testing.T) (w *world, args []string) {
	w = newWorld(t)
	w.cloud.SetInstance(standin.Instance{User: "node"})
	w.set("AWS_METADATA_SERVICE_TIMEOUT", "20")
	for variable := range strings.SplitSeq(w.expand(c.env), "|") {
		if name, value, ok := strings.Cut(variable, "="); ok {
			w.set(name, value)
		}
	}
	w.Write(".aws/config", w.expand(c.config))
	w.Write(".aws/credentials", w.expand(c.credentials))
	for name, content := range c.files {
		w.Write(name, w.expand(content))
	}
	return w, strings.Fields(w.expand(c.args))
}

// awsCLI runs the real `aws eks get-token`.
func (w *world) awsCLI(args ...string) standin.Identity {
	args = append([]string{"eks", "get-token", "--cluster-name", "prod", "--output", "json"}, args...)
	if result := w.With("AWS_CA_BUNDLE", w.Env["SSL_CERT_FILE"]).Run("aws", args...); result.Code == 0 {
		if identity, err := w.cloud.Signer("prod", presignedURL(w.t, result.Credential().Token).String()); err == nil {
			return identity
		}
	}
	return standin.Identity{Path: fails}
}

func TestSignsAsTheAWSCLIWouldOrStops(t *testing.T) {
	t.Parallel()
	for _, c := range setUps {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w, args := c.build(t)
			var ours standin.Identity
			if c.signs == "" {
				w.eks(args...).Exit(c.code, c.says)
			} else {
				ours = w.signsAs(c.signs, w.eks(args...))
			}

			theirs := w.awsCLI(args...)
			if want := cmp.Or(c.cli, c.signs, fails); theirs.Path != want {
				t.Fatalf("the AWS CLI signs as %s, want %s", theirs.Path, want)
			}
			if c.signs != "" && theirs.Path != fails &&
				(ours.Path != theirs.Path || !slices.EqualFunc(ours.Sessions, theirs.Sessions, sameSession)) {
				t.Errorf("kubetoken is %+v, and the AWS CLI is %+v", ours, theirs)
			}
		})
	}
}

// sameSession ignores the time at the end of a generated name.
func sameSession(a, b standin.Session) bool {
	a.Name, b.Name = strings.TrimRight(a.Name, "0123456789"), strings.TrimRight(b.Name, "0123456789")
	return a == b
}
