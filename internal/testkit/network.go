package testkit

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/web"
)

const (
	// PrivateHost is the name of a Network's loopback address, inside that Network alone.
	PrivateHost = "api.private.test"
	// BastionUser is a Network's only user, who has no shell.
	BastionUser = "ops"

	namespaceUser = 1000
)

// namespaceFiles replace those in /etc.
var namespaceFiles = []string{"hosts", "nsswitch.conf", "passwd"}

// Network is a private network: a network namespace that holds only its own loopback interface.
type Network struct {
	namespace *namespace
	sandbox   *Sandbox
}

// NewNetwork skips the test where namespaces cannot be made.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	SkipIfShort(t)
	s := NewSandbox(t)
	s.Write("hosts", "127.0.0.1 localhost "+PrivateHost+"\n")
	s.Write("nsswitch.conf", "hosts: files\npasswd: files\ngroup: files\n")
	s.Write("passwd", fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/false\n", BastionUser, namespaceUser, s.Home))
	inside, err := startNamespace(s)
	if err != nil {
		Skip(t, "needs Linux user and network namespaces: "+err.Error())
	}
	return &Network{namespace: inside, sandbox: s}
}

// Dial connects as a machine inside the network would.
func (n *Network) Dial(_ context.Context, _, address string) (net.Conn, error) {
	name, port, _ := net.SplitHostPort(address)
	if name != PrivateHost && name != "127.0.0.1" {
		return nil, fmt.Errorf("lookup %s: no such host", name)
	}
	return n.namespace.dial(port)
}

// Expose lets the network's machines reach a server on this machine's loopback, at the same port.
// It returns the server's URL or address with PrivateHost as the host.
func (n *Network) Expose(t testing.TB, address string) string {
	t.Helper()
	port := address[strings.LastIndexByte(address, ':')+1:]
	listener, err := n.namespace.listen(port)
	Must(t, err)
	newRelay(t, listener, func() (net.Conn, error) { return web.Dial(context.Background(), "tcp", "127.0.0.1:"+port) })
	return strings.Replace(address, "127.0.0.1", PrivateHost, 1)
}

// start runs a Tool inside the network, or outside if n is nil.
func (n *Network) start(s *Sandbox, name string, args ...string) *process {
	s.t.Helper()
	if n == nil {
		return s.startProcess(name, args...)
	}
	return s.startProcess("nsenter", append([]string{
		"--target", strconv.Itoa(n.namespace.pid), "--user", "--net", "--mount", "--preserve-credentials",
		Tool(s.t, name),
	}, args...)...)
}
