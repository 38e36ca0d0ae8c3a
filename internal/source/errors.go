package source

import (
	"errors"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/pkg/credential"
)

type fieldError struct {
	error
	field string
}

func (e fieldError) Unwrap() error { return e.error }

// About marks err as being about one option, such as "role-arn". It returns nil for nil.
func About(option string, err error) error {
	if err == nil {
		return nil
	}
	return fieldError{err, option}
}

// FieldOf returns the option that err is about, or "".
func FieldOf(err error) string {
	found, _ := errors.AsType[fieldError](err)
	return found.field
}

// BadOption is a usage error about one option, such as "role-arn". The hint may be empty.
func BadOption(option, message, hint string) error {
	return About(option, credential.Errorf(credential.Usage, "%s", message).WithHint("%s", hint))
}

// CheckChoice refuses a value that is neither empty nor one of the choices.
func CheckChoice(option, value string, choices []string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	if len(choices) == 2 {
		return BadOption(option, "--"+option+" must be "+choices[0]+" or "+choices[1], "")
	}
	return BadOption(option, "--"+option+" must be one of "+strings.Join(choices, ", "), "")
}

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks an error that a retry cannot fix, whatever its kind. For example, a cluster whose creation failed is not
// ready, and never will be.
func Final(err error) error { return finalError{err} }

// IsFinal reports whether Final marked an error in err's chain.
func IsFinal(err error) bool {
	_, ok := errors.AsType[finalError](err)
	return ok
}
