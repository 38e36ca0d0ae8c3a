package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// A new machine can accept connections before its users and keys are installed.
// So a refused login is worth retrying for this long after the bastion was unreachable.
const bootAllowance = time.Minute

type sshRoute struct{ user, bastion string }

func (r sshRoute) String() string { return "the SSH bastion " + r.bastion }

func (r sshRoute) connector(options Options) connector {
	return &sshConnector{sshRoute: r, options: options}
}

// sshConnector makes one login at a time.
type sshConnector struct {
	sshRoute
	options       Options
	unreachableAt time.Time
}

func (*sshConnector) perAddress() bool { return false }

func (c *sshConnector) connect(ctx context.Context, _ string, fail func(error)) (session, error) {
	hostKeys, err := newHostKeyCheck(c.bastion, c.options.SSHHostKey)
	if err != nil {
		return nil, err
	}
	keys, closeAgent, err := signers(ctx, c.options)
	if err != nil {
		return nil, err
	}
	defer closeAgent()
	client, err := c.login(ctx, hostKeys, keys)
	for errors.Is(err, errOtherFingerprint) {
		client, err = c.login(ctx, hostKeys, keys)
	}
	if err != nil {
		return nil, err
	}
	s := &sshSession{client: client, ended: make(chan struct{})}
	go func() {
		fail(lost(client.Wait()))
		close(s.ended)
	}()
	go func() {
		for s.ping() == nil {
			time.Sleep(keepAliveInterval)
		}
	}()
	return s, nil
}

func (c *sshConnector) login(ctx context.Context, hostKeys *hostKeyCheck, keys []ssh.Signer) (*ssh.Client, error) {
	socket, err := web.Dial(ctx, "tcp", c.bastion)
	if err != nil {
		return nil, c.unreachable(err)
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	var keysOffered bool
	connection, channels, requests, err := ssh.NewClientConn(watchedSocket{socket}, c.bastion, &ssh.ClientConfig{
		User: c.user, HostKeyCallback: hostKeys.check, HostKeyAlgorithms: hostKeys.algorithms,
		// Only the first public-key method is tried, so one method has all the keys.
		Auth: []ssh.AuthMethod{ssh.PublicKeysCallback(func() ([]ssh.Signer, error) {
			keysOffered = true
			return keys, nil
		})},
	})
	_, socketFailed := errors.AsType[*net.OpError](err)
	_, noCommonAlgorithm := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	refusedKey, isRefusedKey := errors.AsType[*credential.Error](err)
	switch {
	case err == nil:
		return ssh.NewClient(connection, channels, requests), nil
	case isRefusedKey:
		return nil, source.Final(refusedKey)
	case errors.Is(err, errOtherFingerprint) && len(hostKeys.algorithms) > 0:
		return nil, err
	case errors.Is(err, errOtherFingerprint) || noCommonAlgorithm && len(hostKeys.otherFingerprints) > 0:
		return nil, source.Final(hostKeys.mismatch())
	case noCommonAlgorithm:
		return nil, credential.Errorf(credential.Usage, "%s", redact.Excerpt(err.Error())).
			WithHint("use OpenSSH instead: --cluster-proxy 'command:ssh -W %%h:%%p USER@HOST'")
	case ctx.Err() != nil:
		return nil, c.unreachable(context.Cause(ctx))
	case socketFailed || errors.Is(err, io.EOF) || errors.Is(err, errSilent) || !hostKeys.accepted.Load():
		return nil, c.unreachable(err)
	}
	return nil, c.refused(err, keysOffered)
}

func (c *sshConnector) unreachable(err error) error {
	c.unreachableAt = time.Now()
	return credential.Errorf(credential.Unavailable, "cannot connect to the bastion: %s", redact.Excerpt(err.Error())).
		WithHint("check the bastion's address and firewall; if the bastion is still starting, raise --timeout")
}

func (c *sshConnector) refused(err error, keysOffered bool) error {
	hint := "check the user's name, and that the key is in that user's authorized_keys"
	switch {
	case !keysOffered:
		hint = "the bastion must allow login with a public key"
	case c.options.SSHKey == "" && c.options.SSHKeyFile == "":
		hint += "; if ssh-agent holds many keys, choose one with --ssh-key"
	}
	refusal := credential.Errorf(credential.Denied, "the bastion refused the login of %s (%s)", redact.Quote(c.user),
		redact.Excerpt(err.Error())).WithHint("%s", hint)
	if time.Since(c.unreachableAt) < bootAllowance {
		refusal.Kind = credential.NotReady
		return refusal
	}
	// Many bastions block an address that keeps failing to log in.
	return source.Final(refusal)
}

// watchedSocket fails when it has received nothing for silenceLimit. Any data
// counts, because the reply to a keep-alive can be queued behind a large download.
type watchedSocket struct{ net.Conn }

func (s watchedSocket) Read(p []byte) (int, error) {
	_ = s.SetReadDeadline(time.Now().Add(silenceLimit))
	n, err := s.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// Closing also ends a blocked write.
		_ = s.Close()
		err = errSilent
	}
	return n, err
}

// sshSession only forwards connections: it starts no shell or command, and does not forward the agent.
type sshSession struct {
	client *ssh.Client
	ended  chan struct{}
}

// ping fails only if the session has ended.
func (s *sshSession) ping() error {
	_, _, err := s.client.SendRequest("keepalive@openssh.com", true, nil)
	return err
}

func (s *sshSession) open(ctx context.Context, address string) (io.ReadWriteCloser, error) {
	channel, err := s.client.DialContext(ctx, "tcp", address)
	refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case err == nil:
		return &sshChannel{channel, s}, nil
	case refused && refusal.Reason == ssh.Prohibited:
		return nil, credential.Errorf(credential.Denied, "the bastion does not allow forwarding to %s", address).
			WithHint("check AllowTcpForwarding and PermitOpen in sshd_config, and the key's options in authorized_keys")
	case refused && refusal.Reason == ssh.ConnectionFailed:
		return nil, reportedUnreachable(address, redact.Excerpt(refusal.Message))
	case ctx.Err() != nil:
		return nil, cannotConnect(address, "no answer in time")
	}
	return nil, fmt.Errorf("opening a channel: %w", err)
}

func (s *sshSession) close() { _ = s.client.Close() }

// sshChannel tells a lost session from a connection that the cluster has closed. The library reports both as io.EOF.
type sshChannel struct {
	net.Conn
	session *sshSession
}

func (c *sshChannel) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		if failed := c.session.ping(); failed != nil {
			<-c.session.ended
			return n, lost(failed)
		}
	}
	return n, err
}
