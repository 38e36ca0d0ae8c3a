package edit

import (
	"bytes"

	textencoding "golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// encoding is how a file's text was saved.
type encoding struct{ textencoding.Encoding }

// decode keeps line ends as they are, unlike host.CleanText.
func decode(data []byte) (string, encoding, error) {
	for _, marked := range []encoding{
		{unicode.UTF8BOM},
		{unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)},
		{unicode.UTF16(unicode.BigEndian, unicode.UseBOM)},
	} {
		// The encoding of one letter starts with the mark.
		if letter := marked.encode("a"); !bytes.HasPrefix(data, letter[:2]) {
			continue
		}
		text, err := marked.NewDecoder().Bytes(data)
		if err != nil || !bytes.Equal(marked.encode(string(text)), data) {
			return "", marked, credential.Errorf(credential.Malformed,
				"it starts with a byte order mark, but is not valid UTF-8 or UTF-16")
		}
		return string(text), marked, nil
	}
	return string(data), encoding{textencoding.Nop}, nil
}

func (e encoding) encode(text string) []byte {
	// Unicode's encodings can write any text.
	data, _ := e.NewEncoder().Bytes([]byte(text))
	return data
}
