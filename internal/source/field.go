package source

import "errors"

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
