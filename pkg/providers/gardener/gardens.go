package gardener

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/internal/kubeconfig"
	"github.com/kubetoken/kubetoken/internal/redact"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

const largestGardenConfig = 1 << 20

// garden is an entry of gardenlogin's or gardenctl's configuration.
type garden struct {
	Identity   string `json:"identity"`
	Alias      string `json:"name"`
	Kubeconfig string `json:"kubeconfig"`
	Context    string `json:"context"`
}

// withGarden looks Garden up, and fills in its kubeconfig and context. GardenConfig becomes the file that was read.
func (o Options) withGarden() (Options, error) {
	if o.Garden == "" || o.Kubeconfig != "" {
		o.GardenConfig = ""
		return o, nil
	}
	path, data, err := readGardenConfig(o.GardenConfig)
	if err != nil {
		return o, err
	}
	found, access, err := findGarden(data, o.Garden)
	if err != nil {
		return o, fmt.Errorf("%s: %w", path, err)
	}
	o.GardenConfig, o.Kubeconfig, o.Context = path, found.Kubeconfig, cmp.Or(o.Context, found.Context)
	// A user who set gardenlogin's accessLevel to viewer must not become an admin by moving to kubetoken.
	if o.Access == auto {
		o.Access = access
	}
	return o, nil
}

func readGardenConfig(named string) (path string, data []byte, err error) {
	paths := []string{named}
	if named == "" {
		paths = host.GardenConfigPaths(os.Getenv)
	}
	for _, candidate := range paths {
		if path, err = host.AbsPath(candidate); credential.KindOf(err) == credential.Usage {
			return "", nil, err
		} else if err != nil {
			// There is no home folder to look in.
			continue
		}
		data, err = host.ReadFile(path, largestGardenConfig)
		switch {
		case err == nil || credential.KindOf(err) == credential.Malformed:
			return path, data, err
		case !errors.Is(err, fs.ErrNotExist):
			return "", nil, credential.Errorf(credential.NoCredentials, "cannot read the list of gardens: %w", err)
		}
	}
	return "", nil, credential.Errorf(credential.NoCredentials, "there is no list of gardens at %s",
		cmp.Or(named, "~/.garden/gardenlogin.yaml or ~/.garden/gardenctl-v2.yaml")).
		WithHint("name that file with --garden-config, or the garden's kubeconfig with --kubeconfig")
}

func findGarden(data []byte, name string) (_ garden, access string, _ error) {
	var config struct {
		Gardens []garden `json:"gardens"`
		Access  string   `json:"accessLevel"`
	}
	if err := kubeconfig.Decode(data, &config); err != nil {
		return garden{}, "", err
	}
	i := slices.IndexFunc(config.Gardens, func(g garden) bool { return g.Identity == name })
	if i < 0 {
		i = slices.IndexFunc(config.Gardens, func(g garden) bool { return g.Alias == name })
	}
	if i < 0 {
		var known []string
		for _, g := range config.Gardens {
			known = append(known, g.Identity)
		}
		return garden{}, "", credential.Errorf(credential.NoCredentials, "its gardens (%s) do not include %s",
			cmp.Or(kubeconfig.List(known...), "none"), redact.Quote(name)).
			WithHint("add it there with its identity and kubeconfig, or name the garden's kubeconfig with --kubeconfig")
	}
	if config.Gardens[i].Kubeconfig == "" {
		return garden{}, "", credential.Errorf(credential.Malformed, "the garden %q has no kubeconfig", name)
	}
	if access = cmp.Or(strings.ToLower(config.Access), auto); !slices.Contains(accessLevels, access) {
		return garden{}, "", credential.Errorf(credential.Malformed, "its accessLevel must be admin, viewer or auto")
	}
	return config.Gardens[i], access, nil
}
