package auth

import (
	"time"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	margin = time.Minute
	// Without an expiry, a client would keep the credential forever, and never see it rotated.
	lifeWhenUnstated = 5 * time.Minute
)

// reportedExpiry returns the whole second at which a client should ask again. That is a minute before the real limit,
// or a quarter of the remaining time before it if that is less.
func reportedExpiry(limit, now time.Time) (time.Time, error) {
	if limit.IsZero() {
		return now.Add(lifeWhenUnstated).Truncate(time.Second).UTC(), nil
	}
	reported := limit.Add(-min(margin, limit.Sub(now)/4)).Truncate(time.Second).UTC()
	if !reported.After(now) || !reported.Before(limit) {
		return time.Time{}, credential.Errorf(credential.NoCredentials,
			"the credential expired at %s, and this machine's clock says %s",
			limit.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339)).WithHint("renew it, or correct the clock")
	}
	return reported, nil
}
