package kubeconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubetoken/kubetoken/internal/host"
	"github.com/kubetoken/kubetoken/pkg/credential"
)

// MaxSize is the limit for a kubeconfig of the user's own.
const MaxSize = 64 << 20

// Parse reads a kubeconfig as kubectl does. Empty text is an empty Config. Its errors are Malformed.
func Parse(data []byte) (*clientcmdapi.Config, error) {
	text := host.CleanText(data)
	tree, err := parseWithinLimits(text)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.Load(text)
	switch {
	case runtime.IsNotRegisteredError(err), err == nil && hasNilEntry(config):
		return nil, malformed("its kind is not Config, or its apiVersion is not v1")
	case err != nil:
		return nil, explain(err, tree)
	}
	return config, nil
}

// hasNilEntry can be true only of a file that claims client-go's internal apiVersion.
func hasNilEntry(c *clientcmdapi.Config) bool {
	return holdsNil(c.Clusters) || holdsNil(c.AuthInfos) || holdsNil(c.Contexts)
}

func holdsNil[T any](entries map[string]*T) bool {
	return slices.Contains(slices.Collect(maps.Values(entries)), nil)
}

// Listed returns the files that kubectl reads: the named one, else those in KUBECONFIG,
// else the default. They may start with ~, and may not exist.
func Listed(named string) ([]string, error) {
	if named != "" {
		return []string{named}, nil
	}
	variable := os.Getenv("KUBECONFIG")
	// Check before splitting: a pasted kubeconfig would look like many short paths.
	if err := host.CheckPath(variable); err != nil {
		return nil, err
	}
	listed := slices.DeleteFunc(filepath.SplitList(variable), func(path string) bool { return path == "" })
	if len(listed) == 0 {
		return []string{host.DefaultKubeconfig()}, nil
	}
	return listed, nil
}

// Paths is Listed with absolute paths, each once.
func Paths(named string) ([]string, error) {
	listed, err := Listed(named)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, path := range listed {
		path, err := host.AbsPath(path)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// Load merges files as kubectl does, and returns those that exist. Each entry
// has its LocationOfOrigin, and names files by absolute paths.
func Load(paths []string) (config *clientcmdapi.Config, found []string, err error) {
	config = clientcmdapi.NewConfig()
	var filled []string
	for _, path := range paths {
		data, err := host.ReadFile(path, MaxSize)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, nil, Unreadable("the kubeconfig", err)
		}
		if found = append(found, path); len(data) == 0 {
			continue
		}
		if config, err = Parse(data); err != nil {
			return nil, nil, fmt.Errorf("the kubeconfig %s cannot be used: %w", path, err)
		}
		filled = append(filled, path)
	}
	switch len(filled) {
	case 0:
	case 1:
		setOrigin(config, filled[0])
		err = clientcmd.ResolveLocalPaths(config)
	default:
		config, err = merge(filled)
	}
	return config, found, err
}

func setOrigin(config *clientcmdapi.Config, path string) {
	for _, cluster := range config.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range config.AuthInfos {
		user.LocationOfOrigin = path
	}
	for _, context := range config.Contexts {
		context.LocationOfOrigin = path
	}
}

// merge has client-go read the files again, since it merges nothing but files.
func merge(paths []string) (*clientcmdapi.Config, error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil, malformed("%s is merged with other kubeconfigs, and so must be a regular file", path)
		}
	}
	config, err := (&clientcmd.ClientConfigLoadingRules{Precedence: paths}).Load()
	if err != nil {
		return nil, malformed("the kubeconfigs %s cannot be merged", strings.Join(paths, ", ")).
			WithHint("`kubectl config view` says why")
	}
	return config, nil
}

// Unreadable gives a kind to the failure to read a kubeconfig, or a file that one names.
func Unreadable(what string, err error) error {
	if _, classified := errors.AsType[*credential.Error](err); classified {
		return fmt.Errorf("%s: %w", what, err)
	}
	return credential.Errorf(credential.NoCredentials, "cannot read %s: %w", what, err)
}

// ContextNames returns the names in order.
func ContextNames(config *clientcmdapi.Config) []string {
	return slices.Sorted(maps.Keys(config.Contexts))
}
