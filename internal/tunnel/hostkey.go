package tunnel

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	anyHostKey        = "any"
	largestKnownHosts = 64 << 20
)

// errOtherFingerprint asks for a new connection with the next type of host key. A fingerprint
// does not name its key's type, and the bastion shows only one key on each connection.
var errOtherFingerprint = errors.New("the host key has another fingerprint")

// CheckHostKey checks the form of a value for Options.SSHHostKey.
func CheckHostKey(value string) error {
	digest, isFingerprint := strings.CutPrefix(fingerprint(value), "SHA256:")
	sum, err := base64.RawStdEncoding.DecodeString(digest)
	if value == "" || value == anyHostKey || isFingerprint && err == nil && len(sum) == 32 {
		return nil
	}
	return credential.Errorf(credential.Usage,
		"--ssh-host-key must be a fingerprint that starts with SHA256:, or the word any").
		WithHint("on the bastion, `ssh-keygen -l -f /etc/ssh/ssh_host_ed25519_key.pub` prints the fingerprint")
}

// CheckTrust requires that the bastion or the cluster is verified. Otherwise any server could receive the credential.
func CheckTrust(hostKey string, cluster credential.Cluster) error {
	if hostKey == anyHostKey && cluster.InsecureSkipTLSVerify {
		return credential.Errorf(credential.Usage,
			"--ssh-host-key cannot be any for a cluster whose TLS certificate is not verified").
			WithHint("set --ssh-host-key to the bastion's fingerprint, or give the cluster's CA certificate")
	}
	return nil
}

// fingerprint drops a file's last line break, and the padding that some tools print.
func fingerprint(value string) string { return strings.TrimRight(strings.TrimSpace(value), "=") }

// hostKeyCheck verifies one bastion.
type hostKeyCheck struct {
	pinned string
	known  *knownhosts.HostKeyDB
	// algorithms are the types of key to ask for, in order.
	algorithms        []string
	otherFingerprints []string
	accepted          atomic.Bool
}

func newHostKeyCheck(bastion, pinned string) (*hostKeyCheck, error) {
	h := &hostKeyCheck{pinned: fingerprint(pinned)}
	if pinned == "" {
		var err error
		if h.known, err = loadKnownHosts(); err != nil {
			return nil, credential.Errorf(credential.Malformed, "reading known_hosts: %w", err).
				WithHint("fix the file, or set --ssh-host-key")
		}
		// The known types go first. Otherwise the bastion may show a key of another type, which looks like a change.
		h.algorithms = h.known.HostKeyAlgorithms(bastion)
	}
	h.algorithms = append(h.algorithms, ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384,
		ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
	return h, nil
}

func (h *hostKeyCheck) check(bastion string, remote net.Addr, key ssh.PublicKey) error {
	shown := ssh.FingerprintSHA256(key)
	if certificate, ok := key.(*ssh.Certificate); ok {
		shown = ssh.FingerprintSHA256(certificate.Key)
	}
	switch h.pinned {
	case anyHostKey, shown:
	case "":
		if err := h.known.HostKeyCallback()(bastion, remote, key); err != nil {
			return explainKnownHosts(err, shown)
		}
	default:
		h.otherFingerprints = append(h.otherFingerprints, shown)
		h.algorithms = slices.DeleteFunc(slices.Clone(h.algorithms), func(algorithm string) bool {
			return algorithm == key.Type() || key.Type() == ssh.KeyAlgoRSA && strings.HasPrefix(algorithm, "rsa-")
		})
		return errOtherFingerprint
	}
	h.accepted.Store(true)
	return nil
}

func (h *hostKeyCheck) mismatch() error {
	return credential.Errorf(credential.Denied, "no host key of the bastion matches --ssh-host-key; it has %s",
		strings.Join(h.otherFingerprints, ", ")).
		WithHint("if the bastion was replaced, confirm its new fingerprint and set --ssh-host-key to that fingerprint")
}

func explainKnownHosts(err error, shown string) error {
	switch {
	case knownhosts.IsHostUnknown(err):
		return credential.Errorf(credential.Denied, "the bastion is not in known_hosts; its host key is %s", shown).
			WithHint("confirm this fingerprint, and then set --ssh-host-key to it or connect once with ssh")
	case knownhosts.IsHostKeyChanged(err):
		return credential.Errorf(credential.Denied,
			"the bastion's host key %s differs from the key in known_hosts", shown).
			WithHint("if the bastion was replaced, confirm this fingerprint, " +
				"and then set --ssh-host-key to it or update known_hosts")
	}
	return credential.Errorf(credential.Denied, "known_hosts does not allow the bastion's host key %s: %s", shown,
		redact.Excerpt(err.Error())).WithHint("ask the bastion's administrator for its current host key")
}

func loadKnownHosts() (*knownhosts.HostKeyDB, error) {
	paths := []string{"/etc/ssh/ssh_known_hosts"}
	if runtime.GOOS == "windows" {
		paths[0] = filepath.Join(os.Getenv("ProgramData"), "ssh", "ssh_known_hosts")
	}
	if own, err := host.ExpandPath("~/.ssh/known_hosts"); err == nil {
		paths = append(paths, own)
	}
	var entries []byte
	for _, path := range paths {
		text, err := host.ReadText(path, largestKnownHosts)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		// ssh skips a line that it cannot read. The library would refuse the whole file.
		for line := range bytes.Lines(text) {
			if isKnownHostsEntry(line) {
				entries = append(append(entries, bytes.TrimSpace(line)...), '\n')
			}
		}
	}
	// The library reads only files.
	file, err := os.CreateTemp("", "kubetoken-known-hosts-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(entries)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	return knownhosts.NewDB(file.Name())
}

func isKnownHostsEntry(line []byte) bool {
	// ParseKnownHosts checks neither the marker nor the names.
	marker, names, _, _, _, err := ssh.ParseKnownHosts(line)
	return err == nil && (marker == "" || marker == "cert-authority" || marker == "revoked") &&
		!slices.ContainsFunc(names, func(name string) bool {
			const hashedLength = 60
			_, _, err := net.SplitHostPort(name)
			return strings.HasPrefix(name, "|") && len(name) != hashedLength ||
				strings.HasPrefix(name, "[") && err != nil
		})
}
