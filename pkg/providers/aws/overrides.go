package aws

import (
	"slices"

	"github.com/kubetoken/kubetoken/internal/source"
)

func overrides() []source.Override {
	session := []string{"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_CREDENTIAL_EXPIRATION", "AWS_ACCOUNT_ID"}
	keys := append(
		[]string{"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"},
		session...)
	keysOrToken := slices.Concat(keys, []string{"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN", "AWS_ROLE_SESSION_NAME"})
	profile := []string{"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}
	return append(source.RankedNames("AWS_REGION", "AWS_DEFAULT_REGION"),
		// The shell's session token belongs to the shell's keys.
		source.Override{Set: []string{"AWS_ACCESS_KEY_ID"}, Hides: session},
		source.Override{Set: []string{"AWS_WEB_IDENTITY_TOKEN_FILE"}, Hides: keys},
		source.Override{Set: profile, Hides: slices.Concat(keysOrToken, profile)},
		source.Override{Set: []string{"AWS_SHARED_CREDENTIALS_FILE"}, Hides: keysOrToken},
		source.Override{
			Set:   []string{"AWS_CONTAINER_CREDENTIALS_FULL_URI"},
			Hides: slices.Concat(keysOrToken, profile, []string{"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"}),
		},
	)
}
