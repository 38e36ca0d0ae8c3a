package source

import (
	"time"

	"github.com/spf13/pflag"
)

// Mark gives the named flags a trait.
func Mark(flags *pflag.FlagSet, trait Trait, names ...string) {
	for _, name := range names {
		_ = flags.SetAnnotation(name, string(trait), nil)
	}
}

// Has reports whether Mark gave flag the trait.
func Has(flag *pflag.Flag, trait Trait) bool {
	_, ok := flag.Annotations[string(trait)]
	return ok
}

type assigning struct {
	pflag.Value
	option Option
}

func (a assigning) Set(text string) error {
	value, err := a.option.Normalize(text)
	if err == nil {
		a.option.assign(value)
		err = a.Value.Set(value)
	}
	return err
}

type assigningList struct {
	assigning
	pflag.SliceValue
}

// bindFlags serves the callers that still take a source's options as flags.
func (d Definition) bindFlags(flags *pflag.FlagSet) Binding {
	var set OptionSet
	binding := d.Declare(&set)
	for _, o := range set.All() {
		switch {
		case o.Has(Listing):
			continue
		case o.Type == Bool:
			flags.BoolP(o.Name, o.Short, false, o.Usage)
		case o.Type == Duration:
			value, _ := time.ParseDuration(o.Default)
			flags.DurationP(o.Name, o.Short, value, o.Usage)
		case o.Type == List:
			flags.StringArrayP(o.Name, o.Short, nil, o.Usage)
		default:
			flags.StringP(o.Name, o.Short, o.Default, o.Usage)
		}
		flag := flags.Lookup(o.Name)
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			flag.Value = assigningList{assigning{flag.Value, o}, list}
		} else {
			flag.Value = assigning{flag.Value, o}
		}
		flag.Hidden = o.Has(Hidden)
		for _, trait := range o.Traits {
			Mark(flags, trait, o.Name)
		}
	}
	return binding
}
