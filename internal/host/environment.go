package host

import (
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
)

// Environment is an immutable set of environment variables. The zero value is empty.
type Environment struct{ variables []string }

// ProcessEnvironment returns the variables of this process.
func ProcessEnvironment() Environment { return Environment{os.Environ()} }

// Get returns a variable's value, or "".
func (e Environment) Get(name string) string {
	for _, variable := range e.variables {
		if own, value, _ := strings.Cut(variable, "="); foldName(own) == foldName(name) {
			return value
		}
	}
	return ""
}

// With returns a copy in which the variables, given as NAME=VALUE, are set.
func (e Environment) With(variables ...string) Environment {
	position, all := map[string]int{}, []string{}
	for _, variable := range slices.Concat(e.variables, variables) {
		// Windows has variables whose name starts with "=".
		name := foldName(variable[:strings.Index(variable[min(1, len(variable)):], "=")+1])
		if i, found := position[name]; found {
			all[i] = variable
		} else {
			position[name], all = len(all), append(all, variable)
		}
	}
	return Environment{all}
}

// Without returns a copy that lacks the named variables. A name may end in * to stand for all with that prefix.
func (e Environment) Without(names ...string) Environment {
	return Environment{slices.DeleteFunc(e.List(), func(variable string) bool {
		own, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(names, func(name string) bool {
			matches, _ := path.Match(name, foldName(own))
			return matches
		})
	})}
}

// List returns the variables as NAME=VALUE. It is never nil, which exec.Cmd would take for "inherit".
func (e Environment) List() []string { return append([]string{}, e.variables...) }

// StartingWith returns, sorted, each NAME=VALUE that starts with one of the upper-case prefixes, in any letter case.
func (e Environment) StartingWith(prefixes []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(e.variables)), func(variable string) bool {
		upper := strings.ToUpper(variable)
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(upper, prefix) })
	})
}

// Equal ignores the order of the variables.
func (e Environment) Equal(other Environment) bool {
	return slices.Equal(e.variables, other.variables) ||
		slices.Equal(slices.Sorted(slices.Values(e.variables)), slices.Sorted(slices.Values(other.variables)))
}

func foldName(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}
