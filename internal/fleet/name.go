package fleet

import (
	"cmp"
	"regexp"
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

// expand replaces each {name} in template. It reports whether all braces are matched and all names are known.
func expand(template string, listed source.Listed, r request.Request) (_ string, ok bool) {
	placeholder := regexp.MustCompile(`\{[^{}]*\}`)
	ok = !strings.ContainsAny(placeholder.ReplaceAllString(template, ""), "{}")
	name := placeholder.ReplaceAllStringFunc(template, func(match string) string {
		value, known := field(strings.ToLower(strings.TrimSpace(strings.Trim(match, "{}"))), listed, r)
		ok = ok && known
		return value
	})
	return name, ok
}

func checkTemplate(template string, r request.Request) error {
	if _, ok := expand(template, source.Listed{}, r); template != "" && (!ok || !strings.Contains(template, "{")) {
		return credential.Errorf(credential.Usage, "with --all, --alias is a template such as '{account}-{name}'").
			WithHint("it takes {source}, {account}, {location}, {name}, and the source's flags without their dashes")
	}
	return nil
}
