package kube

import (
	"context"
	"errors"
	"net"

	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

var errPrivate = errors.New("the cluster has only a private endpoint, which this machine cannot reach")

// DialFunc opens a TCP connection.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// dialDirectly explains the usual failures of a private endpoint: no answer, or a name that only its network resolves.
func (t Target) dialDirectly(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := web.Dial(ctx, network, address)
	_, unresolved := errors.AsType[*net.DNSError](err)
	if failure, ok := errors.AsType[net.Error](err); ok && (failure.Timeout() || unresolved) {
		err = t.explainPrivate(err)
	}
	return conn, err
}

func (t Target) explainPrivate(err error) error {
	if !t.PrivateEndpoint || !t.IsDirect() || errors.Is(err, errPrivate) {
		return err
	}
	return credential.Errorf(credential.Unavailable, "%w: %w", errPrivate, err).
		WithHint("connect to the cluster's network, or set --cluster-proxy to a tunnel " +
			"such as ssm://INSTANCE-ID or ssh://USER@BASTION")
}
