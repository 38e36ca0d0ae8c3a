package aws

import (
	"errors"
	"net/http"
)

// Authenticate returns who signed a request for the service, for a test that serves more of AWS's API itself.
func (c *Cloud) Authenticate(r *http.Request, body []byte, service string) (Identity, error) {
	defer c.lock()()
	p, failed := c.authenticate(r, body, service)
	if failed != nil {
		return Identity{}, errors.New(failed.code)
	}
	return p.Identity, nil
}
