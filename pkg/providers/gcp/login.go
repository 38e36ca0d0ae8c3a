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
	// Without this scope a cluster knows a service account by number, and RBAC rules for its address miss.
	scopeEmail = "https://www.googleapis.com/auth/userinfo.email"

	terraformTokenVariable = "GOOGLE_OAUTH_ACCESS_TOKEN"
	gcloudTokenVariable    = "CLOUDSDK_AUTH_ACCESS_TOKEN"
)

var scopes = []string{scopeCloudPlatform, scopeEmail}

// login is one identity, and the way to get its token.
type login struct {
	// who names the identity in messages.
	who string
	// identity is all that decides whose token fetch returns. Without it, fetch is called every time.
	identity []string
	fetch    func(context.Context) (credential.Credential, error)
	// fixed means that the user gave the token, so there is no other to be had.
	fixed bool
}

// caller picks the one login that the options and environment choose. Its failure is final.
func (g *gke) caller(ctx context.Context) (login, error) {
	var base login
	var err error
	if token := g.givenToken(); token.Given() {
		base, err = fixedLogin(token)
	} else if g.Login == loginGcloud {
		// gcloud impersonates by itself, in place of any account that its configuration names.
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
	switch g.Login {
	case auto:
		return source.Variable(terraformTokenVariable)
	case loginGcloud:
		return source.Variable(gcloudTokenVariable)
	}
	return source.Setting{}
}

func fixedLogin(token source.Setting) (login, error) {
	redact.Add(token.Value)
	// Quotes are what a .env file or cmd.exe leaves around a value.
	if !source.IsToken(token.Value) || strings.Contains(token.Value, `"`) {
		return login{}, credential.Errorf(credential.Malformed,
			"%s holds spaces or other characters that no access token has", token.Name).
			WithHint("set it to the token alone, as `gcloud auth print-access-token` prints it")
	}
	return login{
		who: "the token in " + token.Name, identity: []string{"token", token.Value}, fixed: true,
		fetch: func(context.Context) (credential.Credential, error) {
			return credential.Credential{Token: token.Value}, nil
		},
	}, nil
}

// checkIssued checks what an issuer gave before it can be cached.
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
		if !errors.Is(err, errTokenRefused) || retried || l.fixed {
			return err
		}
		ctx = callctx.WithSeenRejection(ctx, handedOut)
	}
}

// machineIdentity tells apart the callers that a metadata server knows by their place
// on the network, such as pods that share a volume. Only Linux has the last two parts.
func machineIdentity() []string {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	return []string{host, string(boot), network}
}
