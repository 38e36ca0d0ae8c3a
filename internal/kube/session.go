package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/client-go/transport"

	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Session is one call's use of a context. It is not for concurrent use.
type Session struct {
	client  *Client
	entries *entries
	cluster credential.Cluster
	// cred is empty until login when plugin is set.
	cred   credential.Credential
	basic  string
	plugin *plugin

	transport *http.Transport
	http      *http.Client
}

// Namespace returns the context's namespace, which may be empty.
func (s *Session) Namespace() string { return s.entries.namespace }

// Cluster says where the context's cluster is.
func (s *Session) Cluster() credential.Cluster { return s.cluster }

// Encrypted is false behind `kubectl proxy`.
func (s *Session) Encrypted() bool { return strings.HasPrefix(s.cluster.Server, "https:") }

// Brokered reports, after a request, whether Cluster is only the address of kubetoken's broker.
func (s *Session) Brokered() bool { return strings.HasPrefix(s.cred.Token, source.TicketPrefix) }

// String names the cluster in messages.
func (s *Session) String() string { return s.entries.name + " at " + s.cluster.Server }

// Close drops the connection.
func (s *Session) Close() {
	if s.transport != nil {
		s.transport.CloseIdleConnections()
		s.transport, s.http = nil, nil
	}
}

func (s *Session) anonymous() bool {
	return s.cred.Token == "" && s.basic == "" && len(s.cred.ClientCertificate) == 0
}

// login runs the plugin, if there is one that has not yet answered.
func (s *Session) login(ctx context.Context) (err error) {
	if s.plugin == nil || !s.anonymous() {
		return nil
	}
	if s.cred, err = s.client.plugin.credential(ctx, s.plugin, s.client.log); err != nil {
		return fmt.Errorf("%s: %w", s.entries.name, err)
	}
	return nil
}

// connect builds the transport on first use, so that a cache hit parses no certificate.
func (s *Session) connect(ctx context.Context) error {
	if err := s.login(ctx); err != nil || s.transport != nil {
		return err
	}
	if err := s.checkCertificate(); err != nil {
		return fmt.Errorf("%s: %w", s.entries.name, err)
	}
	base, err := Target{Cluster: s.cluster}.Transport(s.cred)
	if err != nil {
		return fmt.Errorf("%s: %w", s.entries.name, err)
	}
	base.DisableCompression = s.entries.cluster.DisableCompression
	if base.Proxy == nil {
		base.Proxy = http.ProxyFromEnvironment
	}
	user := s.entries.user
	config := &transport.Config{UserAgent: userAgent, BearerToken: s.cred.Token,
		Impersonate: transport.ImpersonationConfig{
			UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups,
			Extra: user.ImpersonateUserExtra,
		}}
	if s.basic != "" {
		config.Username, config.Password = user.Username, user.Password
	}
	authenticated, err := transport.HTTPWrappersForConfig(config, base)
	if err != nil {
		return err
	}
	s.transport, s.http = base, web.NewClient(authenticated)
	return nil
}

// checkCertificate allows an expired certificate if there is also a token or a password, which the server may accept.
func (s *Session) checkCertificate() error {
	if len(s.cred.ClientCertificate) == 0 {
		return nil
	}
	leaf, err := kubeconfig.ParseKeyPair(s.cred.ClientCertificate, s.cred.ClientKey)
	if err != nil || s.cred.Token != "" || s.basic != "" {
		return err
	}
	return kubeconfig.CheckExpiry("client certificate", leaf.NotAfter)
}
