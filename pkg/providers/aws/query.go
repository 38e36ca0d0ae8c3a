package aws

import (
	"cmp"
	"context"
	"encoding/xml"
	"net/http"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// The SHA-256 of a request with no body.
const emptyBodyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// query sends a signed GET to EC2 or IAM, and decodes the XML response into T, which must name its root element.
// kubetoken makes one call to each of these services, which is too little to link their large SDK clients.
func query[T any](ctx context.Context, s *session, c connection, caller keys, region, address string) (T, error) {
	return send(ctx, s, c, func() (body T, _ error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return body, err
		}
		err = v4.NewSigner().SignHTTP(ctx, caller.sdk(), req, emptyBodyHash, c.id, region, time.Now())
		if err != nil {
			return body, err
		}
		resp, err := c.RoundTrip(req)
		if err != nil {
			return body, err
		}
		defer resp.Body.Close()
		answer := c.Last.Answer
		if answer.Status == http.StatusOK && xml.Unmarshal(answer.Body, &body) == nil {
			return body, nil
		}
		type detail struct{ Code, Message string }
		var failure struct {
			IAM detail `xml:"Error"`
			EC2 detail `xml:"Errors>Error"`
		}
		_ = xml.Unmarshal(answer.Body, &failure)
		found := cmp.Or(failure.IAM, failure.EC2)
		return body, &apiError{service: c.service, status: answer.Status, code: found.Code, message: found.Message}
	})
}
