package gcp_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/testkit"
	google "github.com/kubetoken/kubetoken/internal/testkit/standin/gcp"
)

const execInfo = `{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1","spec":{}}`

var viaGcloud = []string{"--login", "gcloud"}

func newGcloudScene(t *testing.T) (scene, google.Gcloud) {
	s := newScene(t)
	gcloud := s.cloud.InstallGcloud(s.Sandbox)
	gcloud.Login(gcloudDir, "default", "ada")
	return s, gcloud
}

// configure adds to gcloud's default configuration, which ends in its core section.
func (s scene) configure(ini string) {
	const file = gcloudDir + "/configurations/config_default"
	s.Write(file, s.Read(file)+ini+"\n")
}

func TestGcloudRunsOnceAndGetsThePluginsFlags(t *testing.T) {
	s := newScene(t)
	gcloud := s.cloud.InstallGcloud(s.Sandbox)
	gcloud.Login(gcloudDir, "default", "ada")
	gcloud.Renew("deploy")
	// Google's plugin pays these no heed.
	s = s.using(s.cloud.UserLogin("adc")).with("GOOGLE_OAUTH_ACCESS_TOKEN", s.cloud.AccessToken("terraform"))
	for range 2 {
		s.is("ada", viaGcloud...)
		s.with("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", google.Email("deploy")).
			is("deploy", "--account", google.Email("ada"), "--project", "shop")
	}
	s.is("ada", "--login", "gcloud", "--project", "another")
	const helper, fresh = "config config-helper --format=json", " --min-expiry=300s"
	want := []string{
		helper + fresh,
		helper + " --account=" + google.Email("ada") + " --project=shop" +
			" --impersonate-service-account=" + google.Email("deploy") + fresh,
	}
	if got := gcloud.Runs(); !slices.Equal(got, want) || s.requests() > 0 {
		t.Errorf("gcloud ran with %q, want %q; %d requests", got, want, s.requests())
	}
}

func TestGcloudsAccessTokenVariable(t *testing.T) {
	s := newScene(t)
	gcloud := s.cloud.InstallGcloud(s.Sandbox)
	s.cloud.AllowImpersonation("ada", "deploy")
	s = s.with("CLOUDSDK_AUTH_ACCESS_TOKEN", s.cloud.AccessToken("ada"))
	s.is("ada", viaGcloud...)
	s.is("deploy", "--login", "gcloud", "--impersonate-service-account", google.Email("deploy"))
	s.using(s.cloud.UserLogin("adc")).is("adc")
	if runs := gcloud.Runs(); len(runs) > 0 {
		t.Errorf("gcloud ran: %q", runs)
	}
}

func TestAnotherGcloudAccountOrConfigIsAMiss(t *testing.T) {
	s := newScene(t)
	gcloud := s.cloud.InstallGcloud(s.Sandbox)
	gcloud.Login(gcloudDir, "work", "worker")
	gcloud.Login(gcloudDir, "default", "admin")
	gcloud.Login("restricted", "default", "guest")
	s.is("admin", viaGcloud...)

	s.with("CLOUDSDK_CONFIG", s.Path("restricted")).is("guest", viaGcloud...)
	s.with("CLOUDSDK_CONFIG", s.Path("empty")).
		fails(10, saying("active account selected", "gcloud auth login"), viaGcloud...)
	s.with("CLOUDSDK_CORE_ACCOUNT", google.Email("worker")).is("worker", viaGcloud...)
	s.with("CLOUDSDK_ACTIVE_CONFIG_NAME", "work").is("worker", viaGcloud...)
	s.is("worker", "--account", google.Email("worker"))
	s.is("worker", "--configuration", "work")

	// In turn: configurations activate, config set account, auth revoke.
	s.Write(gcloudDir+"/active_config", "work")
	s.is("worker", viaGcloud...)
	s.Write(gcloudDir+"/configurations/config_work", "[core]\naccount = "+google.Email("admin")+"\n")
	s.is("admin", viaGcloud...)
	gcloud.Logout(gcloudDir, "admin")
	s.fails(10, saying("does not have any valid credentials"), viaGcloud...)
}

func TestWhatGcloudReadsIsInTheKey(t *testing.T) {
	t.Parallel()
	federation := func(s scene) object { return s.cloud.Federation(object{"file": s.Path("proof")}) }
	for name, point := range map[string]func(scene, google.Gcloud){
		"a token file": func(s scene, _ google.Gcloud) {
			s.configure("[auth]\nAccess_Token_File: " + s.Path("proof"))
		},
		"a credentials file": func(s scene, _ google.Gcloud) {
			s.Env["CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"] = s.Write("override.json", federation(s).String())
		},
		"a stored federation from a program": func(s scene, gcloud google.Gcloud) {
			s.Env["GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"] = "1"
			program := s.Program("issue", `printf '{"version": 1, "success": true, "id_token": "%s"}' $(cat ~/proof)`)
			gcloud.LoginWith(gcloudDir, "default", "ada",
				s.cloud.Federation(object{"executable": object{"command": program}}))
		},
		"a stored federation": func(s scene, gcloud google.Gcloud) {
			gcloud.LoginWith(gcloudDir, "default", "ada", federation(s))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, gcloud := newGcloudScene(t)
			point(s, gcloud)
			s.Write("proof", "first")
			for i, file := range []string{"unrelated", "proof"} {
				s.Write(file, "changed")
				s.is("ada", viaGcloud...)
				s.is("ada", viaGcloud...)
				if runs := len(gcloud.Runs()); runs != i+1 {
					t.Fatalf("after %s changed, gcloud has run %d times, want %d", file, runs, i+1)
				}
			}
		})
	}
}

func TestANewLoginOfTheSameGcloudAccountIsAMiss(t *testing.T) {
	s, gcloud := newGcloudScene(t)
	for runs := 1; runs <= 2; runs++ {
		s.is("ada", viaGcloud...)
		gcloud.Login(gcloudDir, "other", "bob")
		s.is("ada", viaGcloud...)
		if len(gcloud.Runs()) != runs {
			t.Fatalf("gcloud has run %d times, want %d", len(gcloud.Runs()), runs)
		}
		gcloud.Login(gcloudDir, "default", "ada")
	}
}

func TestAccountSwitchedDuringTheRunIsNotCached(t *testing.T) {
	s, gcloud := newGcloudScene(t)
	gcloud.Login(gcloudDir, "work", "admin")
	script := s.Read("bin/gcloud")
	s.Program("gcloud", "printf work > "+s.Path(gcloudDir+"/active_config")+"\n"+script)
	s.is("admin", viaGcloud...)
	s.Program("gcloud", script)
	s.Write(gcloudDir+"/active_config", "default")
	s.is("ada", viaGcloud...)
}

func TestGcloudsLiveTokenIsUsedThoughItCannotBeRefreshed(t *testing.T) {
	s, gcloud := newGcloudScene(t)
	s.cloud.SetLifetime(20 * time.Minute)
	gcloud.Renew("ada")
	token := s.is("ada", "--login", "gcloud", "--no-cache")
	gcloud.BreakRefresh("ada", "Reauthentication failed.")
	client := s.with(source.ExecInfoVariable, execInfo)
	// A miss, a rerun, and a rerun that is a miss.
	for i := range 3 {
		if i == 2 {
			s.Kubetoken("cache", "clear").OK()
		}
		if client.is("ada", viaGcloud...) != token {
			t.Errorf("call %d gave another token", i)
		}
	}
}

func TestARerunKeepsGcloudsLiveTokenThoughItIsNotCached(t *testing.T) {
	s, gcloud := newGcloudScene(t)
	s.is("ada", viaGcloud...)
	s.Write(gcloudDir+"/legacy_credentials/"+google.Email("ada")+"/adc.json", `{"type": "of a newer gcloud"}`)
	s.gke("--login", "gcloud", "--debug").Exit(0, "not cached")
	client := s.with(source.ExecInfoVariable, execInfo)
	token := client.is("ada", viaGcloud...)
	gcloud.BreakRefresh("ada", "Reauthentication failed.")
	if client.is("ada", viaGcloud...) != token {
		t.Error("the rerun gave another token")
	}
}

func TestASlowGcloudHasTimeToReplaceARejectedToken(t *testing.T) {
	s, gcloud := newGcloudScene(t)
	s.Program("gcloud", "sleep 3\n"+s.Read("bin/gcloud"))
	client := s.with(source.ExecInfoVariable, execInfo)
	client.is("ada", viaGcloud...)
	s.cloud.Revoke()
	gcloud.Renew("ada")
	client.is("ada", viaGcloud...)
}

func TestGcloudsPropertiesSteerTheLookup(t *testing.T) {
	s, _ := newGcloudScene(t)
	s.cloud.Publish("prod", "https://192.0.2.1", testkit.NewCA())
	s.cloud.AllowBilling("ada", "payer")
	billed := s.watchBilling()
	delete(s.Env, "GOOGLE_CONTAINER_CUSTOM_ENDPOINT")
	s.configure("project = shop\r\n[api_endpoint_overrides]\r\n# container = https://127.0.0.1:1/\r\ncontainer = " +
		s.cloud.Container.URL + "/\r\n[billing]\r\nquota_project = payer\r\n[other]\r\nquota_project = other")
	for _, c := range []struct {
		env  []string
		want string
	}{
		{nil, "payer"},
		{[]string{"CLOUDSDK_BILLING_QUOTA_PROJECT", ""}, ""},
		{[]string{"CLOUDSDK_BILLING_QUOTA_PROJECT", "CURRENT_PROJECT"}, ""},
		{[]string{"USER_PROJECT_OVERRIDE", "true"}, "shop"},
	} {
		s.with(c.env...).kubeconfig(viaGcloud...).Exit(0, "192.0.2.1")
		if got := <-billed; got != c.want {
			t.Errorf("with %q the project billed is %q, want %q", c.env, got, c.want)
		}
	}
	s.cloud.Container.Intercept(nil)
	s.with("CLOUDSDK_BILLING_QUOTA_PROJECT", "stranger").kubeconfig(viaGcloud...).
		Exit(12, "may not bill project stranger", "serviceUsageConsumer")

	byName := []string{"kubeconfig", "gke", "--location", google.Location, "--cluster"}
	s.Kubetoken(append(byName, "prod", "--login", "gcloud")...).Exit(0, "--project", "shop")
	s.Kubetoken(append(byName, "gone", "--login", "gcloud")...).Exit(2, "current project shop", "add --project")
	s.Kubetoken(append(byName, "prod")...).Exit(2, "project of cluster prod is not known")
}

func TestGcloudAccountsAreGcloudsToJudge(t *testing.T) {
	s, _ := newGcloudScene(t)
	const account = "principal://iam.googleapis.com/locations/global/workforcePools/staff/subject/auth0|zoë#EXT#=="
	s.fails(10, saying("["+account+"] does not have any valid credentials"), "--account", account)
}

func TestGcloudFailures(t *testing.T) {
	s := newScene(t)
	s.with("PATH", s.Path("nothing")).fails(10, saying("gcloud is not on PATH"), viaGcloud...)
	failing := func(message string) string {
		return "echo 'WARNING: MARKER' >&2; echo 'ERROR: (gcloud.config.config-helper) " + message +
			"' >&2; echo MARKER >&2; exit 1"
	}
	const refreshing = "There was a problem refreshing your current auth tokens: "
	for _, c := range []struct {
		script string
		code   int
		want   string
	}{
		{failing(refreshing + "Reauthentication failed. cannot prompt during non-interactive execution."), 11,
			"gcloud auth login"},
		{failing(refreshing + "invalid_grant: Invalid JWT Signature."), 12, "key is still enabled"},
		{failing(refreshing + "Max retries exceeded with url: /token"), 15, "check the network"},
		{failing(refreshing + "admin_policy_enforced\nPlease run:\n\n  $ gcloud auth login"), 12, "your administrator"},
		{failing(refreshing + "rate_limit_exceeded\nPlease run:\n\n  $ gcloud auth login"), 15, "try again"},
		{failing("Failed to impersonate [deploy]."), 12, "serviceAccountTokenCreator"},
		{failing("Error 403 (Forbidden) - failed to impersonate [deploy]."), 12, "serviceAccountTokenCreator"},
		{failing("UNAVAILABLE: Failed to impersonate [deploy]. The service is currently unavailable."),
			15, "try again"},
		{failing("Please run:\n\n  $ gcloud auth login\n\nto complete reauthentication."), 11, "the login has expired"},
		{failing("There was a problem reauthenticating while refreshing your current auth tokens: no challenge"), 11,
			"gcloud auth login"},
		{failing("There was a problem refreshing auth tokens for account a: disabled_client\nPlease run:\n\n" +
			"  $ gcloud auth activate-service-account"), 12, "still enabled"},
		{failing("cannot use " + s.cloud.AccessToken("ada")), 10, "cannot use [redacted]"},
		{"echo MARKER >&2; exit 2", 10, "exit status 2"},
		{"echo MARKER", 15, "printed no access token"},
		{`echo '{"credential": {"id_token": "MARKER"}}'`, 15, "printed no access token"},
	} {
		s.Program("gcloud", c.script)
		s.fails(c.code, saying(c.want), viaGcloud...).Hides("MARKER")
	}
	s.Program("gcloud", "exec sleep 600")
	s.fails(15, nil, "--login", "gcloud", "--timeout", "300ms")
}

func TestAGcloudTokenWithNoExpiryIsNotCached(t *testing.T) {
	s := newScene(t)
	s.Program("gcloud", `cat "$HOME/answer"`)
	for _, user := range []string{"admin", "guest"} {
		s.Write("answer",
			object{"credential": object{"access_token": s.cloud.AccessToken(user), "token_expiry": nil}}.String())
		s.is(user, viaGcloud...)
	}
}
