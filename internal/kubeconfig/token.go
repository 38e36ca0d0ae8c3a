package kubeconfig

import (
	"encoding/base64"
	"net/url"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kubetoken/kubetoken/internal/source"
)

// TokenExpiry returns the expiry that a JWT or an EKS token states, unverified. It is zero for any other token.
func TokenExpiry(token string) time.Time {
	const (
		// STS accepts a signature for this long, whatever X-Amz-Expires says.
		eksLife = 15 * time.Minute
		// RFC 3339 cannot write a later time.
		endOf9999 = 253402300799
	)
	if signed, err := time.Parse("20060102T150405Z", EKSParameter(token, "X-Amz-Date")); err == nil {
		return signed.Add(eksLife)
	}
	claims := jwt.MapClaims{}
	if !source.ReadClaims(token, claims) {
		return time.Time{}
	}
	if expiry, _ := claims["exp"].(float64); expiry > 0 && expiry <= endOf9999 {
		return time.Unix(int64(expiry), 0).UTC()
	}
	return time.Time{}
}

// EKSParameter returns a parameter of the signed request that an EKS token is. It is "" for any other token.
func EKSParameter(token, name string) string {
	encoded, ok := strings.CutPrefix(token, "k8s-aws-v1.")
	if !ok {
		return ""
	}
	presigned, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	request, err := url.Parse(string(presigned))
	if err != nil {
		return ""
	}
	return request.Query().Get(name)
}
