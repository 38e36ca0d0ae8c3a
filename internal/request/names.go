package request

import (
	"cmp"
	"strings"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Names says what a front end's user types in place of an option. Messages write an option as its flag, so a key is
// a flag such as "--role-arn", and its value is a name such as "eks.role_arn".
type Names map[string]string

// Error returns err with the options in its message and hint renamed. Its chain stays as it is.
func (n Names) Error(err error) error {
	if err == nil || len(n) == 0 {
		return err
	}
	return &credential.Error{
		Kind: credential.KindOf(err), Err: renamedError{err, n.Text(err.Error())}, Hint: n.Text(credential.HintOf(err)),
	}
}

// Text renames the options in text. Text between backticks is a whole command, and stays as it is.
func (n Names) Text(text string) string {
	var out strings.Builder
	inCommand := false
	for text != "" {
		end := strings.IndexAny(text, " \t\n,.;:=()`")
		if end < 0 {
			end = len(text)
		}
		word := text[:max(end, 1)]
		text, inCommand = text[len(word):], inCommand != (word == "`")
		if !inCommand {
			word = cmp.Or(n[word], word)
		}
		out.WriteString(word)
	}
	return out.String()
}

type renamedError struct {
	cause   error
	message string
}

func (e renamedError) Error() string { return e.message }

func (e renamedError) Unwrap() error { return e.cause }
