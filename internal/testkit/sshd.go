package testkit

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Bastion is what a tunnel goes through, as the tests of faults see it.
type Bastion interface {
	// Cut ends the open sessions without a word. Silence drops all that they send from now on.
	Cut()
	Silence()
	// SetDown ends the open sessions and refuses new ones, until it is called with false.
	SetDown(down bool)
	// Logins counts the sessions so far, and Open those that have not ended.
	Logins() int
	Open() int
}

// SSHKey is a key pair.
type SSHKey struct {
	// Private is in the OpenSSH format.
	Private string
	Public  ssh.PublicKey
}

// NewSSHKey makes an Ed25519 key.
func NewSSHKey() SSHKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return sshKeyOf(key)
}

func sshKeyOf(key crypto.Signer) SSHKey {
	return SSHKey{
		Private: string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, "")))),
		Public:  must(ssh.NewPublicKey(key.Public())),
	}
}

// Fingerprint is in the form that ssh-keygen prints.
func (k SSHKey) Fingerprint() string { return ssh.FingerprintSHA256(k.Public) }

// SSHD is a real sshd inside a Network, behind a Relay that listens outside.
type SSHD struct {
	*Relay
	// Address is on this machine's loopback, and Route is the value for --cluster-proxy.
	Address, Route string
	// Key logs BastionUser in.
	Key SSHKey
	// HostKeys are an Ed25519 and an ECDSA key.
	HostKeys []SSHKey

	sandbox *Sandbox
}

var _ Bastion = (*SSHD)(nil)

// StartSSHD returns when sshd listens. config is lines for sshd_config.
func StartSSHD(t testing.TB, network *Network, config ...string) *SSHD {
	t.Helper()
	s, port := NewSandbox(t), FreePort(t)
	d := &SSHD{Address: "127.0.0.1:" + port, Key: NewSSHKey(), sandbox: s}
	d.Route = "ssh://" + BastionUser + "@" + d.Address
	d.HostKeys = []SSHKey{NewSSHKey(), sshKeyOf(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))}
	for i, key := range d.HostKeys {
		config = append(config, "HostKey "+s.Write(fmt.Sprint("host", i), key.Private))
	}
	d.Authorize(d.Key.Public)
	config = append(config, "ListenAddress "+d.Address, "AuthorizedKeysFile "+s.Path("authorized_keys"),
		"StrictModes no", "PidFile none", "LogLevel VERBOSE", "PasswordAuthentication no",
		"KbdInteractiveAuthentication no",
		// All tests come from one address, which sshd would block after some refused logins.
		"PerSourcePenalties no")
	daemon := network.start(s, "sshd", "-D", "-E", s.Write("log", ""),
		"-f", s.Write("sshd_config", strings.Join(config, "\n")+"\n"))
	Eventually(t, "sshd", func() bool {
		select {
		case <-daemon.ended:
			t.Fatalf("sshd ended:\n%s%s", &daemon.output, d.Log())
		default:
		}
		return strings.Contains(d.Log(), "Server listening")
	})
	d.Relay = newRelay(t, must(net.Listen("tcp", d.Address)),
		func() (net.Conn, error) { return network.namespace.dial(port) })
	return d
}

// Authorize replaces the keys that may log in.
func (d *SSHD) Authorize(keys ...ssh.PublicKey) {
	var lines []byte
	for _, key := range keys {
		lines = append(lines, ssh.MarshalAuthorizedKey(key)...)
	}
	d.sandbox.Write("authorized_keys", string(lines))
}

// Log returns what sshd has logged so far.
func (d *SSHD) Log() string { return string(must(os.ReadFile(d.sandbox.Path("log")))) }

// Logins counts the accepted logins.
func (d *SSHD) Logins() int { return strings.Count(d.Log(), "Accepted publickey") }

// KnownHost returns the line for known_hosts that gives key to this server.
func (d *SSHD) KnownHost(key SSHKey) string {
	return knownhosts.Line([]string{d.Address}, key.Public) + "\n"
}

// Flags saves the key in s, and returns kubetoken's flags for a tunnel through this server.
func (d *SSHD) Flags(s *Sandbox) []string {
	return []string{
		"--cluster-proxy", d.Route, "--ssh-key", s.Write("bastion-key-"+d.port(), d.Key.Private),
		"--ssh-host-key", d.HostKeys[0].Fingerprint(),
	}
}

// ClientConfig saves a file for `ssh -F` in s, in which this server is "bastion".
// With -F, ssh reads no other configuration, and none of the real user's keys.
func (d *SSHD) ClientConfig(s *Sandbox) string {
	folder := "ssh-" + d.port() + "/"
	return s.Write(folder+"config", fmt.Sprintf(`Host bastion
  HostName 127.0.0.1
  Port %s
  User %s
Host *
  IdentityFile %s
  IdentitiesOnly yes
  UserKnownHostsFile %s
  GlobalKnownHostsFile /dev/null
  UpdateHostKeys no
`, d.port(), BastionUser, s.Write(folder+"key", d.Key.Private), s.Write(folder+"hosts", d.KnownHost(d.HostKeys[0]))))
}

func (d *SSHD) port() string { return strings.TrimPrefix(d.Address, "127.0.0.1:") }

// StartSSHAgent starts a real ssh-agent that holds keys, and sets SSH_AUTH_SOCK in s.
func StartSSHAgent(s *Sandbox, keys ...SSHKey) {
	s.t.Helper()
	// A socket's path is limited to about 100 bytes, which a test's own folder can exceed.
	folder := must(os.MkdirTemp("", "agent"))
	s.t.Cleanup(func() { _ = os.RemoveAll(folder) })
	socket := folder + "/socket"
	agent := s.startProcess("ssh-agent", "-D", "-a", socket)
	s.Env["SSH_AUTH_SOCK"] = socket
	Eventually(s.t, "ssh-agent", func() bool {
		agent.requireRunning(s.t)
		const noKeys = 1
		return s.Run("ssh-add", "-l").Code == noKeys
	})
	for _, key := range keys {
		s.Run("ssh-add", s.Write("agent-key", key.Private)).OK()
	}
}
