package tunnel_test

import (
	"crypto/rand"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"unicode/utf16"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/kubetoken/kubetoken/internal/testkit"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

func (s sshScene) try(t *testing.T, key, hostKey string) error {
	return exchange(open(t, s.Route, tunnel.Options{SSHKey: key, SSHHostKey: hostKey}), s.private)
}

// savedAs returns text as editors and shells save it.
func savedAs(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(crlf)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	return map[string]string{
		"plain": text, "CRLF": crlf, "BOM": "\ufeff" + text, "UTF-16": string(wide),
		"no last line break": strings.TrimSpace(text), "indented": "  " + strings.ReplaceAll(text, "\n", "\n  "),
	}
}

func TestPinnedHostKey(t *testing.T) {
	t.Parallel()
	s := newSSHScene(t)
	ed25519, ecdsa := s.HostKeys[0].Fingerprint(), s.HostKeys[1].Fingerprint()
	requireFailure(t, s.try(t, s.Key.Private, testkit.NewSSHKey().Fingerprint()), credential.Denied, ed25519, ecdsa)
	requireLogins(t, s, 0)
	for _, pinned := range []string{ed25519, ecdsa, ed25519 + "=\n", "any"} {
		testkit.Must(t, s.try(t, s.Key.Private, pinned))
	}
	if strings.Contains(s.Log(), "Starting session") {
		t.Errorf("something ran on the bastion:\n%s", s.Log())
	}
}

func TestKnownHosts(t *testing.T) {
	s, home := newSSHScene(t), testkit.NewSandbox(t)
	home.Enter()
	try := func(knownHosts string) error {
		home.Write(".ssh/known_hosts", knownHosts)
		return s.try(t, s.Key.Private, "")
	}
	own, shown := s.KnownHost(s.HostKeys[0]), s.HostKeys[0].Fingerprint()
	requireFailure(t, s.try(t, s.Key.Private, ""), credential.Denied, "not in known_hosts", shown, "--ssh-host-key")
	requireFailure(t, try(s.KnownHost(testkit.NewSSHKey())), credential.Denied, "differs", shown)
	requireFailure(t, try("@revoked "+own+own), credential.Denied, "revoked", shown)
	requireLogins(t, s, 0)

	name, key, _ := strings.Cut(own, " ")
	files := savedAs(own)
	files["only the second type of key"] = s.KnownHost(s.HostKeys[1])
	files["hashed"] = knownhosts.HashHostname(name) + " " + key
	files["a comment of many words"] = strings.TrimSpace(own) + " added by hand on a Monday\n"
	files["lines that ssh skips"] = "old 1024 35 1234\nhalf ssh-ed25519\n# note\n" +
		"|1|x " + key + "[open " + key + "@unknown " + own + own
	for variant, text := range files {
		if err := try(text); err != nil {
			t.Errorf("%s: %v", variant, err)
		}
	}
}

func TestHostCertificate(t *testing.T) {
	home, authority, hostKey := testkit.NewSandbox(t), testkit.NewSSHKey(), testkit.NewSSHKey()
	signer, err := ssh.ParsePrivateKey([]byte(authority.Private))
	testkit.Must(t, err)
	certificate := &ssh.Certificate{
		Key: hostKey.Public, CertType: ssh.HostCert, ValidPrincipals: []string{"127.0.0.1"},
		ValidBefore: ssh.CertTimeInfinity,
	}
	testkit.Must(t, certificate.SignCert(rand.Reader, signer))
	s := newSSHScene(t, "HostKey "+home.Write("key", hostKey.Private),
		"HostCertificate "+home.Write("key-cert.pub", string(ssh.MarshalAuthorizedKey(certificate))))
	home.Enter()
	home.Write(".ssh/known_hosts", "@cert-authority "+s.KnownHost(authority))
	testkit.Must(t, s.try(t, s.Key.Private, ""))
	home.Write(".ssh/known_hosts", "@cert-authority "+s.KnownHost(testkit.NewSSHKey()))
	requireFailure(t, s.try(t, s.Key.Private, ""), credential.Denied, hostKey.Fingerprint())
}

func TestKeyText(t *testing.T) {
	t.Parallel()
	s := newSSHScene(t)
	for variant, text := range savedAs(s.Key.Private) {
		if err := s.try(t, text, "any"); err != nil {
			t.Errorf("%s: %v", variant, err)
		}
	}
	requireFailure(
		t,
		s.try(t, string(ssh.MarshalAuthorizedKey(s.Key.Public)), "any"),
		credential.Malformed,
		"public key",
	)
	for _, broken := range []string{s.Key.Private[:200], strings.ReplaceAll(s.Key.Private, "\n", " "), "~/.ssh/id"} {
		err := s.try(t, broken, "any")
		requireFailure(t, err, credential.Malformed, "does not hold a private key")
		if strings.Contains(err.Error(), broken[len(broken)-8:]) {
			t.Errorf("the error quotes the key: %v", err)
		}
	}
	requireFailure(
		t,
		s.try(t, testkit.NewSSHKey().Private, "any"),
		credential.Denied,
		`login of "ops"`,
		"authorized_keys",
	)
}

func TestAgent(t *testing.T) {
	s, home := newSSHScene(t), testkit.NewSandbox(t)
	plain, err := ssh.ParseRawPrivateKey([]byte(s.Key.Private))
	testkit.Must(t, err)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(plain, "", []byte("passphrase"))
	testkit.Must(t, err)
	locked, other, empty := string(pem.EncodeToMemory(block)), testkit.NewSSHKey(), testkit.NewSandbox(t)
	testkit.StartSSHAgent(home, other, s.Key)
	testkit.StartSSHAgent(empty)

	empty.With("SSH_AUTH_SOCK", "").Enter()
	requireFailure(t, s.try(t, "", "any"), credential.NoCredentials, "SSH_AUTH_SOCK is not set", "--ssh-key")
	empty.Enter()
	requireFailure(t, s.try(t, "", "any"), credential.NoCredentials, "has no key", "ssh-add")

	home.Enter()
	testkit.Must(t, s.try(t, "", "any"))
	requireFailure(t, s.try(t, locked, "any"), credential.NoCredentials, "has a passphrase", "ssh-add")
	// A key that the user chose does not fall back to the agent's.
	requireFailure(t, s.try(t, other.Private, "any"), credential.Denied)
}

func TestNewBastionGetsTimeToInstallItsKeys(t *testing.T) {
	t.Parallel()
	s := newSSHScene(t)
	via := open(t, s.Route, s.options())
	s.Authorize()
	s.SetDown(true)
	requireFailure(t, exchange(via, s.private), credential.Unavailable)
	s.SetDown(false)
	requireFailure(t, exchange(via, s.private), credential.NotReady, "refused the login")
	s.Authorize(s.Key.Public)
	testkit.Must(t, exchange(via, s.private))
}

func TestBastionCannotForward(t *testing.T) {
	t.Parallel()
	network := testkit.NewNetwork(t)
	allowed, outside := network.Expose(t, startEcho(t)), startEcho(t)
	s := sshScene{SSHD: testkit.StartSSHD(t, network, "PermitOpen "+allowed+" "+outside)}
	via := open(t, s.Route, s.options())
	// This server answers a direct connection, and the bastion cannot reach it.
	requireFailure(t, exchange(via, outside), credential.Unavailable, outside, "Connection refused", "security group")
	requireFailure(t, exchange(via, net.JoinHostPort(testkit.PrivateHost, "1")), credential.Denied, "PermitOpen")
	testkit.Must(t, exchange(via, allowed))
	requireLogins(t, s, 1)
}
