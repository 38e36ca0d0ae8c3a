package compat

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const (
	secretFlags = "client-secret client-certificate-password password"

	// These steer the logging of programs built on Kubernetes' libraries.
	klogValued   = "v vmodule log_backtrace_at log_dir log_file log_file_max_size stderrthreshold"
	klogSwitches = "logtostderr alsologtostderr add_dir_header one_output skip_headers skip_log_headers"
)

// syntax is a peer's flags. pflag cannot be used here: it does not accept abbreviated flags, it stops at the first
// error before the subcommand is known, and its errors quote values.
type syntax struct {
	// valued and switches are space-separated long names of the flags with and without a value.
	valued, switches string
	short            map[byte]string
	// refused gives the reason for each flag that kubetoken cannot honour.
	refused map[string]string
	// resolve turns a name as typed into the names that it may stand for. It may be nil.
	resolve func(typed string) []string
}

// values holds the last value given for each flag; a switch that is on has "true".
type values map[string]string

func (v values) on(name string) bool { return v[name] != "" }

// parse returns the words and the flags. The error names a refused flag if there is one, and otherwise the first
// invalid argument.
func (s syntax) parse(args []string) (words []string, flags values, fault error) {
	flags = values{}
	for i := 0; i < len(args); i++ {
		if len(args[i]) < 2 || args[i][0] != '-' {
			if args[i] != "" {
				words = append(words, args[i])
			}
			continue
		}
		name, value, hasValue, err := s.split(args[i])
		// An argument that starts with "--" is the next flag, unless this flag takes a secret, which could start that
		// way.
		hasNext := i+1 < len(args) && (!strings.HasPrefix(args[i+1], "--") || listed(secretFlags, name))
		switch {
		case listed(s.switches, name):
			on, parseErr := strconv.ParseBool(cmp.Or(value, "true"))
			if parseErr != nil {
				err = usagef("--%s takes true or false", name)
			}
			if value = ""; on {
				value = "true"
			}
		case !hasValue && hasNext:
			i++
			value = args[i]
		case !hasValue && err == nil:
			err = usagef("--%s needs a value", name)
		}
		flags[name] = value
		fault = cmp.Or(fault, err)
	}
	for _, name := range strings.Fields(s.switches + " " + s.valued) {
		if reason, ok := s.refused[name]; ok && flags.on(name) {
			return words, flags, unsupported("--"+name, reason)
		}
	}
	return words, flags, fault
}

func (s syntax) split(arg string) (name, value string, hasValue bool, err error) {
	long, isLong := strings.CutPrefix(arg, "--")
	if !isLong {
		if name = s.short[arg[1]]; name == "" {
			err = unknownFlag(arg[:2])
		}
		return name, strings.TrimPrefix(arg[2:], "="), len(arg) > 2, err
	}
	name, value, hasValue = strings.Cut(long, "=")
	matches := []string{name}
	if s.resolve != nil && !s.has(name) {
		matches = s.resolve(name)
	}
	matches = slices.DeleteFunc(matches, func(match string) bool { return !s.has(match) })
	switch {
	case len(matches) > 1:
		err = usagef("--%s is ambiguous: it could be --%s", name, strings.Join(matches, " or --"))
	case len(matches) == 0:
		err = unknownFlag("--" + name)
	default:
		name = matches[0]
	}
	return name, value, hasValue, err
}

func (s syntax) has(name string) bool { return listed(s.valued, name) || listed(s.switches, name) }

func eitherSeparator(typed string) []string {
	return []string{strings.ReplaceAll(typed, "_", "-"), strings.ReplaceAll(typed, "-", "_")}
}

func listed(names, name string) bool { return slices.Contains(strings.Fields(names), name) }

func unknownFlag(typed string) error {
	name := strings.Fields(typed)[0]
	if name != typed && redact.IsFlagName(name) {
		return usagef("%q and what follows it are one argument; split it, and make each an item of its own", name)
	}
	what := "an argument starts with a dash but is not a flag"
	if redact.IsFlagName(typed) {
		what = "unknown flag " + strconv.Quote(typed)
	}
	return usagef("%s", what).
		WithHint("kubetoken's own flags go with its own arguments (see `kubetoken --help`); with another plugin's, " +
			"use variables such as KUBETOKEN_DEBUG")
}

func unsupported(what, reason string) error {
	return usagef("%s is not supported: %s", what, reason)
}

func usagef(format string, args ...any) *credential.Error {
	return credential.Errorf(credential.Usage, format, args...)
}
