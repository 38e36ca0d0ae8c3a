package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// longName depends on the cluster alone, so it stays the same whatever other clusters come and go.
func longName(r request.Request) string {
	place := r.Place()
	parts := []string{r.Definition.Name, cmp.Or(place.AccountLabel, place.Account), place.Area, r.ClusterName()}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "-")
}

// field returns what a template's {name} stands for.
func field(name string, listed source.Listed, r request.Request) (value string, ok bool) {
	switch name {
	case "source":
		return r.Definition.Name, true
	case "account":
		place := r.Place()
		return cmp.Or(place.AccountLabel, place.Account), true
	case "location":
		return listed.Location, true
	case "name":
		return listed.Name, true
	}
	return r.Value(name), slices.ContainsFunc(r.Definition.Options(), func(option source.Option) bool {
		return option.Name == name && option.Type == source.String && !option.Has(source.Secret)
	})
}

// fill replaces each {name} in template. It reports whether all braces are matched and all names are known.
func fill(template string, value func(name string) (string, bool)) (string, bool) {
	var filled strings.Builder
	for {
		text, rest, opened := strings.Cut(template, "{")
		filled.WriteString(text)
		if strings.Contains(text, "}") || !opened {
			return filled.String(), !strings.Contains(text, "}")
		}
		name, rest, closed := strings.Cut(rest, "}")
		text, known := value(strings.ToLower(strings.TrimSpace(name)))
		if !closed || !known {
			return "", false
		}
		filled.WriteString(text)
		template = rest
	}
}

func expand(template string, listed source.Listed, r request.Request) string {
	name, _ := fill(template, func(name string) (string, bool) { return field(name, listed, r) })
	return name
}

func checkTemplate(template string, r request.Request) error {
	_, ok := fill(template, func(name string) (string, bool) { return field(name, source.Listed{}, r) })
	if template != "" && (!ok || !strings.Contains(template, "{")) {
		return credential.Errorf(credential.Usage, "with --all, --alias is a template such as '{account}-{name}'").
			WithHint("it takes {source}, {account}, {location}, {name}, and the source's flags without their dashes")
	}
	return nil
}
