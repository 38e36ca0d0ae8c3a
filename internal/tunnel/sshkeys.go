package tunnel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"runtime"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const largestKey = 64 << 10

// signers returns the given key, or else all of the agent's keys. A given key is never joined by others.
// Keys of the agent work until release is called.
func signers(ctx context.Context, options Options) (_ []ssh.Signer, release func(), _ error) {
	var wanted ssh.PublicKey
	if options.SSHKey != "" || options.SSHKeyFile != "" {
		key, inAgent, err := loadKey(options)
		if inAgent == nil {
			return []ssh.Signer{key}, func() {}, err
		}
		wanted = inAgent
	}
	missing := func(cause string) error {
		if wanted != nil {
			return credential.Errorf(credential.NoCredentials, "--ssh-key has a passphrase, and %s", cause).
				WithHint("add the key to ssh-agent with ssh-add, or use a key without a passphrase")
		}
		return credential.Errorf(credential.NoCredentials, "no SSH key was given, and %s", cause).
			WithHint("set --ssh-key, or add a key to ssh-agent with ssh-add")
	}
	socket, err := dialAgent(ctx)
	if err != nil {
		return nil, nil, missing("ssh-agent is not available (" + err.Error() + ")")
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	release = func() {
		stop()
		_ = socket.Close()
	}
	// Without Close the client alternates writes and reads, as a named pipe requires.
	held, err := agent.NewClient(struct{ io.ReadWriter }{socket}).Signers()
	var keys []ssh.Signer
	for _, key := range held {
		if wanted == nil || bytes.Equal(plainKey(key.PublicKey()).Marshal(), wanted.Marshal()) {
			keys = append(keys, key)
		}
	}
	if len(keys) > 0 {
		return keys, release, nil
	}
	release()
	if err != nil {
		return nil, nil, missing("ssh-agent did not list its keys (" + err.Error() + ")")
	}
	return nil, nil, missing("ssh-agent has no key to use instead")
}

// loadKey returns the key or, if it has a passphrase, the public half by which to find it in the agent.
func loadKey(options Options) (key ssh.Signer, inAgent ssh.PublicKey, err error) {
	text := []byte(options.SSHKey)
	if options.SSHKeyFile != "" {
		path, err := host.ExpandPath(options.SSHKeyFile)
		if err == nil {
			text, err = host.ReadFile(path, largestKey)
		}
		if err != nil {
			return nil, nil, credential.Errorf(credential.NoCredentials, "reading --ssh-key: %w", err)
		}
	}
	redact.Add(string(text))
	// A key in a heredoc or in YAML is often indented.
	var clean []byte
	for line := range bytes.Lines(host.CleanText(text)) {
		clean = append(clean, bytes.TrimLeft(line, " \t")...)
	}
	if key, err = ssh.ParsePrivateKey(clean); err == nil {
		return key, nil, nil
	}
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		if locked.PublicKey != nil {
			return nil, locked.PublicKey, nil
		}
		return nil, nil, credential.Errorf(credential.NoCredentials, "--ssh-key has a passphrase").
			WithHint("add the key to ssh-agent with ssh-add, and leave --ssh-key out")
	}
	if _, _, _, _, err := ssh.ParseAuthorizedKey(clean); err == nil {
		return nil, nil, credential.Errorf(credential.Malformed, "--ssh-key is a public key").
			WithHint("use the private key, which is usually in the file without .pub")
	}
	return nil, nil, credential.Errorf(credential.Malformed,
		"--ssh-key does not hold a private key in the OpenSSH or PEM format").
		WithHint("it must be the whole key's text, with its line breaks; a key on a hardware token works through ssh-agent")
}

// plainKey returns the key that a certificate is for, or key itself.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	parsed, _ := ssh.ParsePublicKey(key.Marshal())
	if certificate, ok := parsed.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

func dialAgent(ctx context.Context) (io.ReadWriteCloser, error) {
	if runtime.GOOS == "windows" {
		return os.OpenFile(`\\.\pipe\openssh-ssh-agent`, os.O_RDWR, 0)
	}
	path := os.Getenv("SSH_AUTH_SOCK")
	if path == "" {
		return nil, errors.New("SSH_AUTH_SOCK is not set")
	}
	return web.Dial(ctx, "unix", path)
}
