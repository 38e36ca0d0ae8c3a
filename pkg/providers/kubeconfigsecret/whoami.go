package kubeconfigsecret

import (
	"context"
	"fmt"
	"net/http"

	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Identify tells who reads the Secret. The principal is whoever its credential names.
func (s *secretSource) Identify(context.Context, credential.Credential) (source.Identity, error) {
	session, err := s.client.Open(s.options.management())
	if err != nil {
		return source.Identity{}, err
	}
	return source.Identity{
		Origin: fmt.Sprintf("secret %s/%s, read with %s", s.options.namespace(session), s.options.Name,
			session.Origin()),
		Reason:  s.options.management().Reason(),
		Details: map[string]string{"management cluster": session.Cluster().Server},
	}, nil
}

func (s *secretSource) Explain(_ context.Context, refusal source.Refusal) source.Explanation {
	if refusal.Status != http.StatusUnauthorized {
		return source.Explanation{}
	}
	return source.Explanation{
		Cause: "The cluster does not know the Secret's credential: it was revoked, or is another cluster's.",
		Notes: []string{"The Secret is read on every call, so the controller or person that writes it must renew it."},
	}
}
