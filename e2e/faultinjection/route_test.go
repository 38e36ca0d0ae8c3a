package faultinjection

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// route is the way from kubetoken to the gateway. A route through a tunnel is tested with the tunnel's faults only.
type route struct {
	name string
	// open starts the tunnel's servers.
	open func(*rig) *tunnel
}

var (
	noTunnel = &route{name: "direct", open: func(*rig) *tunnel { return &tunnel{} }}
	routes   = []*route{noTunnel}
)

// tunnel is an open route.
type tunnel struct {
	// settings are kubetoken's flags, without the dashes.
	settings map[string]string
}

func (t *tunnel) flags() (flags []string) {
	for _, name := range slices.Sorted(maps.Keys(t.settings)) {
		flags = append(flags, "--"+name, t.settings[name])
	}
	return flags
}

func (t *tunnel) attributes() (lines string) {
	for _, name := range slices.Sorted(maps.Keys(t.settings)) {
		lines += fmt.Sprintf("%s = %q\n", strings.ReplaceAll(name, "-", "_"), t.settings[name])
	}
	return lines
}
