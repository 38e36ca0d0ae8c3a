package request

import (
	"fmt"
	"slices"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/tunnel"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// normalize returns a checked copy of values. An empty value means "not given", as it does in Terraform.
func normalize(options []source.Option, values source.Values) (source.Values, error) {
	for name := range values {
		if !slices.ContainsFunc(options, func(option source.Option) bool { return option.Name == name }) {
			return nil, source.About(name,
				credential.Errorf(credential.Usage, "this version of kubetoken has no option --%s", name))
		}
	}
	checked := source.Values{}
	for _, option := range options {
		for _, text := range values[option.Name] {
			if text == "" {
				continue
			}
			if err := CheckValue(option, text); err != nil {
				return nil, err
			}
			value, err := option.Normalize(text)
			if err != nil {
				return nil, err
			}
			checked[option.Name] = append(checked[option.Name], value)
		}
	}
	return checked, nil
}

// CheckValue refuses a value that cannot be meant for this option, such as a pasted file, before a message quotes it
// or a request sends it. From here on, a secret or anything that looks like one is redacted.
func CheckValue(option source.Option, value string) error {
	if option.Has(source.Secret) || redact.Content(value) != "" {
		redact.Add(value)
	}
	var err error
	switch kind, other := redact.Document(value), redact.JoinedFlag(value); {
	case option.Has(source.Secret):
	case option.Name == "cluster-proxy" && tunnel.Scheme(value) == tunnel.Command:
		// A command line has flags of its own, and may have line breaks.
	case option.Has(source.Path):
		if err = host.CheckPath(value); err != nil {
			err = fmt.Errorf("--%s: %w", option.Name, err)
		}
	case kind != "":
		err = credential.Errorf(credential.Usage, "--%s is content (%s), not a name or a path", option.Name, kind)
	case other != "":
		err = credential.Errorf(credential.Usage, "the value of --%s holds the flag %s", option.Name, other).
			WithHint("give --%s a value, and split the argument: each flag and value is an item of its own",
				option.Name)
	}
	return source.About(option.Name, err)
}
