package gcp

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	scopeCloudPlatform = "https://www.googleapis.com/auth/cloud-platform"
	// Without this scope, a cluster sees a service account as a number, and RBAC rules for its email address do not
	// match.
	scopeEmail = "https://www.googleapis.com/auth/userinfo.email"

	terraformTokenVariable = "GOOGLE_OAUTH_ACCESS_TOKEN"
	gcloudTokenVariable    = "CLOUDSDK_AUTH_ACCESS_TOKEN"
)

var scopes = []string{scopeCloudPlatform, scopeEmail}

// login is one identity, and the way to get its token.
type login struct {
	// who names the identity in messages.
	who string
	// identity is the cache key: everything that decides whose token fetch returns. If it is nil, nothing is cached.
	identity []string
	fetch    func(context.Context) (credential.Credential, error)
	// fixed means that the user supplied the token, so it cannot be renewed.
	fixed bool
}

// caller returns the login that the options and the environment choose. If it fails, no other login is tried.
func (g *gke) caller(ctx context.Context) (login, error) {
	var base login
	var err error
	if token := g.givenToken(); token.Given() {
		base, err = fixedLogin(token)
	} else if g.Login == loginGcloud {
		// gcloud does the impersonation. The flag replaces any account that gcloud's configuration names.
		return g.gcloudLogin()
	} else if origin, found := findCredentials(g.Login); found {
		base, err = g.originLogin(ctx, origin)
	} else {
		base, err = g.metadataLogin(ctx)
	}
	if err != nil || len(g.chain) == 0 {
		return base, err
	}
	request, err := g.impersonation()
	return g.impersonate(base, request), err
}

func (g *gke) givenToken() source.Setting {
	switch {
	case g.Login == auto:
		return source.Variable(terraformTokenVariable)
	case g.Login == loginGcloud && g.Account == "":
		return source.Variable(gcloudTokenVariable)
	}
	return source.Setting{}
}

func fixedLogin(token source.Setting) (login, error) {
	redact.Add(token.Value)
	// A .env file or cmd.exe often leaves quotes around a value.
	if !source.IsToken(token.Value) || strings.Contains(token.Value, `"`) {
		return login{}, credential.Errorf(credential.Malformed,
			"%s contains a space or another character that is invalid in an access token", token.Name).
			WithHint("set it to the token alone, as `gcloud auth print-access-token` prints it")
	}
	return login{
		who: "the token in " + token.Name, identity: []string{"token", token.Value}, fixed: true,
		fetch: func(context.Context) (credential.Credential, error) {
			return credential.Credential{Token: token.Value}, nil
		},
	}, nil
}

// checkIssued validates a token from an issuer before it is cached.
func checkIssued(issuer, token string, expiry time.Time) (credential.Credential, error) {
	redact.Add(token)
	if !source.IsToken(token) {
		return credential.Credential{}, noToken(issuer)
	}
	return credential.Credential{Token: token, Expiry: expiry}, nil
}

func noToken(issuer string) error {
	return credential.Errorf(credential.Unavailable, "%s answered without a usable access token", issuer).
		WithHint(proxyHint)
}

func (g *gke) token(ctx context.Context, l login) (credential.Credential, error) {
	g.Logger.Debug("getting a Google token", "identity", l.who)
	if l.fixed || l.identity == nil {
		return l.fetch(ctx)
	}
	return g.Cache.Credential(ctx, cache.Key{Source: sourceName, Identity: l.identity, Label: l.who}, l.fetch)
}

// withToken runs use, and once more with a new token if Google no longer accepts a cached one.
func (g *gke) withToken(ctx context.Context, l login, use func(token string) error) error {
	for retried := false; ; retried = true {
		cred, err := g.token(ctx, l)
		if err != nil {
			return err
		}
		handedOut := time.Now()
		err = use(cred.Token)
		if !errors.Is(err, errTokenRejected) || retried || l.fixed {
			return err
		}
		ctx = callctx.WithSeenRejection(ctx, handedOut)
	}
}

// machineIdentity distinguishes callers that share a cache folder but that a metadata server identifies by network
// address, such as pods that share a volume. The last two values exist only on Linux.
func machineIdentity() []string {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	return []string{host, string(boot), network}
}
