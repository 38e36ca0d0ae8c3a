package config

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Version is a release's major, minor and patch number.
type Version [3]int

// Versions is the range from Least up to, but not including, Limit.
type Versions struct{ Least, Limit Version }

// AllFrom reports whether every version is v or later.
func (r Versions) AllFrom(v Version) bool { return slices.Compare(r.Least[:], v[:]) >= 0 }

// AllBefore reports whether every version is earlier than v.
func (r Versions) AllBefore(v Version) bool { return slices.Compare(r.Limit[:], v[:]) <= 0 }

// narrow applies constraints such as ">= 1.2, < 2". It ignores what it cannot read.
func (r Versions) narrow(constraints string) Versions {
	for constraint := range strings.SplitSeq(strings.ReplaceAll(constraints, " ", ""), ",") {
		number := strings.TrimLeft(constraint, "<>=!~v")
		v, parts := parseVersion(number)
		if parts == 0 {
			continue
		}
		least, limit, next := r.Least, r.Limit, Version{v[0], v[1], v[2] + 1}
		switch strings.TrimSuffix(strings.TrimSuffix(constraint, number), "v") {
		case "", "=":
			least, limit = v, next
		case ">=":
			least = v
		case ">":
			least = next
		case "<":
			limit = v
		case "<=":
			limit = next
		case "~>":
			if least, limit = v, (Version{v[0] + 1}); parts == 3 {
				limit = Version{v[0], v[1] + 1}
			}
		}
		if !r.AllFrom(least) {
			r.Least = least
		}
		if !r.AllBefore(limit) {
			r.Limit = limit
		}
	}
	return r
}

func parseVersion(text string) (v Version, parts int) {
	release, _, _ := strings.Cut(text, "-")
	for part := range strings.SplitSeq(release, ".") {
		number, err := strconv.Atoi(part)
		if err != nil || parts == len(v) {
			return Version{}, 0
		}
		v[parts] = number
		parts++
	}
	return v, parts
}

// TerraformVersions are those of Terraform that every module's required_version allows.
func (c *Config) TerraformVersions() Versions {
	allowed := Versions{Limit: Version{math.MaxInt}}
	for _, m := range c.Modules {
		for _, settings := range m.kinds["terraform"] {
			allowed = allowed.narrow(settings.Field("required_version").Literal())
		}
	}
	return allowed
}

// ProviderVersions are those that the constraints allow, or the locked one if they allow it.
func (c *Config) ProviderVersions(providerType string) Versions {
	allowed := Versions{Limit: Version{math.MaxInt}}
	for _, m := range c.Modules {
		name := m.LocalName(providerType)
		required := m.block(Required, name).Field("value")
		allowed = allowed.narrow(cmp.Or(required.Field("version").Literal(), required.Literal())).
			narrow(m.block("provider", name, "").Field("version").Literal())
	}
	for _, lock := range c.locks {
		if len(lock.Labels) == 1 && strings.HasSuffix(lock.Labels[0], "/"+providerType) {
			if locked := allowed.narrow(lock.Field("version").Literal()); !locked.AllFrom(locked.Limit) {
				return locked
			}
		}
	}
	return allowed
}

// ModuleVersions are those that a module call's constraint allows.
func (t Term) ModuleVersions() Versions {
	return Versions{Limit: Version{math.MaxInt}}.narrow(t.Field("version").Literal())
}

// UsesOpenTofu goes by the lock file and the files' names.
func (c *Config) UsesOpenTofu() bool {
	return slices.ContainsFunc(c.locks, func(lock *Node) bool {
		return len(lock.Labels) == 1 && strings.HasPrefix(lock.Labels[0], "registry.opentofu.org/")
	}) || slices.ContainsFunc(c.Root.Files, func(f *File) bool {
		return strings.HasSuffix(strings.TrimSuffix(f.Path, ".json"), ".tofu")
	})
}
