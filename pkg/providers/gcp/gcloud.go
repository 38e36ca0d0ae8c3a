package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	// The cache needs five minutes of validity. Asking for more would fail when gcloud has a valid token that it
	// cannot refresh, although Google's plugin succeeds in that case.
	refreshIfExpiring = "--min-expiry=300s"
	forceRefresh      = "--force-auth-refresh"

	gcloudFormat = "gcloud 2"
)

func (g *gke) checkGcloudOptions() error {
	g.Account, g.Configuration = strings.TrimSpace(g.Account), strings.TrimSpace(g.Configuration)
	switch {
	case g.Account == "" && g.Configuration == "":
		return nil
	case g.Login == loginADC:
		return source.BadOption("login",
			"--account and --configuration choose among gcloud's logins, which --login adc does not use",
			"leave out those flags, or use --login gcloud")
	case !isGcloudAccount(g.Account):
		return source.BadOption("account", "--account must be an account as `gcloud auth list` shows it", "")
	case g.Configuration != "" && !isName(g.Configuration, "-_"):
		return source.BadOption("configuration",
			"--configuration must be a name as `gcloud config configurations list` shows it", "")
	}
	g.Login = loginGcloud
	return nil
}

// isGcloudAccount is lenient, because a workforce account ends with a name from another identity provider. On Windows
// cmd.exe runs gcloud, so its special characters are refused there.
func isGcloudAccount(account string) bool {
	const maxLength = 512
	refused := `&<>^"`
	if runtime.GOOS == "windows" {
		refused += "|%!()"
	}
	return len(account) <= maxLength && !strings.ContainsAny(account, refused) &&
		!strings.ContainsFunc(account, func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' })
}

// gcloudToken is the data of a cache entry. gcloudFormat names this format in the cache key.
type gcloudToken struct {
	Token  string    `json:"token"`
	Expiry time.Time `json:"expiry"`
	// Took is how long gcloud ran. On slow machines that exceeds the usual time limit for replacing a rejected token.
	Took time.Duration `json:"took"`
}

// gcloud is a gcloud command line for one identity.
type gcloud struct {
	*gke
	command []string
	who     string
}

func (g *gke) gcloud() (gcloud, error) {
	program, err := exec.LookPath("gcloud")
	if err != nil {
		return gcloud{}, credential.Errorf(credential.NoCredentials, "gcloud is not on PATH").
			WithHint("install gcloud, or use Application Default Credentials with `kubetoken gke --login adc`")
	}
	c := gcloud{g, []string{program, "config", "config-helper", "--format=json"}, g.gcloudConfig().account.Value}
	for _, flag := range []source.Setting{
		source.Flag("--account", g.Account),
		source.Flag("--configuration", g.Configuration),
		source.Flag("--project", fold(g.Project)),
		source.Flag("--impersonate-service-account", strings.Join(g.chain, ",")),
	} {
		if flag.Given() {
			c.command = append(c.command, flag.Name+"="+flag.Value)
		}
	}
	if c.who = cmp.Or(c.who, "gcloud's active account"); len(g.chain) > 0 {
		c.who = g.chain[len(g.chain)-1] + " (through " + c.who + ")"
	}
	return c, nil
}

// gcloudLogin sets no identity, because gcloud.token does its own caching.
func (g *gke) gcloudLogin() (login, error) {
	c, err := g.gcloud()
	return login{who: c.who, fetch: func(ctx context.Context) (credential.Credential, error) {
		token, err := c.token(ctx)
		return credential.Credential{Token: token.Token, Expiry: token.Expiry}, err
	}}, err
}

func (c gcloud) token(ctx context.Context) (gcloudToken, error) {
	// gcloud returns its last token again unless it is forced to refresh.
	rejection := callctx.RejectionOf(ctx)
	force := rejection.Seen
	rejection.BeforeReplacing = func(data []byte) time.Duration {
		force = true
		var old gcloudToken
		_ = json.Unmarshal(data, &old)
		return 2 * old.Took
	}

	config := c.gcloudConfig()
	state, err := config.state()
	identity := slices.Concat([]string{gcloudFormat, c.command[0], c.Account, strings.Join(c.chain, ",")}, state)
	// An access token file takes precedence over any login.
	if path := config.credentialFile(); err == nil && path != "" &&
		!config.property("auth", "access_token_file").Given() {
		var stored login
		if stored, err = c.originLogin(ctx, origin{path: path}); err == nil && stored.identity == nil {
			err = errors.New("it comes from an AWS instance's role")
		}
		identity = append(identity, stored.identity...)
	}
	if err != nil {
		c.Logger.Debug("gcloud's token is not cached, since its account cannot be known", "reason", err)
		return c.runUncached(ctx, rejection)
	}

	key := cache.Key{Source: sourceName, Identity: identity, Label: c.who}
	token, err := cache.GetJSON(callctx.WithRejection(ctx, rejection), c.Cache, key,
		func(ctx context.Context) (gcloudToken, time.Time, error) {
			token, err := c.run(ctx, force)
			// The account may have changed while gcloud ran. The token must then not be cached under this key.
			if now, _ := c.gcloudConfig().state(); !slices.Equal(now, state) {
				return token, time.Time{}, err
			}
			return token, token.Expiry, err
		})
	if err == nil {
		_, err = checkIssued("gcloud", token.Token, token.Expiry)
	}
	return token, err
}

// runUncached refreshes the token after a rejection. If the rejection was only suspected and the refresh fails, it
// returns gcloud's last token, because there is no cache entry to use.
func (c gcloud) runUncached(ctx context.Context, rejection callctx.Rejection) (gcloudToken, error) {
	force := !rejection.HandedOut.IsZero()
	token, err := c.run(ctx, force)
	if err != nil && force && !rejection.Seen && ctx.Err() == nil {
		return c.run(ctx, false)
	}
	return token, err
}

func (c gcloud) run(ctx context.Context, force bool) (gcloudToken, error) {
	freshness := refreshIfExpiring
	if force {
		freshness = forceRefresh
	}
	c.Logger.Debug("running gcloud", "with", freshness)
	env := []string{"CLOUDSDK_CORE_DISABLE_PROMPTS=1"}
	for _, name := range c.blankedVariables() {
		env = append(env, name+"=")
	}
	began := time.Now()
	output, err := host.Command{Args: append(slices.Clip(c.command), freshness), Env: env}.Run(ctx)
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = gcloudFailure(string(output.Stderr), err.Error(), c.who)
	}
	if err != nil {
		return gcloudToken{}, err
	}
	var answer struct {
		Credential struct {
			Token  string    `json:"access_token"`
			Expiry time.Time `json:"token_expiry"`
		} `json:"credential"`
	}
	if json.Unmarshal(output.Stdout, &answer) != nil || answer.Credential.Token == "" {
		return gcloudToken{}, credential.Errorf(credential.Unavailable, "gcloud printed no access token for %s", c.who).
			WithHint("run `gcloud config config-helper --format=json` to see what it prints")
	}
	cred, err := checkIssued("gcloud", answer.Credential.Token, answer.Credential.Expiry)
	return gcloudToken{Token: cred.Token, Took: time.Since(began), Expiry: cred.Expiry}, err
}
