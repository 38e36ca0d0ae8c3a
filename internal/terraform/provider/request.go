package provider

import (
	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/mint"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/terraform/block"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// bind sets the source's options.
func (in inputs) bind() (call *mint.Call, err error) {
	definition, ok := in.definition()
	if !ok {
		return nil, credential.Errorf(credential.Usage, "this provider has no source %q", in.Source)
	}
	call = mint.New(definition, mint.DefaultTimeout)
	call.Own.VisitAll(func(flag *pflag.Flag) {
		for _, text := range in.Options[block.Attribute(flag.Name)] {
			if err == nil {
				err = setFlag(call.Own, flag.Name, text)
			}
		}
	})
	return call, err
}

func setFlag(flags *pflag.FlagSet, name, text string) error {
	flag := flags.Lookup(name)
	if err := mint.CheckValue(flag, text); err != nil {
		return source.About(name, err)
	}
	if flags.Set(name, text) != nil {
		return source.About(name, credential.Errorf(credential.Usage, "--%s must be %s", name, mint.Takes(flag)))
	}
	return nil
}

func (in inputs) label() string {
	call, err := in.bind()
	if err != nil {
		return ""
	}
	return call.Label()
}

func (in inputs) words(call *mint.Call) words {
	switch {
	case call == nil:
		return nil
	case in.isInline():
		return attributeWords(call, "")
	}
	return attributeWords(call, block.Attribute(in.Source)+".")
}

// check reports the errors that do not depend on the environment, which only the alias's worker has.
func (o object) check(in inputs) {
	if in.Source == "" {
		return
	}
	call, err := in.bind()
	if err == nil && in.isInline() && len(in.unknown) == 0 {
		err = call.Validate()
	}
	if err != nil {
		o.optionsAt(in).refuse(block.Attribute(source.FieldOf(err)), in.words(call).reword(err))
	}
}
