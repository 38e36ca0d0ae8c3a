package gardener

import (
	"context"
	"fmt"
	"net/http"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Identify leaves the principal to the certificate's subject, which the garden sets to the caller's name.
func (s *shootSource) Identify(context.Context, credential.Credential) (source.Identity, error) {
	c, err := s.open()
	if err != nil {
		return source.Identity{}, err
	}
	identity := source.Identity{
		Origin: "the garden, asked with " + c.garden.Origin(), Reason: c.management().Reason(),
		Details: map[string]string{"garden": c.garden.Cluster().Server, "access": c.Access},
	}
	if c.GardenConfig != "" {
		identity.Reason = fmt.Sprintf("%s gives it for the garden %q", c.GardenConfig, c.Garden)
	}
	return identity, nil
}

func (s *shootSource) Explain(_ context.Context, refusal source.Refusal) source.Explanation {
	switch {
	case refusal.Status == http.StatusUnauthorized:
		return source.Explanation{
			Cause: "The shoot does not trust the certificate's issuer, as after it is recreated or its CA is rotated.",
			Notes: []string{
				"kubectl gets a new certificate after one request is rejected.",
				"`kubetoken cache clear` also replaces the certificate, but removes all saved logins.",
			},
		}
	case s.options.Access != admin:
		return source.Explanation{Notes: []string{
			"A viewer's certificate cannot write, or read Secrets. For those, use --access admin.",
		}}
	}
	return source.Explanation{}
}
