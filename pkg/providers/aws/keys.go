package aws

import (
	"context"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/cache"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// keys are AWS credentials. The cache and the file from `aws login` both hold them in this JSON form.
type keys struct {
	ID     string    `json:"accessKeyId"`
	Secret string    `json:"secretAccessKey"`
	Token  string    `json:"sessionToken"`
	Expiry time.Time `json:"expiresAt"`
}

// keysFormat is part of every cache key, so that a change of format is a miss.
const keysFormat = "keys/1"

func (k keys) sdk() awssdk.Credentials {
	return awssdk.Credentials{
		AccessKeyID: k.ID, SecretAccessKey: k.Secret, SessionToken: k.Token,
		CanExpire: !k.Expiry.IsZero(), Expires: k.Expiry,
	}
}

func fromSDK(c awssdk.Credentials) keys {
	return keys{ID: c.AccessKeyID, Secret: c.SecretAccessKey, Token: c.SessionToken, Expiry: c.Expires}
}

// allowExpiredUnderSDK is for keys from a program or an agent. The SDK uses such keys after their expiry, and the AWS
// CLI refuses them.
func (s *session) allowExpiredUnderSDK(k keys) keys {
	if s.sdk != nil {
		return k.allowExpired()
	}
	return k
}

// allowExpired lets AWS decide whether expired keys still work. It sets a short expiry, so that the client asks again
// soon.
func (k keys) allowExpired() keys {
	if !k.Expiry.IsZero() && time.Until(k.Expiry) < 5*time.Second {
		k.Expiry = time.Now().Add(time.Minute)
	}
	return k
}

// Retrieve makes keys the credentials of an SDK client.
func (k keys) Retrieve(context.Context) (awssdk.Credentials, error) { return k.sdk(), nil }

// validate refuses keys that would sign an invalid token, which the cluster would reject without a reason.
func (k keys) validate(origin string) (keys, error) {
	k.ID, k.Secret, k.Token = strings.TrimSpace(k.ID), strings.TrimSpace(k.Secret), strings.TrimSpace(k.Token)
	redact.Add(k.Secret, k.Token)
	switch {
	case k.ID == "":
		return keys{}, credential.Errorf(credential.NoCredentials, "%s: the access key id is missing", origin)
	case k.Secret == "":
		return keys{}, credential.Errorf(credential.NoCredentials, "%s: the secret access key is missing", origin)
	case !isUnquotedToken(k.ID + k.Secret + k.Token):
		return keys{}, credential.Errorf(credential.NoCredentials,
			"%s: a key contains a space, a quote or another invalid character", origin).
			WithHint("remove any quotes around the value, any comment after it, and any extra indent on the next line")
	case !k.Expiry.IsZero() && !k.Expiry.After(time.Now()):
		return keys{}, credential.Errorf(credential.NoCredentials, "%s: the credentials have expired", origin).
			WithHint("renew them, or correct this machine's clock, which says %s", time.Now().UTC().
				Format(time.RFC3339))
	}
	return k, nil
}

// validateFromServer is validate for keys in a server's response, where invalid keys mean Unavailable.
func (k keys) validateFromServer(server string) (keys, error) {
	k, err := k.validate(server)
	if err != nil {
		return keys{}, credential.Errorf(credential.Unavailable, "no usable credentials came from %w", err)
	}
	return k, nil
}

// validateTemporary also requires a session token and an expiry.
func (k keys) validateTemporary(issuer string) (keys, error) {
	k, err := k.validateFromServer(issuer)
	if err != nil {
		return keys{}, err
	}
	if k.Token == "" || k.Expiry.IsZero() {
		return keys{}, credential.Errorf(credential.Unavailable,
			"no usable credentials came from %s: the session token or the expiry is missing", issuer)
	}
	return k, nil
}

// cached returns fetch's result from the cache. identity must cover the issuer, the caller's secret and the request.
func (s *session) cached(
	ctx context.Context, label string, identity []string, fetch func(context.Context) (keys, error),
) (keys, error) {
	key := cache.Key{Source: "eks", Label: label, Identity: append([]string{keysFormat}, identity...)}
	stored, err := cache.GetJSON(ctx, s.Cache, key, func(ctx context.Context) (keys, time.Time, error) {
		fetched, err := fetch(ctx)
		return fetched, fetched.Expiry, err
	})
	if err != nil {
		return keys{}, err
	}
	return stored.validate(label)
}
