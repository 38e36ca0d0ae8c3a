package aws_test

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
	standin "github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
)

const (
	startURL  = "https://example.awsapps.com/start"
	ssoConfig = "[profile dev]\nsso_session = corp\nsso_account_id = " + standin.Account + "\nsso_role_name = Admin\n" +
		"[sso-session corp]\nsso_start_url = " + startURL + "\nsso_region = eu-west-1\n"
	loginConfig = "[profile dev]\nlogin_session = " + standin.LoginSession + "\n"
)

// logins are the two that the AWS CLI saves in files.
var logins = []struct {
	name, config, path, renewal, command string
	logIn                                func(w *world, life time.Duration) string
}{
	{"sso", ssoConfig, "alice/Admin", "CreateToken", "aws sso login --profile dev",
		func(w *world, life time.Duration) string {
			return w.cloud.SSOLogin(w.Sandbox, "alice", "corp", life, true)
		}},
	{"console", loginConfig, "alice", "CreateOAuth2Token", "aws login --profile dev",
		func(w *world, life time.Duration) string {
			return w.cloud.ConsoleLogin(w.Sandbox, "alice", life)
		}},
}

func withProfile(t *testing.T, config string) *world {
	t.Parallel()
	w := newWorld(t)
	w.Write(".aws/config", config)
	w.set("AWS_PROFILE", "dev")
	return w
}

func TestConcurrentCallersRenewALoginOnceAndTheAWSCLICanStillUseIt(t *testing.T) {
	t.Parallel()
	for _, login := range logins {
		t.Run(login.name, func(t *testing.T) {
			w := withProfile(t, login.config)
			file := login.logIn(w, -time.Minute)
			w.runConcurrently(login.path)
			w.wantCalls(login.renewal, 1)
			if info, err := os.Stat(w.Path(file)); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("the renewed file: %v, %v", info, err)
			}
			if got := w.awsCLI().Path; got != login.path {
				t.Errorf("the AWS CLI then signs as %s", got)
			}
		})
	}
}

func TestALoginThatTheAWSCLIRenewedIsUsed(t *testing.T) {
	t.Parallel()
	for _, login := range logins {
		t.Run(login.name, func(t *testing.T) {
			w := withProfile(t, login.config)
			login.logIn(w, -time.Minute)
			if got := w.awsCLI().Path; got != login.path {
				t.Fatalf("the AWS CLI signs as %s", got)
			}
			w.signsAs(login.path, w.eks())
			w.wantCalls(login.renewal, 1)
		})
	}
}

func TestAnEndedLoginNamesTheCommandToRun(t *testing.T) {
	t.Parallel()
	for _, login := range logins {
		t.Run(login.name, func(t *testing.T) {
			w := withProfile(t, login.config)
			w.eks().Exit(11, "not logged in", login.command)

			file := login.logIn(w, -time.Minute)
			saved := w.Read(file)
			w.cloud.SSO.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				http.Error(w, "<html>", http.StatusForbidden)
			})
			w.eks().Exit(15)
			w.cloud.SSO.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				testkit.WriteJSON(w, http.StatusOK, struct{}{})
			})
			w.eks().Exit(15)
			w.cloud.SSO.Intercept(nil)
			w.cloud.EndLogins()
			w.eks().Exit(11, "expired", login.command)
			if w.Read(file) != saved {
				t.Error("a failed renewal changed the file")
			}

			for _, damaged := range []string{"", "null", "{}", saved[:len(saved)/2]} {
				w.Write(file, damaged)
				w.eks().Exit(11, "damaged", login.command)
			}
		})
	}
}

func TestALoginThatAnotherProgramRenewsFirstIsUsed(t *testing.T) {
	t.Parallel()
	for _, login := range logins {
		t.Run(login.name, func(t *testing.T) {
			w := withProfile(t, login.config)
			login.logIn(w, -time.Minute)
			overtake := sync.OnceFunc(func() {
				w.cloud.EndLogins()
				login.logIn(w, time.Hour)
			})
			w.cloud.SSO.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				overtake()
				next.ServeHTTP(w, r)
			})
			w.signsAs(login.path, w.eks())
		})
	}
}

func TestAConsoleLoginIsRenewedInItsOwnRegion(t *testing.T) {
	t.Parallel()
	const own, other = "region = " + standin.LoginRegion + "\n", "region = us-west-1\n"
	for name, c := range map[string]struct{ config, variable, idTokenBecomes string }{
		"the ID token":     {loginConfig + other, standin.Region, `"idToken"`},
		"the file's field": {loginConfig + other, standin.Region, `"signInRegion":"` + standin.LoginRegion + `","x"`},
		"the profile":      {loginConfig + own, standin.Region, `"x"`},
		"the variable":     {loginConfig, standin.LoginRegion, `"x"`},
	} {
		t.Run(name, func(t *testing.T) {
			w := withProfile(t, c.config)
			w.set("AWS_REGION", c.variable)
			file := w.cloud.ConsoleLogin(w.Sandbox, "alice", -time.Minute)
			w.Write(file, strings.Replace(w.Read(file), `"idToken"`, c.idTokenBecomes, 1))
			w.goPublic(standin.SignInHost(standin.LoginRegion), w.cloud.SSOHandler())
			w.signsAs("alice", w.eks("--region", "fips-ca-central-1"))
			w.wantCalls("CreateOAuth2Token", 1)
			if saved := w.Read(file); !strings.Contains(saved, `"signInRegion":"`+standin.LoginRegion+`"`) {
				t.Error("the renewed file does not name the region for the next renewal")
			}
		})
	}
}

func TestAConsoleLoginIsRenewedBeforeItsKeysExpire(t *testing.T) {
	w := withProfile(t, loginConfig)
	w.cloud.ConsoleLogin(w.Sandbox, "alice", 4*time.Minute)
	result := w.eks()
	w.signsAs("alice", result)
	w.wantCalls("CreateOAuth2Token", 1)
	if left := time.Until(result.Credential().Expiry); left < 5*time.Minute {
		t.Errorf("the token lasts only %s", left)
	}
}

func TestAConsoleLoginWithADamagedKeyAsksForANewLogin(t *testing.T) {
	w := withProfile(t, loginConfig)
	file := w.cloud.ConsoleLogin(w.Sandbox, "alice", -time.Minute)
	w.Write(file, strings.Replace(w.Read(file), "-----BEGIN", "", 1))
	w.eks().Exit(11, "damaged", "aws login")
}

func TestARefusedLoginIsDenied(t *testing.T) {
	t.Parallel()
	for _, login := range logins {
		t.Run(login.name, func(t *testing.T) {
			w := withProfile(t, login.config)
			login.logIn(w, -time.Minute)
			w.cloud.Refuse("alice")
			w.eks().Exit(12, `profile "dev"`)
		})
	}
}

func TestSSORolesAreCachedForOneLoginOnly(t *testing.T) {
	w := withProfile(t, ssoConfig)
	w.cloud.SSOLogin(w.Sandbox, "alice", "corp", time.Hour, false)
	w.signsAs("alice/Admin", w.eks())
	w.signsAs("alice/Admin", w.eks())
	w.wantCalls("GetRoleCredentials", 1)

	file := w.cloud.SSOLogin(w.Sandbox, "bob", "corp", time.Hour, false)
	w.signsAs("bob/Admin", w.eks())
	w.cloud.EndLogins()
	w.eks("--no-cache").Exit(11, "aws sso login --profile dev")
	testkit.Must(t, os.Remove(w.Path(file)))
	w.eks().Exit(11, "not logged in")
	w.cloud.SSOLogin(w.Sandbox, "bob", "corp", -time.Minute, false)
	w.eks().Exit(11, "expired", "aws sso login --profile dev")
}

func TestMFAIsAskedOnceInATerminalThenCached(t *testing.T) {
	w := withProfile(t, "[profile dev]\nrole_arn = "+role("admin")+
		"\nsource_profile = base\nmfa_serial = arn:aws:iam::111122223333:mfa/alice\n")
	w.Write(".aws/credentials", "[base]\n"+w.cloud.User("alice").INI())
	w.cloud.SetRole(role("admin"), standin.Role{NeedsMFA: true})
	answer := func(code string) testkit.Result {
		session := w.StartInTerminal("kubetoken", "eks", "--cluster", "prod")
		session.Expect("Enter MFA code for arn:aws:iam::111122223333:mfa/alice: ")
		session.Type(code)
		return session.Wait()
	}

	w.eks().Exit(11, "no terminal", "nothing piped")
	answer("12345").Exit(11, "six digits")
	w.wantCalls("AssumeRole", 0)
	answer("000000").Exit(12, "works once")

	first := w.StartInTerminal("kubetoken", "eks", "--cluster", "prod")
	first.Expect("Enter MFA code")
	second := w.StartInTerminal("kubetoken", "eks", "--cluster", "prod")
	first.Type(standin.MFACode[:3] + " " + standin.MFACode[3:])
	first.Wait().OK()
	w.signsAs("alice/admin", second.Wait())
	w.signsAs("alice/admin", w.eks("--region", "us-west-2"))
	w.wantCalls("AssumeRole", 2)
}
