package tunnel

import (
	"bytes"
	"cmp"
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

// signers returns only the given key, or all of ssh-agent's keys if no key was given.
// The agent's keys work until release is called.
func signers(ctx context.Context, options Options) (_ []ssh.Signer, release func(), _ error) {
	if options.SSHKey != "" || options.SSHKeyFile != "" {
		key, err := loadKey(options)
		return []ssh.Signer{key}, func() {}, err
	}
	missing := func(cause error) error {
		return credential.Errorf(credential.NoCredentials, "no SSH key was given, and ssh-agent gave none: %w", cause).
			WithHint("set --ssh-key, or add a key to ssh-agent with ssh-add")
	}
	socket, err := dialAgent(ctx)
	if err != nil {
		return nil, nil, missing(err)
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	release = func() {
		stop()
		_ = socket.Close()
	}
	// Without Close the client alternates writes and reads, as a named pipe requires.
	keys, err := agent.NewClient(struct{ io.ReadWriter }{socket}).Signers()
	if len(keys) == 0 {
		release()
		return nil, nil, missing(cmp.Or(err, errors.New("it has no key")))
	}
	return keys, release, nil
}

func loadKey(options Options) (ssh.Signer, error) {
	text := []byte(options.SSHKey)
	if options.SSHKeyFile != "" {
		path, err := host.ExpandPath(options.SSHKeyFile)
		if err == nil {
			text, err = host.ReadFile(path, largestKey)
		}
		if err != nil {
			return nil, credential.Errorf(credential.NoCredentials, "reading --ssh-key: %w", err)
		}
	}
	redact.Add(string(text))
	// A key in a heredoc or in YAML is often indented.
	var clean []byte
	for line := range bytes.Lines(host.CleanText(text)) {
		clean = append(clean, bytes.TrimLeft(line, " \t")...)
	}
	key, err := ssh.ParsePrivateKey(clean)
	if err == nil {
		return key, nil
	}
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, credential.Errorf(credential.NoCredentials, "--ssh-key has a passphrase").
			WithHint("add the key to ssh-agent with ssh-add, and leave --ssh-key out")
	}
	if _, _, _, _, err := ssh.ParseAuthorizedKey(clean); err == nil {
		return nil, credential.Errorf(credential.Malformed, "--ssh-key is a public key").
			WithHint("use the private key, which is usually in the file without .pub")
	}
	return nil, credential.Errorf(credential.Malformed,
		"--ssh-key does not hold a private key in the OpenSSH or PEM format").
		WithHint("it must be the whole key, with its line breaks; use ssh-agent for a key on a hardware token")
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
