package azure

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/internal/web"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// optionOf returns the option that gave a setting, or "" for a variable.
func optionOf(s source.Setting) string {
	if option, isFlag := strings.CutPrefix(s.Name, "--"); isFlag {
		return option
	}
	return ""
}

// toggle reads a true/false variable that may be unset.
func toggle(name string) (on, off bool, err error) {
	s := source.Variable(name)
	if !s.Given() {
		return false, false, nil
	}
	on, err = strconv.ParseBool(strings.ToLower(s.Value))
	if err != nil {
		return false, false, credential.Errorf(credential.Usage, "%s must be true or false", name)
	}
	return on, !on, nil
}

// valueOrFile is a value that is given directly, in a file, or in both with the same value.
type valueOrFile struct{ direct, file source.Setting }

func (v valueOrFile) Given() bool  { return v.direct.Given() || v.file.Given() }
func (v valueOrFile) name() string { return cmp.Or(v.direct.Name, v.file.Name) }

func (v valueOrFile) read() (source.Setting, error) {
	if value := v.direct.Value; strings.HasPrefix(value, "$(") && strings.HasSuffix(value, ")") {
		return source.Setting{}, credential.Errorf(credential.NoCredentials, "%s holds an unexpanded $(...) macro",
			v.direct.Name).
			WithHint("Azure Pipelines leaves one in place when its variable is not defined")
	}
	if !v.file.Given() {
		return v.direct, nil
	}
	data, err := host.ReadSecret("the file that "+v.file.Name+" names", v.file.Value)
	if err != nil {
		return source.Setting{}, err
	}
	value := strings.TrimSpace(string(host.CleanText(data)))
	switch {
	case value == "":
		return source.Setting{}, credential.Errorf(credential.NoCredentials, "the file that %s names is empty",
			v.file.Name)
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' }):
		return source.Setting{}, credential.Errorf(credential.Malformed,
			"the file that %s names must hold one line of text", v.file.Name)
	case v.direct.Given() && v.direct.Value != value:
		return source.Setting{},
			credential.Errorf(credential.Usage, "%s differs from the file that %s names", v.direct.Name, v.file.Name).
				WithHint("set only one of them")
	}
	return source.Setting{Name: v.file.Name, Value: value}, nil
}

// checkID keeps an ID from changing the URL or the command line that it goes into.
// It does not quote the value, which may be a secret in the wrong place.
func checkID(s source.Setting) error {
	if len(s.Value) > 256 || !web.IsPlainName(s.Value, "-.") {
		return credential.Errorf(credential.Usage,
			"%s is not an ID: it may hold only letters, digits, dots and hyphens", s.Name)
	}
	return nil
}

// checkClientID also accepts an application's URI, as Entra does. A client ID is never part of a path or a command.
func checkClientID(s source.Setting) error {
	if strings.Contains(s.Value, "://") && len(s.Value) <= 256 && web.IsPlainName(s.Value, "-._:/") {
		return nil
	}
	return checkID(s)
}
