package gcp

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

// gcloudScript answers `config config-helper` from the files that Gcloud.Login writes. Like gcloud, it changes
// credentials.db on every run, and repeats its last token unless that is nearly spent or it is told to refresh.
const gcloudScript = `echo "$*" >> "$HOME/gcloud.log"
fail() { echo "ERROR: (gcloud.config.config-helper) $1" >&2; exit 1; }
[ "$1 $2 $3" = "config config-helper --format=json" ] || fail "unexpected command"
shift 3
dir=${CLOUDSDK_CONFIG:-$HOME/.config/gcloud} account=$CLOUDSDK_CORE_ACCOUNT name=$CLOUDSDK_ACTIVE_CONFIG_NAME
for arg; do
  case $arg in
    --account=*) account=${arg#*=} ;;
    --configuration=*) name=${arg#*=} ;;
    --impersonate-service-account=*) target=${arg#*=} ;;
    --force-auth-refresh) refresh=yes ;;
    --min-expiry=*s) window=${arg#*=} window=${window%s} ;;
    --project=*) ;;
    *) fail "unrecognized arguments: $arg" ;;
  esac
done
[ -z "$refresh" ] || [ -z "$window" ] || fail "At most one of --force-auth-refresh | --min-expiry can be specified."
[ "${window:-0}" -gt 300 ] || window=300
[ -n "$name" ] || name=$(cat "$dir/active_config" 2>/dev/null || echo default)
[ -n "$account" ] || account=$(sed -n 's/^account = //p' "$dir/configurations/config_$name" 2>/dev/null)
[ -n "$account" ] || fail "You do not currently have an active account selected."
echo "$$" >> "$dir/credentials.db"
[ -d "$dir/legacy_credentials/$account" ] ||
  fail "Your current active account [$account] does not have any valid credentials
For service account, please activate it first: gcloud auth activate-service-account ACCOUNT"
answers="$HOME/gcloud-answers/${target:-$account}"
[ -f "$answers" ] || fail "Failed to impersonate [$target]."
expiry=$(head -n 1 "$answers.last" 2>/dev/null)
if [ -n "$refresh" ] || [ "${expiry:-0}" -le $(($(date +%s) + window)) ]; then
  [ ! -f "$answers.broken" ] || fail "There was a problem refreshing your current auth tokens: $(cat "$answers.broken")"
  cp "$answers" "$answers.last"
fi
tail -n 1 "$answers.last"`

// gcloudProgram is what the script and the real program have in common.
type gcloudProgram struct {
	cloud   *Cloud
	sandbox *testkit.Sandbox
}

func (c *Cloud) installGcloud(s *testkit.Sandbox, script string) gcloudProgram {
	s.Program("gcloud", script)
	s.Write("gcloud.log", "")
	s.Env["CLOUDSDK_AUTH_TOKEN_HOST"] = c.OAuth.URL + "/token"
	return gcloudProgram{c, s}
}

// Runs returns the arguments of each run so far.
func (g gcloudProgram) Runs() []string {
	return strings.FieldsFunc(g.sandbox.Read("gcloud.log"), func(r rune) bool { return r == '\n' })
}

// Gcloud is a script by that name on a sandbox's PATH.
type Gcloud struct{ gcloudProgram }

// InstallGcloud adds the script, with no one logged in.
func (c *Cloud) InstallGcloud(s *testkit.Sandbox) Gcloud {
	return Gcloud{c.installGcloud(s, gcloudScript)}
}

// Login does what `gcloud auth login` does to a configuration in dir, which is under Home.
func (g Gcloud) Login(dir, configuration, user string) {
	g.LoginWith(dir, configuration, user, g.cloud.UserLogin(user))
}

// LoginWith is Login with --cred-file.
func (g Gcloud) LoginWith(dir, configuration, user string, credentials Object) {
	g.sandbox.Write(filepath.Join(dir, "legacy_credentials", Email(user), "adc.json"), credentials.String())
	g.sandbox.Write(filepath.Join(dir, "configurations", "config_"+configuration),
		"[core]\naccount = "+Email(user)+"\n")
	g.Renew(user)
}

// Logout does what `gcloud auth revoke` does to the logins in dir.
func (g Gcloud) Logout(dir, user string) {
	testkit.Must(g.cloud.t, os.RemoveAll(g.sandbox.Path(filepath.Join(dir, "legacy_credentials", Email(user)))))
}

// Renew sets the token that the next refresh gives for user, who can then also be impersonated.
func (g Gcloud) Renew(user string) {
	defer g.cloud.lock()()
	expiry := time.Now().Add(g.cloud.lifetime).UTC()
	g.sandbox.Write(filepath.Join("gcloud-answers", Email(user)), fmt.Sprintln(expiry.Unix())+Object{
		"configuration": Object{
			"active_configuration": "default", "properties": Object{"core": Object{"account": Email(user)}},
		},
		"credential": Object{
			"access_token": g.cloud.issue(Email(user), bothScopes, g.cloud.lifetime),
			"token_expiry": expiry.Format(time.RFC3339),
		},
	}.String()+"\n")
}

// BreakRefresh makes every refresh of user's token fail for that reason.
func (g Gcloud) BreakRefresh(user, reason string) {
	g.sandbox.Write(filepath.Join("gcloud-answers", Email(user)+".broken"), reason)
}
