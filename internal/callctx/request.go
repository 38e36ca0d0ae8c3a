package callctx

import "context"

type requestKey struct{}

// WithRequest describes the parts of a request to an issuer that the cache key does not cover. Concurrent callers share
// a failure only if their descriptions are equal. Callers of the cache's Update share one only if they give a
// description.
func WithRequest(ctx context.Context, request string) context.Context {
	return context.WithValue(ctx, requestKey{}, request)
}

// RequestOf returns what WithRequest was given, or "".
func RequestOf(ctx context.Context) string {
	request, _ := ctx.Value(requestKey{}).(string)
	return request
}
