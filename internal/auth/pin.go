package auth

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/request"
	"github.com/kubetoken/kubetoken/internal/source"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// Description is what a request means in its environment now.
type Description struct {
	// Cluster is the short name, or "" if the request names no cluster.
	Cluster string
	// Pins is nil if they could not be read. A lookup then fails too, and reports the cause.
	Pins *source.Pins
	// Defaults holds, as NAME=VALUE, the options that the environment and the user's files supply, such as the current
	// context or subscription. Another terminal can change those while a command is working on the cluster.
	Defaults request.RawStrings
}

// Describe uses no network.
func (c *Call) Describe(ctx context.Context) (Description, error) { return describe(ctx, c.ask) }

func describe(ctx context.Context, ask func(context.Context, question) (answer, error)) (Description, error) {
	a, err := ask(ctx, question{Kind: askPins})
	d := Description{Cluster: a.Cluster, Pins: &a.Pins, Defaults: a.Defaults}
	if d.Defaults == nil {
		d.Defaults = assignments(a.Pins.Flags)
	}
	if err != nil {
		a, err = ask(ctx, question{Kind: askOpen})
		d.Cluster, d.Pins = a.Cluster, nil
	}
	return d, err
}

// Pin returns the request with what the environment supplies now set as options, so that it means the same in any
// shell and folder, and can be written to a file. The Pins' Env holds the settings that have no option.
func (c *Call) Pin(ctx context.Context) (request.Request, source.Pins, error) {
	a, err := c.ask(ctx, question{Kind: askPins})
	if err != nil {
		return c.Request, a.Pins, err
	}
	pinned, err := pin(c.Request, a.Pins)
	if err != nil {
		err = fmt.Errorf("%s: %w", c.Label(), err)
	}
	return pinned, a.Pins, err
}

// FindPins asks the source for the option that Pins.Missing names. It may use the network. The result is empty if the
// source cannot find that option.
func (c *Call) FindPins(ctx context.Context) (map[string]string, error) {
	a, err := c.ask(ctx, question{Kind: askMissingPins})
	return a.Pins.Flags, err
}

func pin(r request.Request, pins source.Pins) (_ request.Request, err error) {
	for name := range pins.Env {
		if host.CheckPath(r.Env().Get(name)) != nil {
			return r, credential.Errorf(credential.Usage,
				"%s holds content or a secret, which is never written to a file", name).
				WithHint("correct it, or unset it")
		}
	}
	if r, err = r.WithDefaults(pins.Flags); err != nil {
		return r, err
	}
	if r, err = r.WithAbsoluteKeyFile(); err != nil {
		return r, err
	}
	replaced := map[string]string{}
	maps.Copy(replaced, pins.Resolved)
	for _, option := range r.Options() {
		if option.Has(source.Path) {
			if replaced[option.Name], err = host.AbsPath(r.Value(option.Name)); err != nil {
				return r, err
			}
		}
	}
	if r, err = r.With(replaced); err != nil {
		return r, err
	}
	return r, r.RefuseSecrets()
}

func assignments(values map[string]string) (all request.RawStrings) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] != "" {
			all = append(all, name+"="+values[name])
		}
	}
	return all
}
