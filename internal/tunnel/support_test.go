package tunnel_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/testkit/standin/aws"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const instance = "i-0abc123"

func open(t *testing.T, value string, options tunnel.Options) *tunnel.Tunnel {
	t.Helper()
	route, err := tunnel.Parse(value)
	testkit.Must(t, err)
	opened := tunnel.New(route, options)
	t.Cleanup(opened.Close)
	return opened
}

// startEcho returns the loopback address of a server that sends back what it gets.
func startEcho(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:"+testkit.FreePort(t))
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			}()
		}
	}()
	return listener.Addr().String()
}

// echo sends random bytes, and requires the same bytes back.
func echo(conn net.Conn, size int) error {
	sent, received := make([]byte, size), make([]byte, size)
	_, _ = rand.Read(sent)
	go func() { _, _ = conn.Write(sent) }()
	if _, err := io.ReadFull(conn, received); err != nil {
		return err
	}
	if !bytes.Equal(sent, received) {
		return errors.New("other bytes came back")
	}
	return nil
}

func exchange(via *tunnel.Tunnel, address string) error {
	conn, err := via.Dial(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return echo(conn, 100)
}

func connect(t *testing.T, via *tunnel.Tunnel, address string) net.Conn {
	t.Helper()
	conn, err := via.Dial(t.Context(), "tcp", address)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testkit.Must(t, echo(conn, 100))
	return conn
}

// requireFailure looks for the texts in the message and the hint.
func requireFailure(t *testing.T, err error, kind credential.Kind, texts ...string) {
	t.Helper()
	if _, typed := errors.AsType[*tunnel.Error](err); !typed || credential.KindOf(err) != kind {
		t.Fatalf("got %v of kind %d, want a tunnel's error of kind %d", err, credential.KindOf(err), kind)
	}
	for _, text := range texts {
		if whole := err.Error() + "\n" + credential.HintOf(err); !strings.Contains(whole, text) {
			t.Fatalf("%q is not in:\n%s", text, whole)
		}
	}
}

// sshScene is a bastion, and an echo server that only the bastion can resolve.
type sshScene struct {
	*testkit.SSHD
	network *testkit.Network
	private string
}

func newSSHScene(t *testing.T, config ...string) sshScene {
	network := testkit.NewNetwork(t)
	return sshScene{testkit.StartSSHD(t, network, config...), network, network.Expose(t, startEcho(t))}
}

func (s sshScene) options() tunnel.Options {
	return tunnel.Options{SSHKey: s.Key.Private, SSHHostKey: s.HostKeys[0].Fingerprint()}
}

type ssmScene struct {
	*aws.SSM
	cloud   *aws.Cloud
	private string
}

func newSSMScene(t *testing.T) ssmScene {
	cloud := aws.New(t)
	s := ssmScene{aws.NewSSM(t, cloud, web.Dial), cloud, startEcho(t)}
	s.SetNodes(aws.Node{ID: instance})
	return s
}

func (s ssmScene) options() tunnel.Options {
	return s.optionsWith(func(context.Context) aws.Keys { return s.cloud.User("alice") })
}

func (s ssmScene) optionsWith(keys func(context.Context) aws.Keys) tunnel.Options {
	return tunnel.Options{AWS: func(_ context.Context, _, region string) (awssdk.Config, error) {
		if region == "" {
			region = aws.Region
		}
		transport := web.NewTransport(testkit.WebCA().Pool())
		transport.Proxy = nil
		return awssdk.Config{
			Region: region, BaseEndpoint: &s.Server.URL, HTTPClient: &http.Client{Transport: transport},
			Credentials: awssdk.CredentialsProviderFunc(func(ctx context.Context) (awssdk.Credentials, error) {
				k := keys(ctx)
				return awssdk.Credentials{AccessKeyID: k.ID, SecretAccessKey: k.Secret, SessionToken: k.Token}, nil
			}),
		}, nil
	}}
}
