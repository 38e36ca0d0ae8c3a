package failure

import "github.com/kubetoken/kubetoken/pkg/credential"

// BrokerDown is the one exit code that no source returns, so pkg/credential has no name for it.
const BrokerDown credential.Kind = 17

// Meaning explains an exit code.
func Meaning(code int) string {
	switch credential.Kind(code) {
	case credential.Usage:
		return "invalid flags or variables"
	case credential.NoCredentials:
		return "no usable credentials found"
	case credential.LoginRequired:
		return "an interactive login is needed"
	case credential.Denied:
		return "access was denied for this identity"
	case credential.NotFound:
		return "the cluster or Secret does not exist"
	case credential.NotReady:
		return "the cluster is not ready, or is stopped or hibernated"
	case credential.Unavailable:
		return "network error, throttling or timeout"
	case credential.Malformed:
		return "a file or Secret is malformed, unsafe or too large"
	case BrokerDown:
		return "the broker cannot start"
	default:
		return "unexpected error"
	}
}
