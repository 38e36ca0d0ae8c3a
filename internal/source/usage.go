package source

import "github.com/kubetoken/kubetoken/pkg/credential"

// BadOption is a usage error about one option, such as "role-arn". The hint may be empty.
func BadOption(option, message, hint string) error {
	return About(option, credential.Errorf(credential.Usage, "%s", message).WithHint("%s", hint))
}
