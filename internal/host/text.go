package host

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// ReadText returns the file's text after CleanText. A file over limit bytes is Malformed. Errors from the OS are
// returned unchanged, unless CheckPath refuses the path.
func ReadText(path string, limit int64) ([]byte, error) {
	data, err := ReadFile(path, limit)
	return CleanText(data), err
}

// ReadFile is ReadText for files whose bytes must be kept as they are.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, cmp.Or(CheckPath(path), err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, credential.Errorf(credential.Malformed, "%s is larger than the limit of %d KiB", path, limit>>10)
	}
	return data, nil
}

// CleanText returns data as UTF-8, with no byte order mark and with LF line ends. It also reads UTF-16 with a byte
// order mark, which is what > writes in Windows PowerShell.
func CleanText(data []byte) []byte {
	// The decoders replace what they cannot read, and so never fail.
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

// ReadSecret is ReadFile for a key, a token or a certificate, of at most 1 MiB. what names the file in errors.
// They do not add the path, because people put the content there by mistake.
func ReadSecret(what, path string) ([]byte, error) {
	data, err := ReadFile(path, 1<<20)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, credential.Errorf(credential.NoCredentials, "cannot read %s: %w", what, failure.Err).
			WithHint("check the path and the permissions; a relative path starts at the folder where the client runs")
	}
	return data, err
}
