// Package cmdline is the form that a request takes on a command line. It declares flags for options, and reads and
// writes the arguments of a kubeconfig entry that runs kubetoken.
package cmdline

import (
	"io"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// traitsKey marks the flags that stand for options, and holds their traits.
const traitsKey = "kubetoken-traits"

// Declare adds a flag for each option.
func Declare(flags *pflag.FlagSet, options []source.Option) {
	for _, o := range options {
		switch o.Type {
		case source.String:
			flags.StringP(o.Name, o.Short, o.Default, o.Usage)
		case source.Bool:
			flags.BoolP(o.Name, o.Short, false, o.Usage)
		case source.Duration:
			value, _ := time.ParseDuration(o.Default)
			flags.DurationP(o.Name, o.Short, value, o.Usage)
		case source.List:
			flags.StringArrayP(o.Name, o.Short, nil, o.Usage)
		case source.CommaList:
			flags.StringSliceP(o.Name, o.Short, nil, o.Usage)
		default:
			flags.VarP(Choice(new(string), o.Type), o.Name, o.Short, o.Usage)
		}
		flag, traits := flags.Lookup(o.Name), []string{}
		for _, trait := range o.Traits {
			traits = append(traits, string(trait))
		}
		flag.Hidden, flag.Annotations = o.Has(source.Hidden), map[string][]string{traitsKey: traits}
	}
}

// OptionOf describes any flag as an option.
func OptionOf(flag *pflag.Flag) source.Option {
	option := source.Option{Name: flag.Name, Type: source.Type(flag.Value.Type())}
	for _, trait := range flag.Annotations[traitsKey] {
		option.Traits = append(option.Traits, source.Trait(trait))
	}
	return option
}

// Values returns what the user typed for the flags that Declare added.
func Values(flags *pflag.FlagSet) source.Values {
	values := source.Values{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed || flag.Annotations[traitsKey] == nil {
			return
		}
		values[flag.Name] = []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values[flag.Name] = list.GetSlice()
		}
	})
	return values
}

// Parse reads an exec plugin's arguments: a source's name, then its own flags and the shared ones.
func Parse(args []string, env host.Environment) (request.Request, error) {
	if len(args) == 0 {
		return request.Request{}, credential.Errorf(credential.Usage, "the arguments name no source")
	}
	definition, ok := source.Lookup(args[0])
	if !ok {
		return request.Request{}, credential.Errorf(credential.Usage, "this version of kubetoken has no such source")
	}
	flags := pflag.NewFlagSet(definition.Name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	Declare(flags, slices.Concat(definition.Options(), request.SharedOptions()))
	// The library's error would quote the value.
	if flags.Parse(args[1:]) != nil || flags.NArg() > 0 {
		return request.Request{}, credential.Errorf(credential.Usage,
			"in this version of kubetoken, %s does not take these flags", definition.Name)
	}
	return request.New(definition, Values(flags), env)
}

// Arguments returns the source's name, its own options that were given, and those of the named shared ones that were.
func Arguments(r request.Request, shared ...string) []string {
	return slices.Concat([]string{r.Definition.Name}, Flags(r, r.Options()), SharedFlags(r, shared...))
}

// SharedFlags is Flags for the named shared options, in that order.
func SharedFlags(r request.Request, names ...string) (args []string) {
	for _, name := range names {
		args = append(args, Flags(r, request.SharedOptions(name))...)
	}
	return args
}

// Flags returns the arguments that give these options the values that they have in r.
func Flags(r request.Request, options []source.Option) (args []string) {
	for _, option := range options {
		for _, value := range r.Given(option.Name) {
			switch flag := "--" + option.Name; {
			case option.Type != source.Bool:
				args = append(args, flag, value)
			case value == "true":
				args = append(args, flag)
			default:
				args = append(args, flag+"="+value)
			}
		}
	}
	return args
}

// Choice returns a flag value that takes one of a fixed set of values. The first is the default.
func Choice(field *string, choices source.Type) pflag.Value {
	*field = choices.Choices()[0]
	return choice{field, choices}
}

type choice struct {
	field   *string
	choices source.Type
}

func (c choice) String() string { return *c.field }

func (c choice) Type() string { return string(c.choices) }

func (c choice) Set(text string) (err error) {
	*c.field, err = source.Option{Type: c.choices}.Normalize(text)
	return err
}
