package aws

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/kubetoken/kubetoken/internal/callctx"
	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// loginFile is where the AWS CLI saved a login. The SDK renews the login and rewrites the file.
type loginFile struct {
	path string
	// command is what a person runs to log in again.
	command string
	// margin is how long before its expiry the login is renewed.
	margin time.Duration
}

// savedLogin is the content of a loginFile. Its expiry is zero if the file is missing or damaged.
type savedLogin interface {
	expiry() time.Time
	// hideSecrets marks the login's secrets for redaction.
	hideSecrets()
}

func loginCommand(command, profile string) string {
	return command + " --profile " + host.ShellLine(profile)
}

func (f loginFile) loginRequired(format string, args ...any) error {
	return credential.Errorf(credential.LoginRequired, format, args...).WithHint("run `%s`", f.command)
}

// explainRenewal drops the SDK's own error text, which can quote the file. After a failed request, it asks for a new
// login only if AWS itself refused the renewal.
func (f loginFile) explainRenewal(err error) error {
	request, requestFailed := errors.AsType[*credential.Error](err)
	write, writeFailed := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return nil
	case requestFailed && (codeOf(request) == "" || request.Kind == credential.Unavailable):
		return request
	case requestFailed:
		return f.loginRequired("the login has expired: %w", request)
	case writeFailed:
		return f.loginRequired("the login has expired, and the renewed login cannot be saved: %w", write)
	}
	return f.loginRequired("the login has expired, and %s does not hold what a renewal needs", f.path)
}

func readLogin[T savedLogin](f loginFile) (none T, _ error) {
	text, err := host.ReadText(f.path, maxTokenFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return none, f.loginRequired("not logged in")
	}
	if err != nil {
		return none, credential.Errorf(credential.Malformed, "%w", err)
	}
	var login T
	if json.Unmarshal(text, &login) != nil || login.expiry().IsZero() {
		return none, f.loginRequired("the saved login in %s is damaged", f.path)
	}
	login.hideSecrets()
	return login, nil
}

// currentLogin returns the saved login, and renews it first if it is due.
// If the renewal fails, it returns the old login together with the error, because the old login may still be usable.
func currentLogin[T savedLogin](
	ctx context.Context, s *session, f loginFile, renew func(context.Context, T) error,
) (T, error) {
	isFresh := func(login T) bool { return time.Until(login.expiry()) > f.margin }
	login, err := readLogin[T](f)
	if isFresh(login) || !isRegularFile(f.path) {
		return login, err
	}
	// A refresh token may work only once, and the SDK empties a console login's file before it writes it again.
	// So concurrent callers take turns, under a cache lock whose entry stays empty.
	lock := cache.Key{Source: "eks", Identity: []string{"login file", f.path}}
	ctx = callctx.WithRequest(ctx, "renew")
	err = s.Cache.Update(ctx, lock, func(ctx context.Context, _ cache.Entry) (_ cache.Entry, err error) {
		if login, err = readLogin[T](f); err != nil || isFresh(login) {
			return cache.Entry{}, err
		}
		renewErr := renew(ctx, login)
		// The AWS CLI and other programs take no lock, so one of them may have renewed the login first.
		if login, err = readLogin[T](f); renewErr == nil || isFresh(login) {
			return cache.Entry{}, err
		}
		s.Logger.Debug("login not renewed", "reason", renewErr)
		return cache.Entry{}, renewErr
	})
	return login, err
}

// loginMethod says in each error whose login failed.
func loginMethod(name, account string, get func(context.Context) (keys, error)) *method {
	return &method{name: name, account: account, get: func(ctx context.Context) (keys, error) {
		k, err := get(ctx)
		if err != nil {
			return keys{}, fmt.Errorf("%s: %w", name, err)
		}
		return k, nil
	}}
}
