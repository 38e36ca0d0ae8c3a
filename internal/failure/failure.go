// Package failure carries errors out of a process: to another process, to the failure log, and as an exit code.
package failure

import (
	"errors"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// JSON is an error in a form that can be encoded.
type JSON struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	// Final is source.IsFinal, and Field is source.FieldOf.
	Final bool   `json:"final,omitempty"`
	Field string `json:"field,omitempty"`
}

// Encode redacts err here, where its secrets are known. It returns nil for nil.
func Encode(err error) *JSON {
	if err == nil {
		return nil
	}
	return &JSON{
		Code: int(credential.KindOf(err)), Message: redact.String(err.Error()),
		Hint: redact.String(credential.HintOf(err)), Final: source.IsFinal(err), Field: source.FieldOf(err),
	}
}

// Err undoes Encode.
func (f *JSON) Err() error {
	if f == nil {
		return nil
	}
	err := source.About(f.Field,
		&credential.Error{Kind: credential.Kind(f.Code), Err: errors.New(f.Message), Hint: f.Hint})
	if f.Final {
		return source.Final(err)
	}
	return err
}
