package aws

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// plainCopy returns a path from which the SDK reads the file as plain UTF-8. The SDK takes only paths. It silently
// skips a section that follows a byte order mark, and another identity could then sign.
// A pipe is passed on unread, as in AWS_CONFIG_FILE=<(command).
func plainCopy(path string) (readable string, release func(), err error) {
	var saved []byte
	null, _ := os.Stat(os.DevNull)
	switch info, statErr := os.Stat(path); {
	case statErr != nil:
		// The SDK skips a file that it cannot read.
	case info.Mode()&os.ModeDevice != 0 && !os.SameFile(info, null):
		return "", nil, credential.Errorf(credential.Malformed, "%s is a device, not a file", path)
	case info.Mode().IsRegular():
		if saved, err = host.ReadFile(path, maxConfigSize); credential.KindOf(err) == credential.Malformed {
			return "", nil, err
		}
	}
	text := host.CleanText(saved)
	// The SDK reads CRLF correctly.
	if bytes.Equal(text, bytes.ReplaceAll(saved, []byte("\r\n"), []byte("\n"))) {
		return path, func() {}, nil
	}
	if readable, release = throughPipe(text); release != nil {
		return readable, release, nil
	}
	if readable, release, err = throughFile(text); err != nil {
		return "", nil, credential.Errorf(credential.Malformed, "%s has a byte order mark or CR line ends, which the "+
			"AWS SDK for Go misreads, and no copy can be made for it: %w", path, err).WithHint("save it as plain UTF-8")
	}
	return readable, release, nil
}

// throughPipe keeps keys off the disk. release is nil where a pipe has no path, as on Windows.
func throughPipe(text []byte) (path string, release func()) {
	r, w, err := os.Pipe()
	if err != nil {
		return "", nil
	}
	go func() {
		_, _ = w.Write(text)
		_ = w.Close()
	}()
	path = "/dev/fd/" + strconv.Itoa(int(r.Fd()))
	if info, err := os.Stat(path); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		_ = r.Close()
		return "", nil
	}
	return path, func() { _ = r.Close() }
}

func throughFile(text []byte) (path string, release func(), err error) {
	path = filepath.Join(os.TempDir(), "kubetoken-aws-"+rand.Text())
	return path, func() { _ = os.Remove(path) }, host.WritePrivate(path, text)
}
