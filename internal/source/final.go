package source

import "errors"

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
